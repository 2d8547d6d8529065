package store

import (
	"context"
	"embed"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Format is the version of the bookkeeping schema and of the raw records in it.
// A released migration never changes: a new format is a new file.
const Format = 1

// oldestServer is the first PostgreSQL with MERGE and with unique indexes that take NULL as a value.
const oldestServer = 150000

//go:embed migrations
var migrations embed.FS

// Migrate creates the schemas, or brings them up to Format. A newer format is refused untouched.
func (s *Store) Migrate(ctx context.Context) error {
	if format, err := s.Format(ctx); err != nil || format == Format {
		return err
	}
	return s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		t.lockLayout()
		return t.migrate(ctx)
	})
}

// Format returns the format of what is stored, or 0 if nothing is.
func (s *Store) Format(ctx context.Context) (format int, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) (err error) {
		format, err = t.format(ctx)
		return err
	})
	return format, err
}

func (t *tx) format(ctx context.Context) (int, error) {
	var (
		server, format int
		encoding       string
		exists         bool
	)
	err := t.scan(ctx, `SELECT current_setting('server_version_num')::integer, current_setting('server_encoding'),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'format')`, []any{t.book}, &server, &encoding, &exists)
	switch {
	case err != nil:
		return 0, err
	case server < oldestServer:
		return 0, permanent("PostgreSQL 15 or later is needed, and this is %d", server/10000)
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return 0, permanent("its encoding is %s, which cannot hold all text; create it with ENCODING 'UTF8'", encoding)
	case !exists:
		return 0, nil
	}
	if err := t.scan(ctx, t.sql("SELECT version FROM book.format"), nil, &format); err != nil {
		return 0, err
	}
	if format > Format {
		return 0, permanent("a newer indexerd wrote it, in format %d; this one knows format %d, so upgrade it", format, Format)
	}
	return format, nil
}

func (t *tx) migrate(ctx context.Context) error {
	format, err := t.format(ctx)
	if err == nil && format == 0 {
		err = t.createSchemas(ctx)
	}
	if err != nil {
		return err
	}
	for format++; format <= Format; format++ {
		script, err := migrations.ReadFile(fmt.Sprintf("migrations/%04d.sql", format))
		if err != nil {
			return err
		}
		if _, err := t.conn.Exec(ctx, t.sql(string(script))); err != nil {
			return fmt.Errorf("migrating to format %d: %w", format, err)
		}
	}
	t.queue(t.sql("UPDATE book.format SET version = $1"), Format)
	return nil
}

func (t *tx) createSchemas(ctx context.Context) error {
	// CREATE SCHEMA IF NOT EXISTS needs the right to create one even when it exists.
	missing, err := collect(ctx, t, pgx.RowTo[string],
		"SELECT unnest($1::text[]) EXCEPT SELECT nspname FROM pg_namespace", []string{t.schema, t.book})
	if err != nil {
		return err
	}
	statements := each(missing, func(schema string) string { return "CREATE SCHEMA " + quote(schema) })
	return t.run(ctx, append(statements, t.sql("CREATE TABLE book.format AS SELECT 0 AS version"))...)
}
