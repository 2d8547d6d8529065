package main

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/embedded"
)

// A database is a new one in the case's cluster. Everyone reaches it through the same Unix socket.
type database struct {
	*bench
	url  string
	conn *pgx.Conn
}

func (b *bench) startDatabase() {
	b.cluster = must(embedded.Start(b.ctx, filepath.Join(b.scratch, "bench")))
	home := must(filepath.EvalSymlinks(filepath.Join(b.scratch, ".indexerd", "bench.db"))) // for root, it lies elsewhere
	b.cleanup(func() { _, _ = b.cluster.Close(), os.RemoveAll(home) })
}

func (b *bench) connect(databaseURL string) *database {
	db := &database{bench: b, url: databaseURL, conn: must(pgx.Connect(b.ctx, databaseURL))}
	b.cleanup(func() { _ = db.conn.Close(b.ctx) })
	return db
}

// newDatabase also flushes what earlier runs wrote, so that no run pays for another.
func (b *bench) newDatabase() *database {
	b.databases++
	name, admin := fmt.Sprint("bench", b.databases), b.connect(b.cluster.URL)
	admin.exec("CREATE DATABASE " + name)
	admin.exec("CHECKPOINT")
	check(admin.conn.Close(b.ctx))
	u := must(url.Parse(b.cluster.URL))
	u.Path = "/" + name
	return b.connect(u.String())
}

func (db *database) drop() {
	check(db.conn.Close(db.ctx))
	admin := db.connect(db.cluster.URL)
	admin.exec("DROP DATABASE " + db.conn.Config().Database + " WITH (FORCE)")
	check(admin.conn.Close(db.ctx))
}

func (db *database) exec(sql string) { must(db.conn.Exec(db.ctx, sql)) }

func value[T any](db *database, sql string, args ...any) (v T) {
	check(db.conn.QueryRow(db.ctx, sql, args...).Scan(&v))
	return v
}

// size is that of all tables and indexes that are not PostgreSQL's own.
func (db *database) size() int64 {
	return value[int64](db, `SELECT sum(pg_total_relation_size(oid)) FROM pg_class
		WHERE relkind = 'r' AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')`)
}

// retire keeps autovacuum from working on a finished run's tables during the next.
func (db *database) retire() {
	db.exec(`DO $$ DECLARE t regclass; BEGIN
		FOR t IN SELECT oid FROM pg_class WHERE relkind = 'r' AND oid >= 16384 LOOP
			EXECUTE format('ALTER TABLE %s SET (autovacuum_enabled = off, toast.autovacuum_enabled = off)', t);
		END LOOP; END $$`)
}

// againstCopy lets a run take turns with bare COPY of the table that it has made, and with other baselines.
func (b *bench) againstCopy(table string, run func() result, others ...func() result) []result {
	var last result
	ours := func() result { last = run(); return last }
	return b.compare(append([]func() result{ours, func() result { return last.db.bareCopy(table) }}, others...)...)
}

// bareCopy times PostgreSQL's own limit: the finished rows loaded into a like table by binary COPY, and then its indexes built.
func (db *database) bareCopy(table string) result {
	var rows bytes.Buffer
	must(db.conn.PgConn().CopyTo(db.ctx, &rows, "COPY "+table+" TO STDOUT (FORMAT binary)"))
	key := value[string](db, "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = $1::regclass AND contype = 'p'", table)
	indexes := value[[]string](db, `SELECT array_agg(substring(pg_get_indexdef(indexrelid) FROM 'USING .*')) FROM pg_index
		WHERE indrelid = $1::regclass AND NOT indisprimary`, table)
	db.exec(fmt.Sprintf("CREATE TABLE bare (LIKE %s, %s)", table, key))
	db.exec("CHECKPOINT")
	defer db.exec("DROP TABLE bare")
	began := time.Now()
	must(db.conn.PgConn().CopyFrom(db.ctx, bytes.NewReader(rows.Bytes()), "COPY bare FROM STDIN (FORMAT binary)"))
	for _, index := range indexes {
		db.exec("CREATE INDEX ON bare " + index)
	}
	return result{took: time.Since(began)}
}
