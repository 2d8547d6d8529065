package pg

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/sethvargo/go-retry"

	"github.com/indexerd/indexerd/internal/backoff"
)

// QueryApplication is the application_name of the connections that answer the public's queries.
const QueryApplication = "indexerd graphql"

const (
	firstLockWait   = 50 * time.Millisecond
	longestLockWait = 400 * time.Millisecond
	longestPause    = time.Second
	lockTries       = 30
	// After gentleTries, the public's queries are cancelled if they are in the way.
	gentleTries = 10
)

// A Turn is one try at a change that locks out the readers of tables.
type Turn struct {
	lockWait  time.Duration
	interrupt bool
}

// Rearrange makes a change to the layout, which is the deployment's tables and views. Such changes take turns.
// try must run one transaction, and wrap its work in the Turn. Rather than make readers and commits queue
// behind a long query on one of the tables, that transaction gives up soon, and Rearrange tries again.
func (db *DB) Rearrange(ctx context.Context, tables []string, try func(context.Context, Turn) error) error {
	turn := Turn{lockWait: firstLockWait}
	tried := 0
	pauses := backoff.Doubling(firstLockWait, longestPause)
	return retry.Do(ctx, retry.WithMaxRetries(lockTries, pauses), func(ctx context.Context) error {
		if tried > 0 {
			if err := db.outwaitVacuum(ctx, tables); err != nil {
				return err
			}
		}
		if err := db.layoutTurn.Acquire(ctx, 1); err != nil {
			return err
		}
		err := try(ctx, turn)
		db.layoutTurn.Release(1)
		tried++
		turn = Turn{lockWait: min(2*turn.lockWait, longestLockWait), interrupt: tried >= gentleTries}
		if HasCode(err, CodeLockTimeout, CodeDeadlock) {
			return retry.RetryableError(fmt.Errorf("a long query or transaction is using the table: %w", err))
		}
		return err
	})
}

// outwaitVacuum makes autovacuum leave some tables. It gives way only to a lock that waits for a second,
// and waiting for this lock holds up neither readers nor commits.
func (db *DB) outwaitVacuum(ctx context.Context, tables []string) error {
	return db.InTx(ctx, "waiting for a table's maintenance", func(ctx context.Context, tx *Tx) error {
		existing, err := Collect(ctx, tx, pgx.RowTo[string], "SELECT name FROM unnest($1::text[]) AS name WHERE to_regclass(name) IS NOT NULL", tables)
		if err != nil {
			return err
		}
		return tx.LockTables(ctx, "SHARE UPDATE EXCLUSIVE", existing...)
	})
}

// Wrap returns work that holds the layout's lock, and waits for other locks only briefly.
func (t Turn) Wrap(work Work) Work {
	return func(ctx context.Context, tx *Tx) error {
		tx.LockLayout()
		tx.WaitForLocks(t.lockWait)
		if t.interrupt {
			stop := tx.interruptQueries(ctx, t.lockWait/2)
			defer stop()
		}
		if err := work(ctx, tx); err != nil {
			return err
		}
		return tx.Flush(ctx)
	}
}

// interruptQueries cancels, at intervals until it is stopped, the public's queries that the transaction waits for.
// Slow queries that overlap would otherwise keep the transaction out for ever.
func (tx *Tx) interruptQueries(ctx context.Context, interval time.Duration) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go every(ctx, interval, func(ctx context.Context) {
		batch := &pgx.Batch{}
		batch.Queue(`SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND usename = session_user
			AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE application_name = $2)`, QueryApplication, tx.tag)
		_ = tx.Control(ctx, "interrupting queries", batch) // after a failure, the wait for the lock fails too, and is reported
	})
	return stop
}

// WaitForLocks sets how long a statement waits for a lock. 0 is for ever.
func (tx *Tx) WaitForLocks(limit time.Duration) {
	tx.Set("lock_timeout", fmt.Sprint(limit.Milliseconds()))
}

// LockTables takes locks in an order that changes from try to try, since readers' orders are unknown.
func (tx *Tx) LockTables(ctx context.Context, mode string, tables ...string) error {
	if len(tables) == 0 {
		return nil
	}
	shuffled := Array(rand.Perm(len(tables)), func(i int) string { return tables[i] })
	return tx.Exec(ctx, "LOCK TABLE "+strings.Join(shuffled, ", ")+" IN "+mode+" MODE")
}

// LockLayout makes changes to the deployment's tables, views and format take turns. It comes before all other locks.
func (tx *Tx) LockLayout() {
	tx.WaitForLocks(0)
	tx.LockName(tx.Book)
	tx.WaitForLocks(tx.Timeout)
}

// LockName makes the transactions that give the same name take turns.
func (tx *Tx) LockName(name string) {
	tx.Queue("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", name)
}
