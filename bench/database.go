package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/embedded"
)

// A database is a new one in the case's cluster. Everyone reaches it over TCP, as a production database is reached.
type database struct {
	*bench
	url  string
	conn *pgx.Conn
}

func (b *bench) startDatabase() {
	// The embedded server's port is fixed, so it gets a loopback address of its own.
	address := netip.AddrFrom4([4]byte{127, 1, byte(os.Getpid() >> 8), byte(os.Getpid())})
	password := rand.Text()
	b.server = must(url.Parse(fmt.Sprintf("postgres://postgres:%s@%s:5432/postgres?sslmode=disable", password, address)))
	b.startCluster()
	home := must(filepath.EvalSymlinks(filepath.Join(b.scratch, ".indexerd", "bench.db"))) // for root, it lies elsewhere
	b.cleanup(func() { _, _ = b.cluster.Close(), os.RemoveAll(home) })

	admin := b.connect(b.cluster.URL)
	admin.exec(fmt.Sprintf("ALTER ROLE postgres PASSWORD '%s'", password))
	check(os.WriteFile(value[string](admin, "SHOW hba_file"), []byte("local all all trust\nhost all all 127.0.0.0/8 scram-sha-256\n"), 0o600))
	admin.exec("SELECT pg_reload_conf()")
}

func (b *bench) startCluster() {
	b.cluster = must(embedded.StartWith(b.ctx, filepath.Join(b.scratch, "bench"), "listen_addresses="+b.server.Hostname()))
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
	u := *b.server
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
