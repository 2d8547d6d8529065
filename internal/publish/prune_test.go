package publish_test

import (
	"slices"
	"testing"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
)

func TestPruneDropsOnlyWhatWasListedAndIsStillLeftOver(t *testing.T) {
	f := newFixture(t, "")
	withoutViewAndRollup := []string{"  bigger:", "  #", "  overall:", "  #"}
	f.Must(f.run(otherSelector...))
	f.Must(f.run(slices.Concat(otherSelector, withoutViewAndRollup)...))
	listed, err := publish.Leftovers(t.Context(), f.DB, f.Config)
	f.Must(err)
	got := pg.Join(listed, ", ", func(l publish.Leftover) string { return string(l.Kind) + " " + l.Name })
	if got != "view bigger, rollup overall, dataset trades" {
		t.Fatalf("the leftovers are: %s", got)
	}

	// The rollup has come back since the listing, and another view has gone.
	f.Must(f.run(slices.Concat(otherSelector, []string{"  bigger:", "  #", "  big:", "  other:"})...))
	f.Must(publish.Prune(t.Context(), f.Store, f.Config, listed))
	f.expect(`SELECT relname FROM pg_class WHERE relkind IN ('r', 'v') AND (relnamespace = 'public'::regnamespace OR relname LIKE 'ixd%') ORDER BY 1`,
		"big", "other", "overall", "totals", "trades")
}
