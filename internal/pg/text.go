package pg

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Temporary is the schema of a session's temporary tables.
const Temporary = "pg_temp"

// MaxNameBytes is where PostgreSQL cuts a name short.
const MaxNameBytes = 63

// Quote spells a name, which may have several parts, for SQL.
func Quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

// QuoteAll spells a list of names for SQL.
func QuoteAll(names []string) string {
	return Join(names, ", ", func(name string) string { return Quote(name) })
}

// Literal spells text as an SQL string.
func Literal(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

// Expression fences off a user's SQL. One that is just a column's name needs no quotes, even `from`.
func Expression(sql string, columns []string) string {
	name := strings.TrimSpace(sql)
	if slices.Contains(columns, name) {
		return Quote(name)
	}
	return "(" + sql + "\n)" // the line break ends a comment
}

// Join spells each item, and puts a separator between them.
func Join[T any](items []T, separator string, spell func(T) string) string {
	return strings.Join(Array(items, spell), separator)
}

// Array picks one value from each item, as for a parameter that is an array. It is never nil, which would be NULL.
func Array[T, V any](items []T, pick func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = pick(item)
	}
	return values
}

// A Condition is SQL for a WHERE, with its parameters.
type Condition struct {
	SQL  string
	Args []any
}
