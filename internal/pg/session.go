package pg

import (
	"context"
	"errors"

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
	if _, err := conn.Exec(ctx, setTimeouts, "0"); err != nil {
		return Blame(step, err)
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

// setTimeouts gives a value to those of some settings that the server has. NULL stands for the role's own value.
const setTimeouts = `SELECT set_config(name, $1, false) FROM unnest('{statement_timeout,lock_timeout,transaction_timeout,idle_session_timeout}'::text[]) AS name
	WHERE current_setting(name, true) IS NOT NULL`

// ExecAlone runs a statement of a job that cannot be in a transaction, such as CREATE INDEX CONCURRENTLY, for as long as it takes.
func (db *DB) ExecAlone(ctx context.Context, job, step, sql string) error {
	conn, release, err := db.acquire(ctx)
	if err != nil {
		return Blame(step, err)
	}
	defer release()
	tag := db.newTag(job)
	ctx, cut := db.watch(ctx, tag)
	defer cut(nil)

	// The session's settings are changed and put back in the statement's own pipeline.
	// A pooler keeps a client on one session for as long as an answer is outstanding.
	const setName = "SELECT set_config('application_name', $1, false)"
	pipeline := conn.PgConn().StartPipeline(ctx)
	send := func(sql string, parameters ...[]byte) {
		pipeline.SendQueryParams(sql, parameters, nil, nil, nil)
		pipeline.SendPipelineSync()
	}
	send(setTimeouts, []byte("0"))
	send(setName, []byte(tag))
	send(sql)
	send(setName, []byte(application))
	send(setTimeouts, nil)
	err = errors.Join(pipeline.Flush(), pipeline.Close())
	if err != nil {
		_ = conn.Close(ctx) // the session may be read-only, or still have the settings
	}
	return Blame(step, explainCut(ctx, err))
}

// Vacuum frees the space of a small table's dead rows, unless that would have to wait.
func (db *DB) Vacuum(ctx context.Context, table string) error {
	ctx, cancel := context.WithTimeout(ctx, min(db.Timeout, controlTimeout))
	defer cancel()
	return db.ExecAlone(ctx, "", "vacuuming "+table, "VACUUM (SKIP_LOCKED, TRUNCATE false) "+table)
}
