package pg

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// ErrPooled means that Listen cannot work, since connections go through a pooler.
const ErrPooled Answer = "the database is behind a pooler"

// isPooled relies on a pooler making up the process id that it tells its client.
func isPooled(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var pid uint32
	err := conn.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid)
	return pid != conn.PgConn().PID(), err
}

// Listen passes on a channel's notifications, from a connection of its own, until that fails or ctx ends.
func (db *DB) Listen(ctx context.Context, channel string, heard func(payload string)) error {
	const step = "listening for commits"
	conn, err := pgx.ConnectConfig(ctx, db.pool.Config().ConnConfig)
	if err != nil {
		return Blame(step, err)
	}
	defer func() { _ = conn.Close(ctx) }() // the connection holds no work to lose
	pooled, err := isPooled(ctx, conn)
	if err != nil {
		return Blame(step, err)
	}
	if pooled {
		return ErrPooled // LISTEN would stay in a session that the pooler hands on to others
	}
	if _, err := conn.Exec(ctx, "LISTEN "+Quote(channel)); err != nil {
		return Blame(step, err)
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return Blame(step, err)
		}
		heard(notification.Payload)
	}
}

// ExecAlone runs a statement of a job that cannot be in a transaction, such as CREATE INDEX CONCURRENTLY, for as long as it takes.
func (db *DB) ExecAlone(ctx context.Context, job, step, sql string) error {
	borrowed, err := db.pool.Acquire(ctx)
	if err != nil {
		return Blame(step, err)
	}
	defer borrowed.Release()
	conn := borrowed.Conn()
	defer func() { _ = conn.Close(ctx) }() // the session's settings must not reach its next user

	tag := db.newTag(job)
	ctx, stop := db.watch(ctx, tag)
	defer stop()
	pooled, err := isPooled(ctx, conn)
	if err == nil && !pooled {
		_, err = conn.Exec(ctx, "SET statement_timeout = 0; SET lock_timeout = 0")
	}
	if err == nil {
		// A pooler keeps this one setting for each client.
		_, err = conn.Exec(ctx, "SET application_name = "+Literal(tag))
	}
	if err == nil {
		_, err = conn.Exec(ctx, sql)
	}
	return Blame(step, db.explainSilence(ctx, err))
}

// Vacuum frees the space of a small table's dead rows, unless that would have to wait.
func (db *DB) Vacuum(ctx context.Context, table string) error {
	ctx, cancel := context.WithTimeout(ctx, min(db.Timeout, controlTimeout))
	defer cancel()
	_, err := db.pool.Exec(ctx, "VACUUM (SKIP_LOCKED, TRUNCATE false) "+table)
	return Blame("vacuuming "+table, err)
}
