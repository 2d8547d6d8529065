package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/sethvargo/go-retry"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// A tx is a transaction. Statements that need no answer yet are queued, and travel together.
type tx struct {
	*Store
	conn   *pgx.Conn
	queued *pgx.Batch
	tag    string
	// depth names savepoints, since the release of an inner one may still be queued when an outer one is rolled back.
	depth int
}

// inTx runs work in a transaction, whose backend can be found by replica and by stream.
// The stream is empty for work that a new owner need not cut short.
func (s *Store) inTx(ctx context.Context, stream string, work func(context.Context, *tx) error) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return blame(err)
	}
	defer conn.Release()
	tag := fmt.Sprintf("indexerd %s %s %x", replicaTag(s.replica), s.streamTag(stream), s.transactions.Add(1))
	ctx, stop := s.watch(ctx, tag)
	defer stop()

	t := &tx{Store: s, conn: conn.Conn(), queued: &pgx.Batch{}, tag: tag}
	t.queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	// Settings are local, since a pooler hands the session on. Scans are discouraged because statistics
	// lag far behind a table that is being loaded, and a commit must not cost more as the table grows.
	// That makes a small table's scan look dear enough for JIT and parallel workers, which take milliseconds to start.
	t.queue(`SELECT set_config('application_name', $1, true), set_config('search_path', $2, true),
		set_config('lock_timeout', $3, true), set_config('idle_in_transaction_session_timeout', $3, true),
		set_config('statement_timeout', '0', true), set_config('TimeZone', 'UTC', true), set_config('jit', 'off', true),
		set_config('enable_seqscan', 'off', true), set_config('max_parallel_workers_per_gather', '0', true)`,
		tag, quote(s.schema)+", public", fmt.Sprint(s.timeout.Milliseconds()))
	if err = work(ctx, t); err == nil {
		t.queue("COMMIT")
		err = t.flush(ctx)
	}
	if err != nil && !conn.Conn().IsClosed() && conn.Conn().PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(ctx, "ROLLBACK") // if this fails, the pool drops the connection
	}
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		err = fmt.Errorf("%w within %s", errSilent, s.timeout)
	}
	return blame(err)
}

// inVain runs work in a transaction that is rolled back.
func (s *Store) inVain(ctx context.Context, work func(context.Context, *tx) error) error {
	const errDone answer = "done"
	err := s.inTx(ctx, "", func(ctx context.Context, t *tx) error { return cmp.Or(work(ctx, t), error(errDone)) })
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

func (s *Store) streamTag(stream string) string { return table.Digest([]string{s.schema, stream})[:12] }

var errSilent = errors.New("no answer")

// watch ends a transaction's context after the timeout, unless PostgreSQL is seen to be working on it.
// So an index may take hours to build, while lost replies are noticed in seconds.
func (s *Store) watch(ctx context.Context, tag string) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(s.timeout, func() {
		for s.working(ctx, tag) {
			_ = source.Sleep(ctx, s.timeout/2) // working fails once ctx has ended
		}
		cancel(errSilent)
	})
	return ctx, func() { timer.Stop(); cancel(nil) }
}

func (s *Store) working(ctx context.Context, tag string) bool {
	ctx, cancel := s.briefly(ctx)
	defer cancel()
	var working bool
	err := s.control.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = $1
		AND (state = 'active' AND wait_event_type IS DISTINCT FROM 'Client' OR state_change > now() - $2::interval))`,
		tag, s.timeout/2).Scan(&working)
	return err == nil && working
}

// terminate ends the transactions whose tags match a pattern. One whose client froze
// in mid-COPY ignores every timeout, and would hold its locks for ever.
func (s *Store) terminate(ctx context.Context, pattern string) error {
	ctx, cancel := s.briefly(ctx)
	defer cancel()
	_, err := s.control.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = session_user AND application_name LIKE $1`, pattern)
	return blame(err)
}

func (t *tx) queue(sql string, args ...any) *pgx.QueuedQuery { return t.queued.Queue(sql, args...) }

// tally queues a statement, and adds sign times the number of rows that it touches to total.
func (t *tx) tally(total *int64, sign int64, sql string, args ...any) {
	t.queue(sql, args...).Exec(func(tag pgconn.CommandTag) error {
		*total += sign * tag.RowsAffected()
		return nil
	})
}

func (t *tx) flush(ctx context.Context) error {
	batch := t.queued
	if batch.Len() == 0 {
		return nil
	}
	t.queued = &pgx.Batch{}
	began := time.Now()
	err := t.conn.SendBatch(ctx, batch).Close()
	if took := time.Since(began); err == nil && (t.RoundTrip() == 0 || took < t.RoundTrip()) {
		t.roundTrip.Store(int64(took))
	}
	return err
}

// RoundTrip tells how far away the database is, by its quickest answer so far.
func (s *Store) RoundTrip() time.Duration { return time.Duration(s.roundTrip.Load()) }

