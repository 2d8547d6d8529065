package store

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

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

// SQLType returns PostgreSQL's name for a type of the config's.
func SQLType(name string) string { return typeOf(table.Column{Type: name}).name }

// KeyType returns the SQL type of a state table's key.
func KeyType(def table.Definition) string { return typeOf(def.Columns[0]).name }

// DeclaredTypes returns the type of each column, or "" where PostgreSQL has to infer it.
func DeclaredTypes(def table.Definition) []string {
	return pg.Array(def.Columns, func(c table.Column) string { return typeOf(c).name + typeOf(c).collate })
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

// shapeRows adds a definition's computed columns, and a filter unless that is empty, to a query that gives the other columns.
func shapeRows(def table.Definition, inputs LookupTables, query, filter string) string {
	alias := pg.Quote(def.Table)
	for i, c := range def.Columns[len(def.Sent()):] {
		visible := def.Names()[:len(def.Sent())+i]
		sql, from := pg.Expression(c.SQL, visible), "("+query+") AS "+alias
		// PostgreSQL would run a subquery in the select list once for each use of its column.
		if c.Lookup != nil {
			sql = `"their value"`
			from = inputs[c.Lookup.Stream].join(c.Lookup, query, alias, visible, filter != "")
		}
		if c.Type != "" {
			sql += "::" + typeOf(c).name
		}
		if c.Default != nil {
			sql = "coalesce(" + sql + ", " + pg.Literal(*c.Default) + ")"
		}
		query = fmt.Sprintf("SELECT %s, %s AS %s FROM %s", pg.QuoteAll(visible), sql, pg.Quote(c.Name), from)
	}
	if filter != "" {
		query = fmt.Sprintf("SELECT * FROM (%s) AS %s WHERE %s", query, alias, filter)
	}
	return query
}
