// Package store owns every write to PostgreSQL: users' tables, rollups, views, and the bookkeeping schema.
package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/indexerd/indexerd/internal/config"
)

const defaultConnections = 8

// A Store is one deployment: a schema of tables, and its bookkeeping schema.
type Store struct {
	pool *pgxpool.Pool
	// control carries heartbeats and probes, which must not queue behind commits.
	control *pgxpool.Pool
	schema  string
	book    string
	timeout time.Duration
	replica string

	transactions atomic.Uint64
	roundTrip    atomic.Int64
	statements   sync.Map // of SQL, to the same with the bookkeeping schema's name in it
}

// Open prepares to use a database. It does not connect yet.
func Open(ctx context.Context, cfg config.Database) (*Store, error) {
	settings, err := PoolConfig(cfg)
	if err != nil {
		return nil, err
	}
	s := &Store{schema: cfg.Schema, book: cfg.Schema + "_indexerd", timeout: cfg.Timeout, replica: newReplicaName()}
	if s.pool, err = pgxpool.NewWithConfig(ctx, settings); err != nil {
		return nil, err
	}
	settings = settings.Copy()
	settings.MaxConns, settings.MinConns = 2, 0
	if s.control, err = pgxpool.NewWithConfig(ctx, settings); err != nil {
		s.pool.Close()
		return nil, err
	}
	return s, nil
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
	settings.ConnConfig.RuntimeParams["application_name"] = "indexerd"
	settings.ConnConfig.RuntimeParams["client_encoding"] = "UTF8"
	return settings, nil
}

// Close closes all connections.
func (s *Store) Close() {
	s.pool.Close()
	s.control.Close()
}

var bookPrefix = regexp.MustCompile(`\bbook\.`)

// sql puts the bookkeeping schema's name into a constant statement. Users' text never goes through it.
func (s *Store) sql(statement string) string {
	named, ok := s.statements.Load(statement)
	if !ok {
		named = bookPrefix.ReplaceAllLiteralString(statement, quote(s.book)+".")
		s.statements.Store(statement, named)
	}
	return named.(string)
}

func (s *Store) public(name string) string { return quote(s.schema, name) }

func quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

func quoteAll(names []string) string {
	return join(names, ", ", func(name string) string { return quote(name) })
}

func literal(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

func join[T any](items []T, separator string, spell func(T) string) string {
	return strings.Join(each(items, spell), separator)
}

func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// An Error is a failure of the database, or of the way to it.
type Error struct {
	Err error
	// Permanent means that trying again will not help: a person is needed.
	Permanent bool
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Error() string {
	if pg := pgError(e.Err); pg != nil && pg.Detail != "" {
		return fmt.Sprintf("database: %v: %.300s", e.Err, pg.Detail)
	}
	return "database: " + e.Err.Error()
}

func permanent(format string, args ...any) error {
	return &Error{Err: fmt.Errorf(format, args...), Permanent: true}
}

// blame marks an error as the database's, unless it is one of this package's answers.
func blame(err error) error {
	_, marked := errors.AsType[*Error](err)
	_, answered := errors.AsType[answer](err)
	_, misconfigured := errors.AsType[*config.Error](err)
	if err == nil || marked || answered || misconfigured {
		return err
	}
	// Unsupported, bad data, broken constraints, refused logins, dependent objects, unknown names, bad SQL, no rights, or a limit.
	return &Error{Err: err, Permanent: hasCode(err, "0A", "22", "23", "28", "2B", "3D", "3F", "42", "54")}
}

// An answer is an error that is about the request, not the database.
type answer string

func (a answer) Error() string { return string(a) }

// The store's answers.
const (
	// ErrConflict means that someone else has written the stream: drop what was fetched, and claim it again.
	ErrConflict answer = "the stream was changed by someone else"
	// ErrNotOwner means that the stream is paused, or leased to another replica.
	ErrNotOwner      answer = "this replica does not run the stream"
	ErrUnknownStream answer = "unknown stream"
	ErrBadHeight     answer = "bad height"
	ErrNotNow        answer = "not possible"
)

func pgError(err error) *pgconn.PgError {
	pg, _ := errors.AsType[*pgconn.PgError](err)
	return pg
}

// hasCode reports whether PostgreSQL's error code begins with one of the prefixes.
func hasCode(err error, prefixes ...string) bool {
	pg := pgError(err)
	return pg != nil && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(pg.Code, prefix) })
}

// PostgreSQL's error codes and classes.
const (
	codeUnsupported    = "0A"
	codeGrouping       = "42803"
	codeWindowing      = "42P20"
	codeBadSQL         = "42"
	codeUndefinedTable = "42P01"
	codeViewMismatch   = "42P16"
	codeLockTimeout    = "55P03"
	codeDeadlock       = "40P01"
)
