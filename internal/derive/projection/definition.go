// Package projection keeps tables by rules: PL/pgSQL statements that run for each row of some streams, in chain order.
//
// A build of a projection is a set of tables and a height, through which it has applied every row. The rules run inside
// PostgreSQL (program, bind) in short transactions of whole blocks (step). Old values are kept in a journal, from which
// the newest heights can be undone (journal). For any older change, another build is filled and takes over (lifecycle).
package projection

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A Definition is all that decides a projection's rows, given those of its streams.
// It is stored with a build, so that the tables in use can go on once the config has other rules.
type Definition struct {
	// Tables are sorted by name.
	Tables []Table `json:"tables"`
	Rules  []Rule  `json:"rules"`
}

// A Table is one of a projection's tables. Its indexes count, since an index rejects an event whose value is too long for it.
type Table struct {
	Name    string     `json:"name"`
	Key     []string   `json:"key"`
	Columns []Column   `json:"columns"`
	Indexes [][]string `json:"indexes,omitzero"`
}

// A Column is a column of a Table. Its Type is PostgreSQL's name.
type Column struct {
	Name     string  `json:"name"`
	Type     string  `json:"type"`
	Required bool    `json:"required,omitzero"`
	Default  *string `json:"default,omitzero"`
}

// A Rule is the statements for the rows of one stream.
type Rule struct {
	Stream string `json:"stream"`
	Body   string `json:"body"`
	// Place is SQL for a row's place in its block.
	Place string `json:"place"`
	// Uses are the stream's columns that the statements read. Other columns may come and go without a replay.
	Uses []string `json:"uses"`
}

// Define binds a projection to the serving tables of its streams. orders tells, by stream, how each numbers its rows.
func Define(wanted config.Projection, inputs []store.Input, orders map[string]source.Order) Definition {
	d := Definition{Tables: pg.Array(wanted.Tables, DefineTable)}
	slices.SortFunc(d.Tables, func(a, b Table) int { return cmp.Compare(a.Name, b.Name) })
	for _, r := range wanted.Rules {
		rule := Rule{Stream: r.Name, Body: r.Body.SQL, Place: table.PlaceSQL(orders[r.Name])}
		rule.Uses = rule.columnsUsed(inputNamed(inputs, r.Name).Serving.Definition)
		d.Rules = append(d.Rules, rule)
	}
	return d
}

// DefineTable returns a table as the config has it.
func DefineTable(wanted config.ProjectionTable) Table {
	t := Table{Name: wanted.Name, Key: wanted.Key}
	for _, c := range wanted.Columns {
		required := c.Required || slices.Contains(t.Key, c.Name)
		t.Columns = append(t.Columns, Column{Name: c.Name, Type: store.SQLType(c.Type), Required: required, Default: c.Default})
	}
	indexes := slices.SortedFunc(slices.Values(wanted.Indexes), slices.Compare)
	t.Indexes = slices.CompactFunc(indexes, slices.Equal)
	return t
}

// inputNamed returns the zero Input if there is none of the name.
func inputNamed(inputs []store.Input, stream string) store.Input {
	for _, in := range inputs {
		if in.Config.Name == stream {
			return in
		}
	}
	return store.Input{}
}

// columnsUsed returns all of a stream's columns if the rule takes `event` as a whole.
func (r Rule) columnsUsed(stream table.Definition) []string {
	tokens := sqltext.Tokens(r.Body)
	var named []string
	for i, token := range tokens {
		if !token.IsName() || token.Value != "event" {
			continue
		}
		if !tokenAt(tokens, i+1).Is(".") || !tokenAt(tokens, i+2).IsName() {
			return stream.Names()
		}
		named = append(named, tokens[i+2].Value)
	}
	used := slices.DeleteFunc(stream.Names(), func(name string) bool { return !slices.Contains(named, name) })
	slices.Sort(used)
	return used
}

