package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/value"
)

// An sqlType is what a column of some kind is to PostgreSQL.
type sqlType struct {
	name, collate string
	oid           uint32
}

var sqlTypes = map[value.Kind]sqlType{
	value.Text:      {"text", "", pgtype.TextOID},
	value.ID:        {"text", ` COLLATE "C"`, pgtype.TextOID},
	value.Integer:   {"integer", "", pgtype.Int4OID},
	value.Bigint:    {"bigint", "", pgtype.Int8OID},
	value.Numeric:   {"numeric", "", pgtype.NumericOID},
	value.Double:    {"double precision", "", pgtype.Float8OID},
	value.Boolean:   {"boolean", "", pgtype.BoolOID},
	value.Timestamp: {"timestamptz", "", pgtype.TimestamptzOID},
	value.Bytes:     {"bytea", "", pgtype.ByteaOID},
	value.JSON:      {"jsonb", "", pgtype.JSONBOID},
}

func typeOf(c table.Column) sqlType { return sqlTypes[c.Kind()] }

// declaredTypes returns the type of each column, or "" where PostgreSQL has to infer it.
func declaredTypes(def table.Definition) []string {
	return each(def.Columns, func(c table.Column) string { return typeOf(c).name + typeOf(c).collate })
}

// columnTypes completes declaredTypes, and so has PostgreSQL check the plan's expressions. They may not read the managed tables.
func (t *tx) columnTypes(ctx context.Context, plan *table.Plan, managed []string) ([]string, error) {
	types := declaredTypes(plan.Definition)
	if !plan.UsesSQL() {
		return types, nil
	}
	// The query grows by one expression at a time, so that an error can be pinned on it.
	def := plan.Definition
	def.Where = ""
	nulls := "SELECT " + join(def.Sent(), ", ", func(c table.Column) string {
		return "NULL::" + typeOf(c).name + typeOf(c).collate + " AS " + quote(c.Name)
	})
	check := func(def table.Definition, at config.Section) (probed, error) {
		found, err := t.probe(ctx, shapeRows(def, nulls))
		if i := slices.IndexFunc(found.reads, func(name string) bool { return slices.Contains(managed, name) }); i >= 0 {
			return found, at.Errorf("it reads %s, which indexerd fills, so the result would depend on which ran ahead; join the two in a view instead", found.reads[i])
		}
		return found, misconfigured(at, err)
	}
	for i := len(def.Sent()); i < len(plan.Columns); i++ {
		def.Columns = plan.Columns[:i]
		at := plan.Place(plan.Columns[i].Name)
		if _, err := t.probeValue(ctx, expression(plan.Columns[i].SQL, def.Names()), shapeRows(def, nulls), def.Table, at); err != nil {
			return nil, err
		}
		def.Columns = plan.Columns[:i+1]
		found, err := check(def, at)
		if err != nil {
			return nil, err
		}
		types[i] = found.types[i]
	}
	_, err := check(plan.Definition, plan.Stream.At.Get("where"))
	return types, err
}

func createTable(name, key string, def table.Definition, types []string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "CREATE TABLE %s (\n", name)
	for i, c := range def.Columns {
		fmt.Fprintf(&b, "    %s %s", quote(c.Name), types[i])
		if c.Required {
			b.WriteString(" NOT NULL")
		}
		b.WriteString(",\n")
	}
	b.WriteString("    ")
	if key != "" {
		b.WriteString("CONSTRAINT " + quote(key) + " ")
	}
	return b.String() + "PRIMARY KEY (" + quoteAll(def.PrimaryKey()) + ")\n)"
}

// shapeRows adds a definition's SQL columns and its filter to a query that gives the other columns.
func shapeRows(def table.Definition, query string) string {
	alias := quote(def.Table)
	for i, c := range def.Columns[len(def.Sent()):] {
		sql := expression(c.SQL, def.Names()[:len(def.Sent())+i])
		if c.Type != "" {
			sql += "::" + typeOf(c).name
		}
		if c.Default != nil {
			sql = "coalesce(" + sql + ", " + literal(*c.Default) + ")"
		}
		query = fmt.Sprintf("SELECT *, %s AS %s FROM (%s) AS %s", sql, quote(c.Name), query, alias)
	}
	if def.Where != "" {
		query = fmt.Sprintf("SELECT * FROM (%s) AS %s WHERE %s", query, alias, expression(def.Where, def.Names()))
	}
	return query
}

