package rollup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// Beside its own columns, a rollup's table has these for its upkeep:
//
//	_rows      how many rows are in the group, which goes when none is left
//	_since     a height at or below the group's first row, which bounds a recomputation
//	_at_NAME   the position of the row that gave a `first` or `last`

// A slot is a column of a rollup's table, with the SQL that maintains it.
type slot struct {
	name, sqlType string
	// aggregate computes the slot from rows, and merge from _kept and excluded.
	aggregate, merge string
}

// extremes are the aggregate and the two-argument function that keep one end of an order, and how that end compares.
var extremes = map[string]struct{ aggregate, merge, beyond, order string }{
	"min":   {"min", "least", "<", "ASC"},
	"first": {"min", "least", "<", "ASC"},
	"max":   {"max", "greatest", ">", "DESC"},
	"last":  {"max", "greatest", ">", "DESC"},
}

func (c column) isPositional() bool { return c.Func == "first" || c.Func == "last" }

// positionOf returns the quoted name of the slot that holds the position of a `first` or `last`.
func (d Definition) positionOf(c column) string {
	cut := func(c column) string { return fmt.Sprintf("%.*s", pg.MaxNameBytes, "_at_"+c.Name) }
	clashes := slices.ContainsFunc(d.Columns, func(other column) bool {
		return other.isPositional() && other.Name != c.Name && cut(other) == cut(c)
	})
	if clashes {
		return pg.Quote("_at_" + table.Digest(c.Name))
	}
	return pg.Quote(cut(c))
}

func totalSlot(name, sqlType, aggregate string) slot {
	return slot{name, sqlType + " NOT NULL", aggregate, fmt.Sprintf("_kept.%s + excluded.%[1]s", name)}
}

func extremeSlot(name, sqlType, function, over string) slot {
	end := extremes[function]
	return slot{name, sqlType, end.aggregate + over, fmt.Sprintf("%s(_kept.%s, excluded.%[2]s)", end.merge, name)}
}

func (d Definition) slots(db *pg.DB) []slot {
	var visible, upkeep []slot
	for _, c := range d.Columns {
		name := pg.Quote(c.Name)
		switch c.Func {
		case "by":
			visible = append(visible, slot{name: name, sqlType: c.Type, aggregate: name})
		case "sum":
			visible = append(visible, totalSlot(name, c.Type, "coalesce(sum("+name+"), 0)"))
		case "count":
			visible = append(visible, totalSlot(name, c.Type, "count("+name+")"))
		case "min", "max":
			visible = append(visible, extremeSlot(name, c.Type, c.Func, "("+name+")"))
		default:
			at, end := d.positionOf(c), extremes[c.Func]
			visible = append(visible, slot{name, c.Type,
				fmt.Sprintf("%s(%s ORDER BY _at %s)", pg.Quote(db.Book, "first"), name, end.order),
				fmt.Sprintf("CASE WHEN _kept.%s IS NULL OR excluded.%[1]s %s _kept.%[1]s THEN excluded.%[3]s ELSE _kept.%[3]s END", at, end.beyond, name)})
			upkeep = append(upkeep, extremeSlot(at, "bigint[]", c.Func, "(_at) FILTER (WHERE "+name+" IS NOT NULL)"))
		}
	}
	if len(d.extremeColumns()) > 0 {
		upkeep = append(upkeep, extremeSlot("_since", "bigint", "min", "(_since)"))
	}
	return slices.Concat(visible, []slot{totalSlot("_rows", "bigint", "count(*)")}, upkeep)
}

// TableColumns returns the names of all columns of a rollup's table, and of those that may be NULL.
func (d Definition) TableColumns(db *pg.DB) (all, nullable []string) {
	for _, s := range d.slots(db) {
		name := strings.TrimSuffix(strings.TrimPrefix(s.name, `"`), `"`)
		name = strings.ReplaceAll(name, `""`, `"`)
		all = append(all, name)
		if !strings.HasSuffix(s.sqlType, " NOT NULL") {
			nullable = append(nullable, name)
		}
	}
	return all, nullable
}

// DDL returns the statements that make a rollup's table, whose unique index is named key unless that is empty.
// The table's pages keep room, so that updates need not touch the indexes.
func (d Definition) DDL(db *pg.DB, name, key string) []string {
	columns := pg.Join(d.slots(db), ",\n    ", func(s slot) string { return s.name + " " + s.sqlType })
	if key != "" {
		key = pg.Quote(key) + " "
	}
	return []string{
		fmt.Sprintf("CREATE TABLE %s (\n    %s\n) WITH (fillfactor = 50)", name, columns),
		fmt.Sprintf("CREATE UNIQUE INDEX %sON %s (%s) NULLS NOT DISTINCT", key, name, d.conflictTarget()),
	}
}

func (d Definition) conflictTarget() string { return cmp.Or(pg.QuoteAll(d.Keys()), "(true)") }
