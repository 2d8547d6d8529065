package pg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A Tx is a transaction. Statements that need no answer yet are queued, and travel together.
type Tx struct {
	*DB
	conn   *pgx.Conn
	queued *pgx.Batch
	tag    string
	// depth names savepoints, since the release of an inner one may still be queued when an outer one is rolled back.
	depth int
}

// Work is what a transaction does.
type Work func(ctx context.Context, tx *Tx) error

// InTx runs work in a transaction. Its error names the step, which reads like "listing the checkpoints".
func (db *DB) InTx(ctx context.Context, step string, work Work) error {
	return db.InJobTx(ctx, "", step, work)
}

// InJobTx is InTx for a transaction that the job's next owner may cut short with TerminateJob.
func (db *DB) InJobTx(ctx context.Context, job, step string, work Work) error {
	return db.inTx(ctx, "READ COMMITTED", job, step, work)
}

// InSnapshot is InTx for reads that must all see one moment.
func (db *DB) InSnapshot(ctx context.Context, step string, work Work) error {
	return db.inTx(ctx, "REPEATABLE READ", "", step, work)
}

func (db *DB) inTx(ctx context.Context, isolation, job, step string, work Work) error {
	conn, release, err := db.acquire(ctx)
	if err != nil {
		return Blame(step, err)
	}
	defer release()
	tx := &Tx{DB: db, conn: conn, queued: &pgx.Batch{}, tag: db.newTag(job)}
	ctx, cut := db.watch(ctx, tx.tag)
	defer cut(nil)
	db.running.Store(tx.tag, cut)
	defer db.running.Delete(tx.tag)

	tx.begin(isolation)
	err = work(ctx, tx)
	if err == nil {
		tx.Queue("COMMIT")
		err = tx.Flush(ctx)
	}
	if err != nil {
		tx.abort(ctx, err)
	}
	return Blame(step, explainCut(ctx, err))
}

// DryRun runs work in a transaction that is rolled back.
func (db *DB) DryRun(ctx context.Context, step string, work Work) error {
	const errDone Answer = "done"
	err := db.InTx(ctx, step, func(ctx context.Context, tx *Tx) error {
		if err := work(ctx, tx); err != nil {
			return err
		}
		return errDone
	})
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

// Read runs a transaction that has a result.
func Read[T any](ctx context.Context, db *DB, step string, read func(context.Context, *Tx) (T, error)) (result T, err error) {
	err = db.InTx(ctx, step, func(ctx context.Context, tx *Tx) (err error) {
		result, err = read(ctx, tx)
		return err
	})
	return result, err
}

// begin makes its settings local, since a pooler hands the session on. Scans are discouraged because statistics
// lag far behind a table that is being loaded, and a commit must not cost more as the table grows.
// That makes a small table's scan look dear enough for JIT and parallel workers, which take milliseconds to start.
// With row_security off, a query fails where a policy would have hidden rows from it. transaction_timeout came with PostgreSQL 17.
func (tx *Tx) begin(isolation string) {
	tx.Queue("BEGIN ISOLATION LEVEL " + isolation)
	tx.Queue(tx.Routine(`SELECT set_config('application_name', $1, true), set_config('search_path', $2, true),
		set_config('lock_timeout', $3, true), set_config('idle_in_transaction_session_timeout', $3, true),
		set_config('statement_timeout', '0', true), set_config('TimeZone', 'UTC', true), set_config('DateStyle', 'ISO', true),
		set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true), set_config('max_parallel_workers_per_gather', '0', true),
		set_config('row_security', 'off', true),
		CASE WHEN current_setting('transaction_timeout', true) <> '0' THEN set_config('transaction_timeout', '0', true) END`),
		tx.tag, Quote(tx.Schema)+", public", fmt.Sprint(tx.Timeout.Milliseconds()))
}

// Chain queues the transaction's commit, and the beginning of another in its place. An error then takes back only the last.
func (tx *Tx) Chain() {
	tx.Queue("COMMIT")
	tx.begin("READ COMMITTED")
}

// abort ends a failed transaction. If the rollback fails, the pool drops the connection.
func (tx *Tx) abort(ctx context.Context, cause error) {
	const idle = 'I'
	switch {
	case HasCode(cause, CodeReadOnly):
		// The session may be on a server that was demoted, while a new session reaches the primary.
		_ = tx.conn.Close(ctx)
	case !tx.conn.IsClosed() && tx.conn.PgConn().TxStatus() != idle:
		_, _ = tx.conn.Exec(ctx, "ROLLBACK")
	}
}

// Conn sends what is queued, and returns the connection.
func (tx *Tx) Conn(ctx context.Context) (*pgx.Conn, error) { return tx.conn, tx.Flush(ctx) }

// Queue adds a statement to those that the next Flush sends.
func (tx *Tx) Queue(sql string, args ...any) *pgx.QueuedQuery { return tx.queued.Queue(sql, args...) }

// Tally queues a statement, and adds sign times the number of rows that the statement touches to total.
func (tx *Tx) Tally(total *int64, sign int64, sql string, args ...any) {
	tx.Queue(sql, args...).Exec(func(tag pgconn.CommandTag) error {
		*total += sign * tag.RowsAffected()
		return nil
	})
}

// Set queues a change to one of PostgreSQL's settings, for the rest of the transaction.
func (tx *Tx) Set(name, value string) {
	tx.Queue(tx.Routine("SELECT set_config($1, $2, true)"), name, value)
}

// AllowScans is for work that reads whole tables.
func (tx *Tx) AllowScans() {
	tx.Queue("SELECT set_config('enable_seqscan', 'on', true), set_config('max_parallel_workers_per_gather', NULL, true)")
}

// ObeyRowSecurity lets policies filter what statements read, until stop is called. It is for a user's SQL over the user's own tables.
func (tx *Tx) ObeyRowSecurity() (stop func()) {
	tx.Set("row_security", "on")
	return func() { tx.Set("row_security", "off") }
}

// Flush sends the queued statements in one round trip.
func (tx *Tx) Flush(ctx context.Context) error {
	batch := tx.queued
	if batch.Len() == 0 {
		return nil
	}
	tx.queued = &pgx.Batch{}
	if err := tx.prepareRoutines(ctx, batch); err != nil {
		return err
	}
	began := time.Now()
	if err := tx.conn.SendBatch(ctx, batch).Close(); err != nil {
		return err
	}
	took := time.Since(began)
	if tx.RoundTrip() == 0 || took < tx.RoundTrip() {
		tx.roundTrip.Store(int64(took))
	}
	return nil
}

// Scan runs a query that gives one row.
func (tx *Tx) Scan(ctx context.Context, sql string, args []any, into ...any) error {
	tx.Queue(sql, args...).QueryRow(func(row pgx.Row) error { return row.Scan(into...) })
	return tx.Flush(ctx)
}

// Exists reports whether there is a table or another relation of a qualified name.
func (tx *Tx) Exists(ctx context.Context, name string) (exists bool, err error) {
	err = tx.Scan(ctx, "SELECT to_regclass($1) IS NOT NULL", []any{name}, &exists)
	return exists, err
}

// Gather has the rows of a queued query fill a slice when they arrive.
func Gather[T any](query *pgx.QueuedQuery, into *[]T, convert pgx.RowToFunc[T]) {
	query.Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, convert)
		return err
	})
}