// expression fences off a user's SQL. One that is just a column's name needs no quotes, even `from`.
func expression(sql string, columns []string) string {
	if name := strings.TrimSpace(sql); slices.Contains(columns, name) {
		return quote(name)
	}
	return "(" + sql + "\n)" // the line break ends a comment
}

// A probed query is one that PostgreSQL has accepted.
type probed struct {
	names, types []string
	// reads are the tables and views that it uses, also through views. Those of other schemas are qualified.
	reads []string
	// varies says that it calls a function whose answer may change, such as now().
	varies bool
}

// probe has PostgreSQL check a query without running it.
func (t *tx) probe(ctx context.Context, query string) (found probed, err error) {
	err = t.try(ctx, func() error {
		if err := t.run(ctx, "CREATE TEMP VIEW ixd_probe AS "+query); err != nil {
			return err
		}
		t.queue(`SELECT array_agg(attname::text ORDER BY attnum),
				array_agg(format_type(atttypid, atttypmod) || CASE WHEN attcollation = '"C"'::regcollation THEN ' COLLATE "C"' ELSE '' END ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = to_regclass('pg_temp.ixd_probe') AND attnum > 0`).
			QueryRow(func(row pgx.Row) error { return row.Scan(&found.names, &found.types) })
		t.queue(`SELECT ev_action::text ~ 'SQLVALUEFUNCTION' OR EXISTS (
				SELECT FROM regexp_matches(ev_action::text, ':funcid (\d+)', 'g') AS called JOIN pg_proc p ON p.oid = called[1]::oid
				WHERE provolatile = 'v' OR (proname, pronargs) IN (('now', 0), ('transaction_timestamp', 0), ('statement_timestamp', 0), ('age', 1)))
			FROM pg_rewrite WHERE ev_class = to_regclass('pg_temp.ixd_probe')`).QueryRow(func(row pgx.Row) error { return row.Scan(&found.varies) })
		found.reads, err = collect(ctx, t, pgx.RowTo[string], `WITH RECURSIVE used(id) AS (
				SELECT to_regclass('pg_temp.ixd_probe')::oid
				UNION SELECT d.refobjid FROM used JOIN pg_rewrite r ON r.ev_class = used.id
				JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid AND d.refclassid = 'pg_class'::regclass)
			SELECT CASE WHEN relnamespace IN (pg_my_temp_schema(), to_regnamespace($1)) THEN '' ELSE relnamespace::regnamespace || '.' END || relname
			FROM used JOIN pg_class c ON c.oid = used.id WHERE relname <> 'ixd_probe'`, quote(t.schema))
		if err != nil {
			return err
		}
		return t.run(ctx, "DROP VIEW pg_temp.ixd_probe")
	})
	return found, err
}

// probeValue checks an expression over a query's rows. Aggregates, windows and sets would depend on where
// a batch is cut, or make more rows, and they are just what PostgreSQL refuses in a WHERE.
func (t *tx) probeValue(ctx context.Context, sql, rows, alias string, at config.Section) (probed, error) {
	found, err := t.probe(ctx, "SELECT 1 FROM ("+rows+") AS "+quote(alias)+" WHERE "+sql+" IS NULL")
	if hasCode(err, codeGrouping, codeWindowing, codeUnsupported) {
		return found, at.Errorf("an expression must give one value from one row, so it cannot be an aggregate, a window function or a set; " +
			"use a rollup's own aggregates, a view, or `each`")
	}
	return found, misconfigured(at, err)
}

// misconfigured pins PostgreSQL's complaint about some SQL on its place in the config.
func misconfigured(at config.Section, err error) error {
	if !hasCode(err, codeUnsupported, "22", "3F", codeBadSQL) {
		return err
	}
	pg := pgError(err)
	hint := pg.Hint
	if strings.HasPrefix(pg.Message, "syntax error at or near") {
		hint = `A column that is named like an SQL keyword needs double quotes inside an expression, as in "from".`
	}
	return at.Errorf("%s", strings.TrimSpace(pg.Message+". "+hint))
}