// scan runs a query that gives one row.
func (t *tx) scan(ctx context.Context, sql string, args []any, into ...any) error {
	t.queue(sql, args...).QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
	return t.flush(ctx)
}

// collect runs a query, and converts its rows.
func collect[T any](ctx context.Context, t *tx, convert pgx.RowToFunc[T], sql string, args ...any) (items []T, err error) {
	t.queue(sql, args...).Query(func(rows pgx.Rows) (err error) {
		items, err = pgx.CollectRows(rows, convert)
		return err
	})
	err = t.flush(ctx)
	return items, err
}

// run executes statements that are not worth caching, such as DDL. Each must be a single statement.
func (t *tx) run(ctx context.Context, statements ...string) error {
	if err := t.flush(ctx); err != nil {
		return err
	}
	for _, sql := range statements {
		if _, err := t.conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Close(); err != nil {
			return err
		}
	}
	return nil
}

// try runs work in a savepoint, so that the transaction outlives its failure.
func (t *tx) try(ctx context.Context, work func() error) error {
	t.depth++
	defer func() { t.depth-- }()
	savepoint := fmt.Sprint("try", t.depth)
	t.queue("SAVEPOINT " + savepoint)
	if err := t.flush(ctx); err != nil {
		return fmt.Errorf("before a savepoint: %s", err.Error()) // not work's error, so it must not look like one
	}
	err := work()
	if err == nil {
		err = t.flush(ctx)
	}
	if err == nil {
		t.queue("RELEASE " + savepoint)
		return nil
	}
	t.queued = &pgx.Batch{}
	if _, undo := t.conn.Exec(ctx, "ROLLBACK TO "+savepoint+"; RELEASE "+savepoint); undo != nil {
		return fmt.Errorf("%s, and then: %w", err.Error(), undo)
	}
	return err
}

// politely runs work that locks out the readers of tables. Rather than make them queue behind
// a long query, it steps back and tries again, and it yields before a deadlock could cost them a query.
func (t *tx) politely(ctx context.Context, work func() error) error {
	patience := 50 * time.Millisecond
	const tries, gentleTries = 30, 10
	tried := 0
	backoff := retry.WithMaxRetries(tries, retry.WithJitterPercent(50, retry.WithCappedDuration(time.Second, retry.NewExponential(patience))))
	defer t.waitForLocks(t.timeout)
	return retry.Do(ctx, backoff, func(ctx context.Context) error {
		t.waitForLocks(patience)
		patience = min(2*patience, 400*time.Millisecond)
		if tried++; tried > gentleTries {
			defer t.interruptQueries(ctx, patience/2)()
		}
		err := t.try(ctx, work)
		if hasCode(err, codeLockTimeout, codeDeadlock) {
			return retry.RetryableError(fmt.Errorf("a long query or transaction is using the table: %w", err))
		}
		return err
	})
}

// QueryApplication is the application_name of the connections that answer the public's queries.
const QueryApplication = "indexerd graphql"

// interruptQueries cancels, at intervals until it is stopped, the public's queries that the transaction waits for.
// Slow ones that overlap would otherwise keep it out, and its stream still, for ever.
func (t *tx) interruptQueries(ctx context.Context, interval time.Duration) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for source.Sleep(ctx, interval) == nil {
			briefly, cancel := t.briefly(context.WithoutCancel(ctx)) // cancelling would cost the connection
			// If this fails, so does the wait for the lock, which is reported.
			_, _ = t.control.Exec(briefly, `SELECT pg_cancel_backend(pid) FROM pg_stat_activity
				WHERE application_name = $1 AND usename = session_user
					AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE application_name = $2)`, QueryApplication, t.tag)
			cancel()
		}
	}()
	return stop
}

// allowScans is for work that reads whole tables.
func (t *tx) allowScans() {
	t.queue("SELECT set_config('enable_seqscan', 'on', true), set_config('max_parallel_workers_per_gather', NULL, true)")
}

// waitForLocks sets how long a statement waits for a lock. 0 is for ever.
func (t *tx) waitForLocks(limit time.Duration) {
	t.queue("SELECT set_config('lock_timeout', $1, true)", fmt.Sprint(limit.Milliseconds()))
}

// lock takes locks on tables, in an order that changes, since readers' orders are unknown.
func (t *tx) lock(ctx context.Context, mode string, tables ...string) error {
	if len(tables) == 0 {
		return nil
	}
	shuffled := each(rand.Perm(len(tables)), func(i int) string { return tables[i] })
	return t.run(ctx, "LOCK TABLE "+strings.Join(shuffled, ", ")+" IN "+mode+" MODE")
}

// lockLayout makes changes to the deployment's rollups, views and format take turns. It comes before all other locks.
func (t *tx) lockLayout() {
	t.waitForLocks(0)
	t.queue("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", t.book)
	t.waitForLocks(t.timeout)
}
