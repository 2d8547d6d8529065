package store

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// A LookupTable is what a lookup reads: an input's table, or a stand-in for it.
type LookupTable struct {
	// relation is SQL for a FROM clause, without an alias.
	relation string
	def      table.Definition
	// types holds each column's SQL type, by name.
	types map[string]string
	// lacksIndex has lookups walk the primary key, which will do for the rows of one block.
	lacksIndex bool
}

// LookupTables holds one for each stream that a table's lookups read, by the stream's name.
type LookupTables map[string]LookupTable

// LookupTableOf describes a table that exists.
func LookupTableOf(ctx context.Context, tx *pg.Tx, name string, def table.Definition) (LookupTable, error) {
	t := LookupTable{relation: name, def: def}
	err := tx.Scan(ctx, `SELECT jsonb_object_agg(attname, format_type(atttypid, atttypmod)) FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped`, []any{name}, &t.types)
	if err != nil {
		return t, fmt.Errorf("reading the columns of %s: %w", name, err)
	}
	return t, nil
}

// StoredLookupTable returns an input's serving table, if that has what a definition's lookups need at a height.
func StoredLookupTable(ctx context.Context, tx *pg.Tx, def table.Definition, stream config.Stream, height int64) (t LookupTable, found bool, err error) {
	inputs, err := LoadInputs(ctx, tx, []config.Stream{stream})
	if err != nil {
		return t, false, err
	}
	input := inputs[0]
	whole, _ := input.Complete()
	if input.Serving.ID == 0 || input.tableIsGone || whole.Height < height || !input.hasColumnsFor(def) {
		return t, false, nil
	}
	t, err = LookupTableOf(ctx, tx, input.Table(tx.DB, input.Serving), input.Serving.Definition)
	if err == nil {
		t.lacksIndex, err = input.lacksIndexFor(ctx, tx, def)
	}
	return t, err == nil, err
}

// standInFor has the columns of a table that need not exist.
func standInFor(def table.Definition, types []string) LookupTable {
	t := LookupTable{relation: "(" + pg.NullRow(def.Names(), types) + ")", def: def, types: map[string]string{}}
	for i, name := range def.Names() {
		t.types[name], _, _ = strings.Cut(types[i], " COLLATE ")
	}
	return t
}

// HashSQL returns SQL for one number from some values. An index on that number refuses no row, however long the values are.
func HashSQL(values string) string { return "hash_record_extended(ROW(" + values + "), 0)" }

// LookupIndex returns the name and the SQL keys of the index by which lookups find the rows of a build, given its primary key.
func LookupIndex(build int64, columns, primaryKey []string) (name, keys string) {
	return IndexName(build, append([]string{"lookup"}, columns...)), HashSQL(pg.QuoteAll(columns)) + ", " + pg.QuoteAll(primaryKey)
}

// join returns a FROM clause that gives each row of a query, under an alias, the column "their value". visible are the query's columns.
//
// A row's hash is used three times, so a subquery computes it once. That subquery computes the row's other columns too,
// so it does not suit rows that are yet to be filtered: an error in a row that the filter drops must not count.
func (t LookupTable) join(l *table.Lookup, query, alias string, visible []string, filtered bool) string {
	hash := t.hashOfMatch(l, visible)
	if hash != "" && !filtered {
		query = fmt.Sprintf(`SELECT *, %s AS "our hash" FROM (%s) AS %s OFFSET 0`, hash, query, alias)
		hash = `"our hash"`
	}
	return fmt.Sprintf(`(%s) AS %s LEFT JOIN LATERAL (%s) AS "their row" ON true`, query, alias, t.valueQuery(l, visible, hash))
}

// hashOfMatch returns SQL for the hash that a row looks for, or "" if the lookup uses no index of hashes.
func (t LookupTable) hashOfMatch(l *table.Lookup, visible []string) string {
	if len(l.Match) == 0 || t.lacksIndex {
		return ""
	}
	keys := pg.Join(l.Match, ", ", func(m table.Match) string { return castKey(pg.Expression(m.SQL, visible), t.types[m.Column]) })
	// A NULL matches nothing, and must not be compared with all the rows that have one.
	return fmt.Sprintf("CASE WHEN num_nulls(%s) = 0 THEN %s END", keys, HashSQL(keys))
}

// valueQuery returns a lateral query with at most one row, whose column is the lookup's value.
//
// The input's columns go by names that no column of a stream can have, so that the match's expressions see only the row that asks.
// The latest row is sought by (hash, _height, _index) together, with no equality on the hash. Otherwise the planner would walk the
// primary key when there are few keys. Anyone can make hashes collide, so the keys are compared too, in a form that no index serves.
func (t LookupTable) valueQuery(l *table.Lookup, visible []string, hash string) string {
	columns := []string{pg.Quote(l.Column) + ` AS "their value"`}
	var order, comparisons []string
	for _, name := range t.def.PrimaryKey() {
		order = append(order, pg.Quote("their "+name))
		columns = append(columns, pg.Quote(name)+" AS "+pg.Quote("their "+name))
	}
	for i, match := range l.Match {
		theirs := fmt.Sprintf(`"their key %d"`, i)
		columns = append(columns, pg.Quote(match.Column)+" AS "+theirs)
		comparisons = append(comparisons, theirs+" = "+pg.Expression(match.SQL, visible))
	}
	atOrBefore := fmt.Sprintf(`("their _height", "their _index") <= (_height, %s::bigint)`, l.Through)
	inBlock := `"their _height" = _height`
	if hash != "" {
		columns = append(columns, HashSQL(pg.QuoteAll(l.Keys()))+` AS "their hash"`)
		order = append([]string{`"their hash"`}, order...)
		atOrBefore = fmt.Sprintf(`"their hash" >= %s AND ("their hash", "their _height", "their _index") <= (%[1]s, _height, %s::bigint)`, hash, l.Through)
		inBlock = fmt.Sprintf(`"their hash" = %s AND %s`, hash, inBlock)
	}
	if len(l.Match) > 0 {
		matches := " AND (" + strings.Join(comparisons, " AND ") + ") IS TRUE"
		atOrBefore += matches
		inBlock += matches
	}
	rows := fmt.Sprintf(`SELECT "their value" FROM (SELECT %s FROM %s AS _input) AS _theirs`, strings.Join(columns, ", "), t.relation)
	return fmt.Sprintf("(%s WHERE %s ORDER BY %s DESC LIMIT 1) UNION ALL (%[1]s WHERE %[4]s ORDER BY %s LIMIT 1) LIMIT 1",
		rows, atOrBefore, strings.Join(order, " DESC, "), inBlock, strings.Join(order, ", "))
}

var greatestIntegers = map[string]int64{"smallint": math.MaxInt16, "integer": math.MaxInt32, "bigint": math.MaxInt64}

// castKey gives a value the type of the column that it is compared with, since equal values of two types have different hashes.
// A number that the type cannot hold equals no row's, and so is no error.
func castKey(value, sqlType string) string {
	greatest, isInteger := greatestIntegers[sqlType]
	switch {
	case isInteger:
		return fmt.Sprintf("CASE WHEN %s BETWEEN %d AND %d THEN %[1]s::%[4]s END", value, -greatest-1, greatest, sqlType)
	case strings.HasPrefix(sqlType, "numeric(") && strings.HasSuffix(sqlType, ")"):
		return value + "::numeric"
	}
	return value + "::" + sqlType
}
