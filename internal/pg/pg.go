// Package pg is the way to PostgreSQL: pools, transactions, deadlines, COPY and errors. It knows nothing of streams.
// A transaction pooler can stand in between, since nothing then relies on the state of a session.
package pg

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/config"
)

// application is the application_name of a connection that is between transactions.
const application = "indexerd"

// A DB is one deployment's database: a schema of tables, and its bookkeeping schema.
type DB struct {
	// Schema holds the tables that users read, and Book the bookkeeping.
	Schema, Book string
	// Timeout is how long PostgreSQL may be silent, or a statement may wait for a lock.
	Timeout time.Duration
	// Replica is this process's name among the replicas.
	Replica string
	// IndexTurns and FillTurns leave half the connections to commits, however many indexes and derived tables are being built.
	IndexTurns, FillTurns *semaphore.Weighted
	// ReplayTurn is held by the one projection that is being replayed.
	ReplayTurn *semaphore.Weighted

	pool *pgxpool.Pool
	// slots are the connections of the pool that may be used. sized widens them, and the turns, once the role's limit is known.
	slots *semaphore.Weighted
	sized atomic.Bool
	// evicting is held by the one waiter for a slot that looks for stuck transactions.
	evicting sync.Mutex
	running  sync.Map // of the tags of open transactions, to the context.CancelCauseFunc that cuts each short
	// control carries heartbeats and probes, which must not queue behind commits.
	control *pgxpool.Pool
	// layoutTurn keeps those who wait for the layout from using up the pool.
	layoutTurn *semaphore.Weighted

	transactions atomic.Uint64
	roundTrip    atomic.Int64
	statements   sync.Map // of SQL, to the same with the bookkeeping schema's name in it
	routines     sync.Map // of the SQL that Routine has returned
}

// Open prepares to use a database. It does not connect yet.
func Open(ctx context.Context, cfg config.Database) (*DB, error) {
	settings, err := PoolConfig(cfg)
	if err != nil {
		return nil, err
	}
	db := &DB{
		Schema:     cfg.Schema,
		Book:       cfg.Schema + "_indexerd",
		Timeout:    cfg.Timeout,
		Replica:    Hostname() + "-" + strings.ToLower(rand.Text()[:6]),
		layoutTurn: semaphore.NewWeighted(1),
		slots:      narrowed(int64(settings.MaxConns)),
		IndexTurns: narrowed(longWorkAtOnce),
		ReplayTurn: semaphore.NewWeighted(1),
		FillTurns:  narrowed(longWorkAtOnce),
	}
	settings.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if err := allowRoutines(ctx, conn); err != nil {
			return err
		}
		return db.fitLimit(ctx, conn)
	}
	db.pool, err = pgxpool.NewWithConfig(ctx, settings)
	if err != nil {
		return nil, fmt.Errorf("making the pool: %w", err)
	}
	settings = settings.Copy()
	settings.MaxConns = controlConnections
	settings.MinConns = 0
	settings.AfterConnect = nil
	db.control, err = pgxpool.NewWithConfig(ctx, settings)
	if err != nil {
		db.pool.Close()
		return nil, fmt.Errorf("making the control pool: %w", err)
	}
	return db, nil
}

// PoolConfig returns settings that have deadlines, and work behind a transaction pooler.
func PoolConfig(cfg config.Database) (*pgxpool.Config, error) {
	settings, err := pgxpool.ParseConfig(cfg.URL)
	if err != nil {
		// The parser's message may quote the password.
		return nil, errors.New("the database URL does not parse; it should look like postgres://user:password@host:5432/name, with special characters percent-encoded")
	}
	if !strings.Contains(cfg.URL, "pool_max_conns") {
		settings.MaxConns = defaultConnections
	}
	settings.PingTimeout = cfg.Timeout
	settings.ConnConfig.ConnectTimeout = cfg.Timeout
	settings.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	settings.ConnConfig.RuntimeParams["application_name"] = application
	settings.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	return settings, nil
}

// Close closes all connections.
func (db *DB) Close() {
	db.pool.Close()
	db.control.Close()
}

// Hostname returns the name of this machine, or "".
func Hostname() string {
	name, _ := os.Hostname() // the name only labels the replica
	return name
}

var bookPrefix = regexp.MustCompile(`\bbook\.`)

// SQL puts the bookkeeping schema's name in place of "book." in a constant statement. Users' text never goes through it.
func (db *DB) SQL(statement string) string {
	named, known := db.statements.Load(statement)
	if !known {
		named = bookPrefix.ReplaceAllLiteralString(statement, Quote(db.Book)+".")
		db.statements.Store(statement, named)
	}
	return named.(string)
}

// Public returns the qualified name of a table in the users' schema.
func (db *DB) Public(name string) string { return Quote(db.Schema, name) }

// RoundTrip tells how far away the database is, by its quickest answer so far.
func (db *DB) RoundTrip() time.Duration { return time.Duration(db.roundTrip.Load()) }
