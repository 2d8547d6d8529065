package daemon

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
)

const tableCheckInterval = 2 * time.Second

// watchTables has a table built again that someone has dropped. Its stream would notice only at its next row, which may never come.
func (d *Daemon) watchTables(ctx context.Context) {
	var handled []string
	for source.Sleep(ctx, tableCheckInterval) == nil {
		faults, err := publish.FindFaults(ctx, d.DB, d.Config())
		gone := slices.DeleteFunc(slices.Clone(faults.Missing), func(name string) bool { return slices.Contains(handled, name) })
		if err == nil && len(gone) > 0 {
			err = d.Store.RestartStreamsOf(ctx, gone)
		}
		if err != nil {
			slog.Debug("the tables could not be checked", "error", err) // the supervisor reports an outage
			continue
		}
		handled = faults.Missing
	}
}
