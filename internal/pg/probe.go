package pg

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
)

// Columns are those of a query's result.
type Columns struct{ Names, Types []string }

// A Shape says what a query depends on.
type Shape struct {
	// Reads are the tables and views that the query uses, also through views. Those of other schemas are qualified.
	Reads []string
	// ReadColumns are the columns of all that it reads.
	ReadColumns []string
	// Unrepeatable says that the query depends on the clock or on chance, as by now() or random().
	Unrepeatable bool
	// CallsOwn says that the query calls a user's function that is not IMMUTABLE.
	CallsOwn bool
}

// LooksOutside reports whether the query may read a table, by itself or through a user's function.
func (s Shape) LooksOutside() bool { return len(s.Reads) > 0 || s.CallsOwn }

const probedColumns = `SELECT array_agg(attname::text ORDER BY attnum),
		array_agg(format_type(atttypid, atttypmod) || CASE WHEN attcollation = '"C"'::regcollation THEN ' COLLATE "C"' ELSE '' END ORDER BY attnum)
	FROM pg_attribute WHERE attrelid = to_regclass('pg_temp.ixd_probe') AND attnum > 0`

// probedCalls counts the functions of extensions, which are written in C, as built in.
const probedCalls = `WITH tree AS (SELECT ev_action::text AS nodes FROM pg_rewrite WHERE ev_class = to_regclass('pg_temp.ixd_probe')),
	called AS (SELECT proname, pronargs, prorettype, provolatile, pronamespace = 'pg_catalog'::regnamespace OR probin IS NOT NULL AS built_in
		FROM tree, regexp_matches(nodes, ':funcid (\d+)', 'g') AS id JOIN pg_proc p ON p.oid = id[1]::oid)
	SELECT nodes ~ 'SQLVALUEFUNCTION' OR EXISTS (SELECT FROM called WHERE built_in AND (provolatile = 'v' AND prorettype <> 'void'::regtype
			OR (proname, pronargs) IN (('now', 0), ('transaction_timestamp', 0), ('statement_timestamp', 0), ('age', 1)))),
		EXISTS (SELECT FROM called WHERE NOT built_in AND provolatile <> 'i')
	FROM tree`

// probedReads has subqueries in place of joins, for which the planner would read the whole catalog.
const probedReads = `WITH RECURSIVE used(id) AS (
		SELECT to_regclass('pg_temp.ixd_probe')::oid
		UNION SELECT unnest(ARRAY(SELECT refobjid FROM pg_depend WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass
			AND objid = (SELECT oid FROM pg_rewrite WHERE ev_class = used.id AND rulename = '_RETURN'))) FROM used),
	read AS (SELECT oid, relname, relnamespace FROM pg_class WHERE oid = ANY (ARRAY(TABLE used)) AND relname <> 'ixd_probe')
	SELECT ARRAY(SELECT CASE WHEN relnamespace IN (pg_my_temp_schema(), to_regnamespace($1)) THEN '' ELSE relnamespace::regnamespace || '.' END || relname FROM read),
		ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = ANY (ARRAY(SELECT oid FROM read)) AND attnum > 0)`

// Parse has PostgreSQL check a query without running it.
func (tx *Tx) Parse(ctx context.Context, query string) error {
	return tx.Savepoint(ctx, func() error {
		_, err := tx.conn.PgConn().Prepare(ctx, "", query, nil)
		return err
	})
}

// Describe is Parse that returns the names and types of the query's columns.
func (tx *Tx) Describe(ctx context.Context, query string) (columns Columns, err error) {
	err = tx.withProbe(ctx, query, func() error { return tx.Scan(ctx, probedColumns, nil, &columns.Names, &columns.Types) })
	return columns, err
}

// Probe is Parse that finds out what the query depends on.
func (tx *Tx) Probe(ctx context.Context, query string) (shape Shape, err error) {
	err = tx.withProbe(ctx, query, func() error {
		tx.Queue(probedCalls).QueryRow(func(row pgx.Row) error {
			return row.Scan(&shape.Unrepeatable, &shape.CallsOwn)
		})
		return tx.Scan(ctx, probedReads, []any{Quote(tx.Schema)}, &shape.Reads, &shape.ReadColumns)
	})
	return shape, err
}

// withProbe lets inspect see a query as the view pg_temp.ixd_probe.
func (tx *Tx) withProbe(ctx context.Context, query string, inspect func() error) error {
	return tx.Savepoint(ctx, func() error {
		if err := tx.Exec(ctx, "CREATE TEMP VIEW ixd_probe AS "+query); err != nil {
			return err
		}
		if err := inspect(); err != nil {
			return err
		}
		return tx.Exec(ctx, "DROP VIEW pg_temp.ixd_probe")
	})
}

// NullRow returns a query that reads no table, and gives some columns, each with the type at its index.
func NullRow(names, types []string) string {
	nulls := make([]string, len(names))
	for i, name := range names {
		nulls[i] = "NULL::" + types[i] + " AS " + Quote(name)
	}
	return "SELECT " + strings.Join(nulls, ", ")
}

// ProbeValue checks an expression over a query's rows. Aggregates, windows and sets would depend on where
// a batch is cut, or make more rows, and they are just what PostgreSQL refuses in a WHERE.
func (tx *Tx) ProbeValue(ctx context.Context, sql, rows, alias string, at config.Section) (Shape, error) {
	shape, err := tx.Probe(ctx, "SELECT 1 FROM ("+rows+") AS "+Quote(alias)+" WHERE "+sql+" IS NULL")
	if HasCode(err, CodeGrouping, CodeWindowing, CodeUnsupported) {
		return shape, at.Errorf("an expression must give one value from one row, so it cannot be an aggregate, a window function or a set; " +
			"use a rollup's own aggregates, a view, or `each`")
	}
	return shape, Misconfigured(at, err)
}

// Misconfigured pins PostgreSQL's complaint about some SQL on its place in the config. Other errors stay as they are.
func Misconfigured(at config.Section, err error) error {
	if !HasCode(err, CodeUnsupported, CodeBadData, CodeNoSchema, CodeBadSQL) {
		return err
	}
	server := ServerError(err)
	hint := server.Hint
	if strings.HasPrefix(server.Message, "syntax error at or near") {
		hint = `A column that is named like an SQL keyword needs double quotes inside an expression, as in "from".`
	}
	return at.Errorf("%s", strings.TrimSpace(server.Message+". "+hint))
}
