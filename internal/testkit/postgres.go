package testkit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/embedded"
)

var errNoPostgres = errors.New("PostgreSQL 15 or newer is not installed")

// cluster is never closed: it goes when the test binary ends.
var cluster = sync.OnceValues(func() (*embedded.Cluster, error) {
	if !embedded.Installed(context.Background()) {
		return nil, errNoPostgres
	}
	return embedded.Temporary(context.Background(), "max_worker_processes=32", "max_logical_replication_workers=16", "max_replication_slots=32",
		"wal_level=logical", "wal_retrieve_retry_interval=100ms", "allow_in_place_tablespaces=on")
})

var databases atomic.Int64

// Postgres returns the URL of a new database, which is dropped when the test ends.
// The server listens on a Unix socket, and the URL already has a query.
func Postgres(t testing.TB) string {
	t.Helper()
	server, err := cluster()
	if errors.Is(err, errNoPostgres) {
		skip(t, err.Error())
	}
	must(t, err)
	name := fmt.Sprint("test_", databases.Add(1))
	Rows(t, server.URL, "CREATE DATABASE "+name)
	t.Cleanup(func() { Rows(t, server.URL, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)") })
	u, err := url.Parse(server.URL)
	must(t, err)
	u.Path = "/" + name
	return u.String()
}

// PostgresTool returns the path of a program, such as pg_dump, that is of the server's version.
func PostgresTool(t testing.TB, name string) string {
	t.Helper()
	server, err := cluster()
	must(t, err)
	return filepath.Join(Rows(t, server.URL, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")[0], name)
}

// Owner hands a database to a new role that is no superuser, and returns the role's name and URL.
func Owner(t testing.TB, databaseURL string) (role, roleURL string) {
	t.Helper()
	u, err := url.Parse(databaseURL)
	must(t, err)
	database := u.Path[1:]
	role = database + "_owner"
	Rows(t, databaseURL, "CREATE ROLE "+role+" LOGIN; ALTER DATABASE "+database+" OWNER TO "+role)
	u.User = url.User(role)
	return role, u.String()
}

// UseEmbedded prepares a test that runs the embedded database of a config in dir. It skips the test if that
// would need a download, and at the end removes the cluster, which for root lies outside dir.
func UseEmbedded(t testing.TB, dir string) {
	t.Helper()
	if !embedded.Installed(t.Context()) {
		skip(t, errNoPostgres.Error())
	}
	t.Cleanup(func() {
		state := filepath.Join(dir, ".indexerd")
		links, _ := os.ReadDir(state)
		for _, link := range links {
			if target, err := os.Readlink(filepath.Join(state, link.Name())); err == nil {
				must(t, os.RemoveAll(target))
			}
		}
	})
}

// Rows runs SQL, and returns each row as `psql -At` prints it: columns joined by "|", t and f for booleans, and NULL as nothing.
func Rows(t testing.TB, databaseURL, sql string) []string {
	t.Helper()
	rows, err := query(databaseURL, sql)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return rows
}

// Refusal runs SQL that has to fail, and returns the error's text.
func Refusal(t testing.TB, databaseURL, sql string) string {
	t.Helper()
	_, err := query(databaseURL, sql)
	if err == nil {
		t.Fatalf("%s: it was not refused", sql)
	}
	return err.Error()
}

// Hold runs SQL in a transaction that stays open until it is released, or the test ends.
func Hold(t testing.TB, databaseURL, sql string) (release func()) {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), databaseURL)
	must(t, err)
	release = sync.OnceFunc(func() { _ = conn.Close(context.Background()) }) // closing rolls back, whatever it returns
	t.Cleanup(release)
	must(t, conn.Exec(t.Context(), "BEGIN; "+sql).Close())
	return release
}

func query(databaseURL, sql string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, databaseURL)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.Exec(ctx, sql).ReadAll()
	var rows []string
	for _, result := range results {
		for _, row := range result.Rows {
			rows = append(rows, string(bytes.Join(row, []byte("|"))))
		}
	}
	return rows, err
}
