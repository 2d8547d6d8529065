package graphql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/sethvargo/go-retry"
	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/backoff"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/rowjson"
)

// A database runs read-only statements on connections of its own, so that queries cannot starve indexing.
// It keeps nothing in a session, and so works behind a transaction pooler.
type database struct {
	pool *pgxpool.Pool
	// slots has a unit for each connection that may be in use.
	slots   *semaphore.Weighted
	sizing  sync.Once
	waiting atomic.Int64
}

var (
	errBusy        = errors.New("the server is busy")
	errInterrupted = errors.New("a swap of tables has interrupted the query")
)

// CheckReplica finds a mistake in the read replica's URL, without connecting.
func CheckReplica(cfg *config.Config) error {
	if cfg.GraphQL.DatabaseURL == "" {
		return nil
	}
	if _, err := pg.PoolConfig(config.Database{URL: cfg.GraphQL.DatabaseURL}); err != nil {
		return cfg.At.Get("graphql").Get("database_url").Errorf("%v", err)
	}
	return nil
}

func openDatabase(ctx context.Context, cfg config.Database) (*database, error) {
	settings, err := pg.PoolConfig(cfg)
	if err != nil {
		return nil, err
	}
	d := &database{slots: semaphore.NewWeighted(connections)}
	settings.MaxConns, settings.MinConns = connections, 0
	settings.AfterConnect = d.fitLimit
	settings.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	settings.ConnConfig.RuntimeParams["application_name"] = pg.QueryApplication
	if d.pool, err = pgxpool.NewWithConfig(ctx, settings); err != nil {
		return nil, fmt.Errorf("opening the GraphQL pool: %w", err)
	}
	return d, nil
}

// fitLimit leaves four fifths of the connections that the role may have to indexing.
// The first connection is for the catalog, which all requests wait for, so the other slots are still free.
func (d *database) fitLimit(ctx context.Context, conn *pgx.Conn) error {
	limit, err := pg.ConnectionLimit(ctx, conn)
	if err != nil {
		return err
	}
	d.sizing.Do(func() { d.slots.TryAcquire(connections - min(connections, pg.QueryShare(limit))) })
	return nil
}

// A query is SQL and the text of its parameters.
type query struct {
	sql  string
	args [][]byte
	// allRows has the query fail, rather than lose rows to a policy of row security.
	allRows bool
}

const (
	// Under READ COMMITTED a statement takes its snapshot once it has its locks, and so sees a swap of tables whole.
	beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY`
	// graphql.timeout takes the place of the role's timeouts, of which transaction_timeout came with PostgreSQL 17.
	// Compiling the many small expressions of a query would take longer than running them.
	settingsSQL = rowjson.SettingsQuery + `, set_config('statement_timeout', $1, true), set_config('lock_timeout', '0', true),
		CASE WHEN current_setting('transaction_timeout', true) <> '0' THEN set_config('transaction_timeout', '0', true) END,
		set_config('search_path', $2, true), set_config('jit', 'off', true), set_config('` + tallySetting + `', '0', true)`
	allRowsSQL = `SET LOCAL row_security = off`
)

// query runs in one round trip, and gives each row to read in binary format. It returns the time until the first row.
func (d *database) query(ctx context.Context, cfg *config.Config, q query, read func(columns [][]byte) error) (time.Duration, error) {
	timeout := cfg.GraphQL.Timeout
	conn, release, err := d.acquire(ctx, timeout)
	if err != nil {
		return 0, err
	}
	defer release()
	// A statement keeps its connection even if the client leaves, or clients that leave could pile up work on the server.
	// The server's timeout comes first; this one is for a server that does not answer.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout+roomPatience+time.Second)
	defer cancel()

	milliseconds, searchPath := strconv.FormatInt(max(1, timeout.Milliseconds()), 10), pgx.Identifier{cfg.Database.Schema}.Sanitize()
	setUp := []query{{sql: beginSQL}, {sql: settingsSQL, args: [][]byte{[]byte(milliseconds), []byte(searchPath)}}}
	if q.allRows {
		setUp = append(setUp, query{sql: allRowsSQL})
	}
	var batch pgconn.Batch
	for _, step := range append(setUp, q, query{sql: "COMMIT"}) {
		batch.ExecParams(step.sql, step.args, nil, nil, []int16{pgx.BinaryFormatCode})
	}

	began := time.Now()
	var took time.Duration
	var readErr error
	results := conn.ExecBatch(ctx, &batch)
	for step := 0; results.NextResult(); step++ {
		rows := results.ResultReader()
		for step == len(setUp) && readErr == nil && rows.NextRow() {
			took = cmp.Or(took, time.Since(began))
			readErr = read(rows.Values())
		}
		_, _ = rows.Close() // results.Close returns the same error
	}
	err = results.Close()
	if err == nil {
		return took, readErr
	}
	took = cmp.Or(took, time.Since(began))
	_ = conn.Exec(ctx, "ROLLBACK").Close() // if this fails too, the pool drops the connection
	if hasState(err, queryCanceled) && time.Since(began) < timeout {
		return took, errInterrupted
	}
	return took, err
}

// acquire waits for a connection, also while the database has none to give.
func (d *database) acquire(ctx context.Context, timeout time.Duration) (conn *pgconn.PgConn, release func(), err error) {
	defer d.waiting.Add(-1)
	if d.waiting.Add(1) > maxWaiting {
		return nil, nil, errBusy
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if d.slots.Acquire(ctx, 1) != nil {
		return nil, nil, errBusy
	}
	reason := errBusy
	pauses := backoff.Doubling(20*time.Millisecond, time.Second)
	pooled, err := retry.DoValue(ctx, pauses, func(ctx context.Context) (*pgxpool.Conn, error) {
		pooled, err := d.pool.Acquire(ctx)
		if hasState(err, tooManyConnections) {
			reason = err
			return nil, retry.RetryableError(err)
		}
		return pooled, err
	})
	if err != nil {
		d.slots.Release(1)
		if ctx.Err() != nil {
			return nil, nil, reason
		}
		return nil, nil, err
	}
	return pooled.Conn().PgConn(), func() {
		pooled.Release()
		d.slots.Release(1)
	}, nil
}
