package pg

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
)

// A Shape describes a query that PostgreSQL has accepted.
type Shape struct {
	// Names and Types are those of the query's columns.
	Names, Types []string
	// Reads are the tables and views that the query uses, also through views. Those of other schemas are qualified.
	Reads []string
	// Varies says that the query calls a function whose answer may change, such as now().
	Varies bool
}

// Probe has PostgreSQL check a query without running it.
func (tx *Tx) Probe(ctx context.Context, query string) (shape Shape, err error) {
	err = tx.Savepoint(ctx, func() error {
		if err := tx.Exec(ctx, "CREATE TEMP VIEW ixd_probe AS "+query); err != nil {
			return err
		}
		tx.Queue(`SELECT array_agg(attname::text ORDER BY attnum),
				array_agg(format_type(atttypid, atttypmod) || CASE WHEN attcollation = '"C"'::regcollation THEN ' COLLATE "C"' ELSE '' END ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = to_regclass('pg_temp.ixd_probe') AND attnum > 0`).
			QueryRow(func(row pgx.Row) error { return row.Scan(&shape.Names, &shape.Types) })
		tx.Queue(`SELECT ev_action::text ~ 'SQLVALUEFUNCTION' OR EXISTS (
				SELECT FROM regexp_matches(ev_action::text, ':funcid (\d+)', 'g') AS called JOIN pg_proc p ON p.oid = called[1]::oid
				WHERE provolatile = 'v' OR (proname, pronargs) IN (('now', 0), ('transaction_timestamp', 0), ('statement_timestamp', 0), ('age', 1)))
			FROM pg_rewrite WHERE ev_class = to_regclass('pg_temp.ixd_probe')`).
			QueryRow(func(row pgx.Row) error { return row.Scan(&shape.Varies) })
		Gather(tx.Queue(`WITH RECURSIVE used(id) AS (
				SELECT to_regclass('pg_temp.ixd_probe')::oid
				UNION SELECT d.refobjid FROM used JOIN pg_rewrite r ON r.ev_class = used.id
				JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass)
			SELECT CASE WHEN relnamespace IN (pg_my_temp_schema(), to_regnamespace($1)) THEN '' ELSE relnamespace::regnamespace || '.' END || relname
			FROM used JOIN pg_class c ON c.oid = used.id WHERE relname <> 'ixd_probe'`, Quote(tx.Schema)), &shape.Reads, pgx.RowTo[string])
		return tx.Exec(ctx, "DROP VIEW pg_temp.ixd_probe")
	})
	return shape, err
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
