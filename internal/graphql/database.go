package graphql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/store"
)

// A database runs read-only statements on connections of its own, so that queries cannot starve indexing.
// It keeps nothing in a session, and so works behind a transaction pooler.
type database struct {
	pool    *pgxpool.Pool
	waiting atomic.Int64
}

var errBusy = errors.New("the database is busy")

func openDatabase(ctx context.Context, cfg config.Database) (*database, error) {
	settings, err := store.PoolConfig(cfg)
	if err != nil {
		return nil, err
	}
	settings.MaxConns, settings.MinConns = connections, 0
	settings.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	settings.ConnConfig.MaxProtocolMessageBodyLen = maxResponseBytes
	settings.ConnConfig.RuntimeParams["application_name"] = store.QueryApplication
	pool, err := pgxpool.NewWithConfig(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("opening the GraphQL pool: %w", err)
	}
	return &database{pool: pool}, nil
}

const (
	// Under READ COMMITTED a statement takes its snapshot once it has its locks, and so sees a swap of tables whole.
	beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY`
	// Compiling the many small expressions of a query would take longer than running them.
	settingsSQL = `SELECT set_config('statement_timeout', $1, true), set_config('search_path', $2, true),
		set_config('TimeZone', 'UTC', true), set_config('jit', 'off', true)`
)

// row runs a statement in one round trip, and returns the text of each column of its only row.
func (d *database) row(ctx context.Context, cfg *config.Config, sql string, args ...any) ([][]byte, error) {
	timeout := cfg.GraphQL.Timeout
	conn, err := d.acquire(ctx, timeout)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	// A statement keeps its connection even if the client leaves, or clients that leave could pile up work on the server.
	// The server's timeout comes first; this one is for a server that does not answer.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout+time.Second)
	defer cancel()

	began := time.Now()
	var columns [][]byte
	var batch pgx.Batch
	batch.Queue(beginSQL)
	batch.Queue(settingsSQL, strconv.FormatInt(max(1, timeout.Milliseconds()), 10), pgx.Identifier{cfg.Database.Schema}.Sanitize())
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			for _, column := range rows.RawValues() {
				columns = append(columns, bytes.Clone(column))
			}
		}
		return rows.Err()
	})
	batch.Queue("COMMIT")
	if err := conn.SendBatch(ctx, &batch).Close(); err != nil {
		_, _ = conn.Exec(ctx, "ROLLBACK") // if this fails too, the pool drops the connection
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == queryCanceled && time.Since(began) < timeout {
			return nil, errBusy // a swap of tables has interrupted it
		}
		return nil, err
	}
	return columns, nil
}

func (d *database) acquire(ctx context.Context, timeout time.Duration) (*pgxpool.Conn, error) {
	defer d.waiting.Add(-1)
	if d.waiting.Add(1) > maxWaiting {
		return nil, errBusy
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := d.pool.Acquire(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errBusy
	}
	return conn, err
}