// Collect runs a query, and converts its rows.
func Collect[T any](ctx context.Context, tx *Tx, convert pgx.RowToFunc[T], sql string, args ...any) (items []T, err error) {
	Gather(tx.Queue(sql, args...), &items, convert)
	err = tx.Flush(ctx)
	return items, err
}

// CollectPage is Collect for a query that takes its first rows along an index, with ORDER BY and LIMIT.
// With stale statistics, PostgreSQL would rather fetch and sort all later rows, so that paging would take quadratic time.
func CollectPage[T any](ctx context.Context, tx *Tx, convert pgx.RowToFunc[T], sql string, args ...any) (items []T, err error) {
	tx.Set("enable_bitmapscan", "off")
	Gather(tx.Queue(sql, args...), &items, convert)
	tx.Queue("SELECT set_config('enable_bitmapscan', NULL, true)")
	err = tx.Flush(ctx)
	return items, err
}

// Exec runs statements that are not worth caching, such as DDL, in one round trip. Each must be a single statement.
func (tx *Tx) Exec(ctx context.Context, statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	if err := tx.Flush(ctx); err != nil {
		return err
	}
	batch := &pgconn.Batch{}
	for _, sql := range statements {
		batch.ExecParams(sql, nil, nil, nil, nil)
	}
	return tx.conn.PgConn().ExecBatch(ctx, batch).Close()
}

// ExecBinary runs a statement whose parameters are in PostgreSQL's binary format, and returns how many rows it touched.
func (tx *Tx) ExecBinary(ctx context.Context, sql string, parameters [][]byte) (int64, error) {
	if err := tx.Flush(ctx); err != nil {
		return 0, err
	}
	tag, err := tx.conn.PgConn().ExecParams(ctx, sql, parameters, nil, []int16{pgx.BinaryFormatCode}, nil).Close()
	return tag.RowsAffected(), err
}

// QueryBinary is ExecBinary for a query with one column of text, which it returns.
func (tx *Tx) QueryBinary(ctx context.Context, sql string, parameters [][]byte) ([]string, error) {
	if err := tx.Flush(ctx); err != nil {
		return nil, err
	}
	result := tx.conn.PgConn().ExecParams(ctx, sql, parameters, nil, []int16{pgx.BinaryFormatCode}, nil).Read()
	return Array(result.Rows, func(row [][]byte) string { return string(row[0]) }), result.Err
}

// copyHeader opens a binary COPY: a signature, no flags and no extensions.
const copyHeader = "PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// CopyIn sends binary tuples, in pieces of any size, into a table, and returns how many tuples there were.
func (tx *Tx) CopyIn(ctx context.Context, target string, pieces net.Buffers) (int64, error) {
	if err := tx.Flush(ctx); err != nil {
		return 0, err
	}
	data := io.MultiReader(strings.NewReader(copyHeader), &pieces)
	tag, err := tx.conn.PgConn().CopyFrom(ctx, data, "COPY "+target+" FROM STDIN (FORMAT binary)")
	return tag.RowsAffected(), err
}
