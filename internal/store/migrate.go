package store

import (
	"context"
	"embed"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/sethvargo/go-retry"

	"github.com/indexerd/indexerd/internal/backoff"
	"github.com/indexerd/indexerd/internal/pg"
)

// Format is the version of the bookkeeping schema and of the raw records in it.
// A released migration never changes: a new format is a new file.
const Format = 2

// oldestServer is the first PostgreSQL with MERGE and with unique indexes that take NULL as a value.
const oldestServer = 150000

//go:embed migrations
var migrations embed.FS

// Migrate creates the schemas, or brings them up to Format, and leaves only the owner able to write. A newer format is refused untouched.
func (s *Store) Migrate(ctx context.Context) error {
	const step = "preparing the schemas"
	prepared, err := pg.Read(ctx, s.DB, step, isPrepared)
	if err != nil || prepared {
		return err
	}
	return s.DB.InTx(ctx, step, func(ctx context.Context, tx *pg.Tx) error {
		tx.LockLayout()
		if err := migrate(ctx, tx); err != nil {
			return err
		}
		protections, err := missingEverywhere(ctx, tx)
		if err != nil {
			return err
		}
		return tx.Exec(ctx, protections...)
	})
}

// isPrepared takes no lock, so that a start need not wait for a swap.
func isPrepared(ctx context.Context, tx *pg.Tx) (bool, error) {
	format, err := readFormat(ctx, tx)
	if err != nil || format != Format {
		return false, err
	}
	protections, err := missingEverywhere(ctx, tx)
	return len(protections) == 0, err
}

// Format returns the format of what is stored, or 0 if nothing is.
func (s *Store) Format(ctx context.Context) (int, error) {
	return pg.Read(ctx, s.DB, "reading the stored format", readFormat)
}

// Preview runs work on the stored data as it will be once it is migrated. Nothing is changed.
// Running replicas of an older format wait for the preview, so it leaves out the steps of a migration that read whole tables.
func (s *Store) Preview(ctx context.Context, step string, work pg.Work) error {
	return s.DB.DryRun(ctx, step, func(ctx context.Context, tx *pg.Tx) error {
		tx.Set("indexerd.preview", "on")
		if err := migrate(ctx, tx); err != nil {
			return err
		}
		return work(ctx, tx)
	})
}

func readFormat(ctx context.Context, tx *pg.Tx) (int, error) {
	var (
		server, format int
		encoding       string
		exists         bool
	)
	err := tx.Scan(ctx, `SELECT current_setting('server_version_num')::integer, current_setting('server_encoding'),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'format')`, []any{tx.Book}, &server, &encoding, &exists)
	switch {
	case err != nil:
		return 0, err
	case server < oldestServer:
		return 0, pg.Permanent("PostgreSQL 15 or later is needed, and this is %d", server/10000)
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return 0, pg.Permanent("its encoding is %s, which cannot hold all text; create it with ENCODING 'UTF8'", encoding)
	case !exists:
		return 0, nil
	}
	if err := tx.Scan(ctx, tx.SQL("SELECT version FROM book.format"), nil, &format); err != nil {
		return 0, err
	}
	if format > Format {
		return 0, pg.Permanent("a newer indexerd wrote it, in format %d; this one knows format %d, so upgrade it", format, Format)
	}
	return format, nil
}

func migrate(ctx context.Context, tx *pg.Tx) error {
	stored, err := readFormat(ctx, tx)
	if err != nil || stored == Format {
		return err
	}
	if err := PrepareSchemas(ctx, tx); err != nil {
		return err
	}
	if stored == 0 {
		tx.Queue(tx.SQL("CREATE TABLE book.format AS SELECT 0 AS version"))
	} else if err := lockBookkeeping(ctx, tx); err != nil {
		return fmt.Errorf("waiting for the replicas of format %d: %w", stored, err)
	}
	tx.AllowScans()
	conn, err := tx.Conn(ctx)
	if err != nil {
		return err
	}
	for format := stored + 1; format <= Format; format++ {
		script, err := migrations.ReadFile(fmt.Sprintf("migrations/%04d.sql", format))
		if err == nil {
			_, err = conn.Exec(ctx, tx.SQL(string(script)))
		}
		if err != nil {
			return fmt.Errorf("migrating to format %d: %w", format, err)
		}
	}
	tx.Queue(tx.SQL("UPDATE book.format SET version = $1"), Format)
	return nil
}

// bookkeepingTables lists first what a heartbeat locks before book.streams, and then book.streams, which every write locks first.
const bookkeepingTables = `SELECT oid::regclass::text FROM pg_class
	WHERE relnamespace = to_regnamespace($1) AND relkind IN ('r', 'v') AND relname NOT LIKE 'ixd\_%'
	ORDER BY array_position('{replicas,leases,configs,streams}', relname::text), relname`

// lockBookkeeping takes all of a migration's locks before the migration changes anything. Replicas of the older format
// may be running, and not all that they do locks in one order, so a deadlock gives the locks back and tries again.
func lockBookkeeping(ctx context.Context, tx *pg.Tx) error {
	const tries = 10
	tables, err := pg.Collect(ctx, tx, pgx.RowTo[string], bookkeepingTables, pg.Quote(tx.Book))
	if err != nil {
		return err
	}
	pauses := retry.WithMaxRetries(tries, backoff.Doubling(10*time.Millisecond, time.Second))
	return retry.Do(ctx, pauses, func(ctx context.Context) error {
		err := tx.Savepoint(ctx, func() error { return tx.Exec(ctx, "LOCK TABLE "+strings.Join(tables, ", ")) })
		if pg.HasCode(err, pg.CodeDeadlock) {
			return retry.RetryableError(err)
		}
		return err
	})
}

// createSchemas looks before it creates, since CREATE SCHEMA IF NOT EXISTS needs the right to create one even when it exists.
func createSchemas(ctx context.Context, tx *pg.Tx) error {
	missing, err := pg.Collect(ctx, tx, pgx.RowTo[string],
		"SELECT unnest($1::text[]) EXCEPT SELECT nspname FROM pg_namespace", []string{tx.Schema, tx.Book})
	if err != nil || len(missing) == 0 {
		return err
	}
	tx.LockName("schemas of " + tx.Book)
	for _, schema := range missing {
		if err := tx.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+pg.Quote(schema)); err != nil {
			return fmt.Errorf("creating the schema %s: %w", schema, err)
		}
	}
	return nil
}
