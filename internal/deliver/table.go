package deliver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A servingTable is what a reader has to know of the table that it follows.
// It holds events, whose changes are ranges of positions, or else it is keyed, and its changes are lists of keys.
type servingTable struct {
	// name is qualified, and columns is SQL for the columns that are sent.
	name, columns string
	keyed         bool
	// key is that of a keyed table. It is empty for a table of one row. Any of its columns may be NULL.
	key []keyColumn
	// items says that a position or key can have several rows, which `_item` tells apart.
	items bool
	// derived says that rows have no `_height`, and that the write log spells a key as a JSON array.
	derived bool
	// definition is set for a stream's table.
	definition table.Definition
}

type keyColumn struct{ name, sqlType string }

// sent returns SQL that selects a value as this column. Numbers that are one key, such as 1.0 and 1.00, or 0 and -0,
// get one spelling, since receivers tell keys apart by their text.
func (c keyColumn) sent(value string) string {
	switch c.sqlType {
	case "numeric":
		value = "trim_scale(" + value + ")"
	case "double precision":
		value += " + 0"
	}
	return value + " AS " + pg.Quote(c.name)
}

func streamTable(db *pg.DB, def table.Definition) *servingTable {
	t := &servingTable{name: db.Public(def.Table), columns: "*", keyed: def.IsState(), items: def.Each != "", definition: def}
	if t.keyed {
		t.key = []keyColumn{{def.Key, store.KeyType(def)}}
	}
	return t
}

func rollupTable(db *pg.DB, name string, def rollup.Definition) *servingTable {
	t := &servingTable{name: db.Public(name), keyed: true, derived: true}
	var columns []string
	for _, c := range def.Columns {
		column := pg.Quote(c.Name)
		if c.Func == "by" {
			key := keyColumn{c.Name, c.Type}
			t.key = append(t.key, key)
			column = key.sent(column)
		}
		columns = append(columns, column)
	}
	t.columns = strings.Join(columns, ", ")
	return t
}

func projectionTable(db *pg.DB, def projection.Table) *servingTable {
	t := &servingTable{name: db.Public(def.Name), keyed: true, derived: true}
	t.key = pg.Array(def.KeyColumns(), func(c projection.Column) keyColumn { return keyColumn{c.Name, c.Type} })
	t.columns = pg.Join(def.Columns, ", ", func(c projection.Column) string {
		if slices.Contains(def.Key, c.Name) {
			return keyColumn{c.Name, c.Type}.sent(pg.Quote(c.Name))
		}
		return pg.Quote(c.Name)
	})
	return t
}

// item returns SQL for what tells apart the rows of one position or key.
func (t *servingTable) item() string {
	if t.items {
		return table.Item
	}
	return "0"
}

// uniqueKey returns the columns of the table's unique index, in order.
func (t *servingTable) uniqueKey() []keyColumn {
	columns := []keyColumn{{table.Height, "bigint"}, {table.Index, "bigint"}}
	if t.keyed {
		columns = append([]keyColumn{}, t.key...)
	}
	if t.items {
		columns = append(columns, keyColumn{table.Item, "integer"})
	}
	return columns
}

// orderBy returns the clause that reads the table along its unique index.
func (t *servingTable) orderBy() string {
	if len(t.uniqueKey()) == 0 {
		return ""
	}
	// The names are qualified, since ORDER BY would take a bare one for a column of the result.
	return "ORDER BY " + pg.Join(t.uniqueKey(), ", ", func(c keyColumn) string { return t.name + "." + pg.Quote(c.name) })
}

// after returns a condition for the events that follow a row.
func (t *servingTable) after(o offset) string {
	if t.items {
		return fmt.Sprintf("(_height, _index, _item) > (%d, %d, %d)", o.Height, o.Index, o.Item)
	}
	return fmt.Sprintf("(_height, _index) > (%d, %d)", o.Height, o.Index)
}

// keyText returns SQL for a row's key as the write log spells it.
func (t *servingTable) keyText() string {
	texts := pg.Join(t.key, ", ", func(c keyColumn) string { return pg.Quote(c.name) + "::text" })
	if t.derived {
		return "to_json(ARRAY[" + texts + "]::text[])::text"
	}
	return texts
}

// parseKey returns the text of each column of a key as the write log spells it, with nil for NULL.
func (t *servingTable) parseKey(text string) ([]*string, error) {
	if !t.derived {
		return []*string{&text}, nil
	}
	var values []*string
	if json.Unmarshal([]byte(text), &values) != nil || len(values) != len(t.key) {
		return nil, fmt.Errorf("%.100q is no key of %s", text, t.name)
	}
	return values, nil
}

// A filter says which rows a receiver wants.
type filter struct {
	// where is the user's SQL, or empty.
	where string
	// from is the lowest height.
	from int64
}

// sql returns the filter as a condition. With from at 0 it suits a table without heights.
func (f filter) sql() string {
	condition := "(\n" + cmp.Or(f.where, "true") + "\n)" // the line break ends a comment
	if f.from == 0 {
		return condition
	}
	return fmt.Sprintf("(_height >= %d AND %s)", f.from, condition)
}
