package supervisor

import (
	"context"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/status"
)

// SinkLease names the lease of a sink's job, and that job's place in the write log.
func SinkLease(job string) string { return Job{Name: job, Kind: status.KindSink}.Lease() }

// SetSinksPaused pauses or resumes some jobs of sinks, whose owners learn of that with their next heartbeat.
// Each job has a transaction of its own, since holding one lease while waiting for another could deadlock with a heartbeat.
func SetSinksPaused(ctx context.Context, db *pg.DB, jobs []string, paused bool) error {
	for _, job := range jobs {
		err := db.InTx(ctx, "changing the pause of "+job, func(_ context.Context, tx *pg.Tx) error {
			tx.Queue(tx.SQL("INSERT INTO book.leases (job, paused) VALUES ($1, $2) ON CONFLICT (job) DO UPDATE SET paused = $2"), SinkLease(job), paused)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
