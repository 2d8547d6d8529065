package pg

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// controlTimeout bounds a call on the control pool.
const controlTimeout = 4 * time.Second

// newTag returns an application_name by which a backend can be found: alone, by replica, or by job.
func (db *DB) newTag(job string) string {
	return fmt.Sprintf("indexerd %s %s %x", shortHash(db.Replica), db.jobTag(job), db.transactions.Add(1))
}

func (db *DB) jobTag(job string) string { return shortHash(db.Schema, job) }

// replicaTags returns a LIKE pattern for all tags of a replica.
func replicaTags(replica string) string { return "indexerd " + shortHash(replica) + " %" }

func shortHash(parts ...string) string {
	hash := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", hash[:6])
}

// A cutShort is the reason for which this package has ended a transaction's context.
type cutShort struct{ error }

// watch ends a context after the timeout, unless PostgreSQL is seen to be working for the tag.
// So an index may take hours to build, while lost replies are noticed in seconds.
func (db *DB) watch(ctx context.Context, tag string) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(db.Timeout, func() {
		for db.isWorking(ctx, tag) {
			select {
			case <-time.After(db.Timeout / 2):
			case <-ctx.Done():
			}
		}
		cancel(cutShort{fmt.Errorf("no answer within %s", db.Timeout)})
	})
	return ctx, func(cause error) {
		timer.Stop()
		cancel(cause)
	}
}

// explainCut replaces the error of a call that was cut short with the reason.
func explainCut(watched context.Context, err error) error {
	reason, wasCut := errors.AsType[cutShort](context.Cause(watched))
	if err != nil && wasCut {
		return reason
	}
	return err
}

func (db *DB) isWorking(ctx context.Context, tag string) bool {
	var working bool
	batch := &pgx.Batch{}
	batch.Queue(`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = $1
		AND (state = 'active' AND wait_event_type IS DISTINCT FROM 'Client' OR state_change > now() - $2::interval))`,
		tag, db.Timeout/2).QueryRow(func(row pgx.Row) error { return row.Scan(&working) })
	err := db.Control(ctx, "watching a transaction", batch)
	return err == nil && working
}

// Control runs brief statements in one round trip and one transaction, which a frozen sender cannot hold open.
// They have connections of their own, and so never queue behind commits.
func (db *DB) Control(ctx context.Context, step string, batch *pgx.Batch) error {
	ctx, cancel := context.WithTimeout(ctx, min(db.Timeout, controlTimeout))
	defer cancel()
	// The bookkeeping tables may have no statistics. The planner then overestimates a join, and JIT takes far longer than the query.
	noJIT := &pgx.QueuedQuery{SQL: "SELECT set_config('jit', 'off', true)"}
	batch.QueuedQueries = slices.Insert(batch.QueuedQueries, 0, noJIT)
	err := db.control.SendBatch(ctx, batch).Close()
	if HasCode(err, CodeReadOnly) {
		db.control.Reset()
	}
	return Blame(step, err)
}

// TerminateJob ends the transactions of a job, whichever replica began them.
func (db *DB) TerminateJob(ctx context.Context, job string) error {
	return db.terminate(ctx, "indexerd % "+db.jobTag(job)+" %")
}

// TerminateReplica ends all transactions of a replica.
func (db *DB) TerminateReplica(ctx context.Context, replica string) error {
	return db.terminate(ctx, replicaTags(replica))
}

// terminate is needed because a backend whose client froze in mid-COPY ignores every timeout, and would hold its locks for ever.
func (db *DB) terminate(ctx context.Context, tagPattern string) error {
	batch := &pgx.Batch{}
	batch.Queue(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = session_user AND application_name LIKE $1`, tagPattern)
	return db.Control(ctx, "ending an earlier owner's transactions", batch)
}
