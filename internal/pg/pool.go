package pg

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/sethvargo/go-retry"
	"golang.org/x/sync/semaphore"
)

const (
	defaultConnections = 8
	controlConnections = 2
	// otherConnections are one for notifications, and one that is left for a command or a person.
	otherConnections = 2
	longWorkAtOnce   = 2

	// stuckAfter is how long a transaction may wait for someone else's lock while other work waits for its connection.
	// It is above longestLockWait, since a change to the layout gives way by itself.
	stuckAfter = 500 * time.Millisecond
	// refusedPause is the time between tries to connect while the server has no connection to give.
	refusedPause = 100 * time.Millisecond
)

// ConnectionLimit returns how many connections the role may have to the database.
func ConnectionLimit(ctx context.Context, conn *pgx.Conn) (limit int64, err error) {
	err = conn.QueryRow(ctx, `SELECT least(nullif(rolconnlimit, -1), nullif(datconnlimit, -1), current_setting('max_connections')::int)
		FROM pg_roles, pg_database WHERE rolname = session_user AND datname = current_database()`).Scan(&limit)
	if err != nil {
		return 0, fmt.Errorf("reading the limit on connections: %w", err)
	}
	return limit, nil
}

// QueryShare returns how many of a role's connections the public's queries may take.
func QueryShare(limit int64) int64 { return max(1, limit/5) }

// narrowed returns a semaphore of which all but one unit are held.
func narrowed(size int64) *semaphore.Weighted {
	s := semaphore.NewWeighted(size)
	s.TryAcquire(size - 1)
	return s
}

// fitLimit gives the pool, at its first connection, what the role's limit leaves after the replica's other connections.
func (db *DB) fitLimit(ctx context.Context, conn *pgx.Conn) error {
	if db.sized.Load() {
		return nil
	}
	limit, err := ConnectionLimit(ctx, conn)
	if err != nil {
		return err
	}
	if db.sized.CompareAndSwap(false, true) {
		size := min(int64(db.pool.Config().MaxConns), max(1, limit-QueryShare(limit)-controlConnections-otherConnections))
		turns := min(longWorkAtOnce, max(1, size/4))
		db.slots.Release(size - 1)
		db.IndexTurns.Release(turns - 1)
		db.FillTurns.Release(turns - 1)
	}
	return nil
}

// acquire returns a connection of the pool. While the server allows no new one, as when
// two replicas share a role's limit in a rolling update, it waits for one of those that are open.
func (db *DB) acquire(ctx context.Context) (conn *pgx.Conn, release func(), err error) {
	if err := db.awaitSlot(ctx); err != nil {
		return nil, nil, err
	}
	pauses := retry.WithMaxRetries(uint64(db.Timeout/refusedPause), retry.NewConstant(refusedPause))
	borrowed, err := retry.DoValue(ctx, pauses, func(ctx context.Context) (*pgxpool.Conn, error) {
		borrowed, err := db.pool.Acquire(ctx)
		if HasCode(err, CodeNoConnections) && db.pool.Stat().TotalConns() > db.pool.Stat().ConstructingConns() {
			return nil, retry.RetryableError(err)
		}
		return borrowed, err
	})
	if err != nil {
		db.slots.Release(1)
		return nil, nil, err
	}
	return borrowed.Conn(), func() {
		borrowed.Release()
		db.slots.Release(1)
	}, nil
}

// awaitSlot keeps its place in the queue, and meanwhile takes connections from transactions that are stuck.
func (db *DB) awaitSlot(ctx context.Context) error {
	if db.slots.TryAcquire(1) {
		return nil
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go every(waiting, stuckAfter/5, db.evictStuck)
	return db.slots.Acquire(ctx, 1)
}

// every calls f at intervals until ctx ends. The context that f gets does not end, since cancelling a call would cost its connection.
func every(ctx context.Context, interval time.Duration, f func(context.Context)) {
	for {
		select {
		case <-time.After(interval):
			f(context.WithoutCancel(ctx))
		case <-ctx.Done():
			return
		}
	}
}

// stuckQuery finds the replica's transactions that wait, directly or behind each other, for a lock of someone who is not indexing.
// Autovacuum, which has no role, does not count, since it gives way.
const stuckQuery = `WITH RECURSIVE waits (tag, blocker) AS (
		SELECT application_name, unnest(pg_blocking_pids(pid)) FROM pg_stat_activity
			WHERE application_name LIKE $1 AND wait_event_type = 'Lock' AND query_start < now() - $2::interval
		UNION SELECT tag, unnest(pg_blocking_pids(blocker)) FROM waits)
	SELECT tag, min(blocker) FROM waits LEFT JOIN pg_stat_activity ON pid = blocker
	WHERE application_name LIKE 'indexerd % % %' IS NOT TRUE AND (usesysid IS NOT NULL OR pid IS NULL) GROUP BY tag`

// evictStuck fails the transactions that are stuck on locks. Their jobs try again after a backoff, and the other jobs go on.
func (db *DB) evictStuck(ctx context.Context) {
	if !db.evicting.TryLock() {
		return
	}
	// Holding the lock for an interval makes for one query in each, however many wait.
	time.AfterFunc(stuckAfter/5, db.evicting.Unlock)
	type stuck struct {
		Tag     string
		Blocker int32
	}
	var found []stuck
	batch := &pgx.Batch{}
	Gather(batch.Queue(stuckQuery, replicaTags(db.Replica), stuckAfter), &found, pgx.RowToStructByPos[stuck])
	_ = db.Control(ctx, "looking for stuck transactions", batch) // after a failure, they wait until their lock timeout
	for _, s := range found {
		cut, isOpen := db.running.Load(s.Tag)
		if isOpen {
			cut.(context.CancelCauseFunc)(cutShort{fmt.Errorf("gave up waiting for a lock that PostgreSQL's process %d holds, since other work needs the connection", s.Blocker)})
		}
	}
}
