package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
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

// KeyType returns the SQL type of a state table's key.
func KeyType(def table.Definition) string { return typeOf(def.Columns[0]).name }

// DeclaredTypes returns the type of each column, or "" where PostgreSQL has to infer it.
func DeclaredTypes(def table.Definition) []string {
	return pg.Array(def.Columns, func(c table.Column) string { return typeOf(c).name + typeOf(c).collate })
}

// ColumnTypes completes DeclaredTypes, and so has PostgreSQL check the plan's expressions. They may not read the managed tables.
func ColumnTypes(ctx context.Context, tx *pg.Tx, plan *table.Plan, managed []string) ([]string, error) {
	types := DeclaredTypes(plan.Definition)
	if !plan.UsesSQL() {
		return types, nil
	}
	// The query grows by one expression at a time, so that an error can be pinned on it.
	def := plan.Definition
	def.Where = ""
	nulls := "SELECT " + pg.Join(def.Sent(), ", ", func(c table.Column) string {
		return "NULL::" + typeOf(c).name + typeOf(c).collate + " AS " + pg.Quote(c.Name)
	})
	check := func(def table.Definition, at config.Section) (pg.Shape, error) {
		found, err := tx.Probe(ctx, shapeRows(def, nulls))
		i := slices.IndexFunc(found.Reads, func(name string) bool { return slices.Contains(managed, name) })
		if i >= 0 {
			return found, at.Errorf("it reads %s, which indexerd fills, so the result would depend on which ran ahead; join the two in a view instead", found.Reads[i])
		}
		return found, pg.Misconfigured(at, err)
	}
	for i := len(def.Sent()); i < len(plan.Columns); i++ {
		def.Columns = plan.Columns[:i]
		at := plan.Place(plan.Columns[i].Name)
		if _, err := tx.ProbeValue(ctx, pg.Expression(plan.Columns[i].SQL, def.Names()), shapeRows(def, nulls), def.Table, at); err != nil {
			return nil, err
		}
		def.Columns = plan.Columns[:i+1]
		found, err := check(def, at)
		if err != nil {
			return nil, err
		}
		types[i] = found.Types[i]
	}
	_, err := check(plan.Definition, plan.Stream.At.Get("where"))
	return types, err
}

// CreateTable returns the DDL of a stream's table, whose primary key is named key unless that is empty.
func CreateTable(name, key string, def table.Definition, types []string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "CREATE TABLE %s (\n", name)
	for i, c := range def.Columns {
		fmt.Fprintf(&b, "    %s %s", pg.Quote(c.Name), types[i])
		if c.Required {
			b.WriteString(" NOT NULL")
		}
		b.WriteString(",\n")
	}
	b.WriteString("    ")
	if key != "" {
		b.WriteString("CONSTRAINT " + pg.Quote(key) + " ")
	}
	return b.String() + "PRIMARY KEY (" + pg.QuoteAll(def.PrimaryKey()) + ")\n)"
}

// shapeRows adds a definition's SQL columns and its filter to a query that gives the other columns.
func shapeRows(def table.Definition, query string) string {
	alias := pg.Quote(def.Table)
	for i, c := range def.Columns[len(def.Sent()):] {
		sql := pg.Expression(c.SQL, def.Names()[:len(def.Sent())+i])
		if c.Type != "" {
			sql += "::" + typeOf(c).name
		}
		if c.Default != nil {
			sql = "coalesce(" + sql + ", " + pg.Literal(*c.Default) + ")"
		}
		query = fmt.Sprintf("SELECT *, %s AS %s FROM (%s) AS %s", sql, pg.Quote(c.Name), query, alias)
	}
	if def.Where != "" {
		query = fmt.Sprintf("SELECT * FROM (%s) AS %s WHERE %s", query, alias, pg.Expression(def.Where, def.Names()))
	}
	return query
}