// Digest leaves out comments and white space, which change no row.
func (d Definition) Digest() string {
	rules := slices.Clone(d.Rules)
	for i, r := range rules {
		rules[i].Body = spelling(r.Body)
	}
	return table.Digest(Definition{Tables: d.Tables, Rules: rules})
}

// spelling returns SQL with one space for each gap between its tokens. A gap itself counts, as in `a < -b` and `a <- b`.
func spelling(sql string) string {
	var b strings.Builder
	end := 0
	for i, token := range sqltext.Tokens(sql) {
		if i > 0 && token.Offset > end {
			b.WriteByte(' ')
		}
		b.WriteString(token.Text)
		end = token.Offset + len(token.Text)
	}
	return b.String()
}

// Streams returns the names of the streams that the rules read.
func (d Definition) Streams() []string {
	return pg.Array(d.Rules, func(r Rule) string { return r.Stream })
}

// CanRead reports whether each of the rules' streams is among some inputs, and has a serving table.
func (d Definition) CanRead(inputs []store.Input) bool {
	return !slices.ContainsFunc(d.Rules, func(r Rule) bool { return !inputNamed(inputs, r.Stream).Serves() })
}

// Suits reports whether the serving tables of some streams have the columns for which the rules were defined.
func (d Definition) Suits(inputs []store.Input) bool {
	return !slices.ContainsFunc(d.Rules, func(r Rule) bool {
		stream := inputNamed(inputs, r.Stream).Serving.Definition
		return stream.IsState() || !slices.Equal(r.Uses, r.columnsUsed(stream))
	})
}

// DDL returns the statements that make the table under a qualified name. With the id 0, PostgreSQL names the indexes.
func (t Table) DDL(name string, id int64) []string {
	key := "PRIMARY KEY (" + pg.QuoteAll(t.Key) + ")"
	if id != 0 {
		key = "CONSTRAINT " + pg.Quote(store.KeyIndex(id)) + " " + key
	}
	// With room in its page, an update of a row writes to no index.
	statements := []string{fmt.Sprintf("CREATE TABLE %s (\n    %s,\n    %s\n) WITH (fillfactor = 70)", name, pg.Join(t.Columns, ",\n    ", Column.ddl), key)}
	for _, columns := range t.Indexes {
		index := "INDEX"
		if id != 0 {
			index += " " + pg.Quote(store.IndexName(id, columns))
		}
		statements = append(statements, fmt.Sprintf("CREATE %s ON %s (%s)", index, name, pg.QuoteAll(columns)))
	}
	return statements
}

// ddl gives text the collation of addresses, since a comparison across two collations can use no index.
func (c Column) ddl() string {
	sql := pg.Quote(c.Name) + " " + c.Type
	if c.Type == "text" {
		sql += ` COLLATE "C"`
	}
	if c.Required {
		sql += " NOT NULL"
	}
	if c.Default != nil {
		sql += " DEFAULT " + pg.Literal(*c.Default)
	}
	return sql
}

// Names returns the names of the table's columns.
func (t Table) Names() []string { return pg.Array(t.Columns, func(c Column) string { return c.Name }) }

// KeyColumns returns the columns of the key, in its order.
func (t Table) KeyColumns() []Column {
	return pg.Array(t.Key, func(name string) Column { return t.Columns[slices.Index(t.Names(), name)] })
}

// hasKeyOf reports whether two tables identify their rows alike.
func (t Table) hasKeyOf(other Table) bool {
	return slices.EqualFunc(t.KeyColumns(), other.KeyColumns(), func(a, b Column) bool { return a.Name == b.Name && a.Type == b.Type })
}

// texts returns SQL for an array of the texts of some columns. row is empty, or a row's name and a dot.
func texts(row string, columns []string) string {
	return "ARRAY[" + pg.Join(columns, ", ", func(name string) string { return row + pg.Quote(name) + "::text" }) + "]"
}
