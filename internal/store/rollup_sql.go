package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/table"
)

// Beside its own columns, a rollup's table has:
//
//	_rows      how many rows are in the group, which goes when none is left
//	_since     a height at or below the group's first row, which bounds a recomputation
//	_at_NAME   the position of the row that gave a `first` or `last`

// A slot is a column of a rollup's table, with the SQL that maintains it.
type slot struct {
	name, sqlType string
	// aggregate computes it from rows, and merge from _kept and excluded.
	aggregate, merge string
}

func (r rollup) keys() []string {
	return each(r.columns("by"), func(c rollupColumn) string { return c.Name })
}

func (r rollup) recomputes() bool { return len(r.columns("min", "max", "first", "last")) > 0 }

// extremes are the aggregate and the two-argument function that keep one end of an order, and how that end compares.
var extremes = map[string]struct{ aggregate, merge, beyond, order string }{
	"min":   {"min", "least", "<", "ASC"},
	"first": {"min", "least", "<", "ASC"},
	"max":   {"max", "greatest", ">", "DESC"},
	"last":  {"max", "greatest", ">", "DESC"},
}

func positionOf(c rollupColumn) string { return quote("_at_" + c.Name) }

func (s *Store) slots(r rollup) []slot {
	var visible, hidden []slot
	total := func(name, sqlType, aggregate string) slot {
		return slot{name, sqlType + " NOT NULL", aggregate, fmt.Sprintf("_kept.%s + excluded.%[1]s", name)}
	}
	extreme := func(name, sqlType, function, over string) slot {
		return slot{name, sqlType, extremes[function].aggregate + over, fmt.Sprintf("%s(_kept.%s, excluded.%[2]s)", extremes[function].merge, name)}
	}
	for _, c := range r.Columns {
		name, at, end := quote(c.Name), positionOf(c), extremes[c.Func]
		switch c.Func {
		case "by":
			visible = append(visible, slot{name: name, sqlType: c.Type, aggregate: name})
		case "sum":
			visible = append(visible, total(name, c.Type, "coalesce(sum("+name+"), 0)"))
		case "count":
			visible = append(visible, total(name, c.Type, "count("+name+")"))
		case "min", "max":
			visible = append(visible, extreme(name, c.Type, c.Func, "("+name+")"))
		default:
			visible = append(visible, slot{name, c.Type,
				fmt.Sprintf("%s(%s ORDER BY _at %s)", quote(s.book, "first"), name, end.order),
				fmt.Sprintf("CASE WHEN _kept.%s IS NULL OR excluded.%[1]s %s _kept.%[1]s THEN excluded.%[3]s ELSE _kept.%[3]s END", at, end.beyond, name)})
			hidden = append(hidden, extreme(at, "bigint[]", c.Func, "(_at) FILTER (WHERE "+name+" IS NOT NULL)"))
		}
	}
	if r.recomputes() {
		hidden = append(hidden, extreme("_since", "bigint", "min", "(_since)"))
	}
	return append(append(visible, total("_rows", "bigint", "count(*)")), hidden...)
}

// createRollup returns the DDL of a rollup's table. Its pages keep room, so that updates need not touch the indexes.
func (s *Store) createRollup(r rollup, name, key string) []string {
	columns := join(s.slots(r), ",\n    ", func(s slot) string { return s.name + " " + s.sqlType })
	if key != "" {
		key = quote(key) + " "
	}
	return []string{
		fmt.Sprintf("CREATE TABLE %s (\n    %s\n) WITH (fillfactor = 50)", name, columns),
		fmt.Sprintf("CREATE UNIQUE INDEX %sON %s (%s) NULLS NOT DISTINCT", key, name, r.conflictTarget()),
	}
}

func (r rollup) conflictTarget() string { return cmp.Or(quoteAll(r.keys()), "(true)") }

// rowsOf returns the FROM and WHERE of an input's rows that meet a condition.
func (s *Store) rowsOf(in rollupInput, condition string) string {
	if in.Where != "" {
		condition += " AND " + in.Where
	}
	return " FROM " + cmp.Or(in.from, s.public(in.Table)) + " AS " + quote(in.Table) + " WHERE " + condition
}

func (in rollupInput) value(c rollupColumn) string {
	return cmp.Or(in.Values[c.Name], "NULL") + "::" + c.Type
}

// position is an array that sorts rows by chain position; across chains, by time and then stream name.
func (r rollup) position(in rollupInput) string {
	item, stream := "0", slices.Index(r.streams(), in.Stream)
	if in.Each {
		item = "_item"
	}
	// Two inputs can give the same row to one group. The later input counts as the later value.
	input := slices.IndexFunc(r.Inputs, func(other rollupInput) bool { return table.Digest(other) == table.Digest(in) })
	if r.ByTime {
		return fmt.Sprintf("ARRAY[coalesce(extract(epoch FROM _time) * 1e6, -9e18), %d, _height, _index, %s, %d]::bigint[]", stream, item, input)
	}
	return fmt.Sprintf("ARRAY[_height, _index, %s, %d, %d]::bigint[]", item, stream, input)
}

// groups aggregates the rows of some inputs that meet a condition.
func (s *Store) groups(r rollup, inputs []rollupInput, condition string) string {
	rows := join(inputs, " UNION ALL ", func(in rollupInput) string {
		values := join(r.Columns, ", ", func(c rollupColumn) string { return in.value(c) + " AS " + quote(c.Name) })
		return "SELECT " + values + ", _height AS _since, " + r.position(in) + " AS _at" + s.rowsOf(in, condition)
	})
	aggregates := join(s.slots(r), ", ", func(s slot) string { return s.aggregate + " AS " + s.name })
	return "SELECT " + aggregates + " FROM (" + rows + ") AS _rows GROUP BY " + cmp.Or(quoteAll(r.keys()), "()")
}

// addSQL merges rows into a rollup's table.
func (s *Store) addSQL(r rollup, into string, inputs []rollupInput, condition string) string {
	slots := s.slots(r)
	merged := slices.DeleteFunc(slices.Clone(slots), func(s slot) bool { return s.merge == "" })
	return fmt.Sprintf("INSERT INTO %s AS _kept (%s) %s ON CONFLICT (%s) DO UPDATE SET %s",
		into, join(slots, ", ", func(s slot) string { return s.name }), s.groups(r, inputs, condition),
		r.conflictTarget(), join(merged, ", ", func(s slot) string { return s.name + " = " + s.merge }))
}

// subtractSQL takes a stream's rows out of a rollup, before they are deleted. Groups with a NULL
// in their key get a statement of their own, since only plain equality reads an index in order.
func (s *Store) subtractSQL(r rollup, stream, condition string) []string {
	gone := s.groups(r, r.inputsFrom(stream), condition)
	plain := subtraction{s, r, stream, condition, "%s = %s"}
	if len(r.keys()) == 0 {
		return []string{plain.merge(gone)}
	}
	nullable := subtraction{s, r, stream, condition, "(%s = %s OR %[1]s IS NULL AND %[2]s IS NULL)"}
	// OFFSET keeps the test of the keys from running before an input's filter, which may guard them.
	return []string{plain.merge(gone), nullable.merge("SELECT * FROM (" + gone + " OFFSET 0) AS _groups WHERE num_nulls(" + quoteAll(r.keys()) + ") > 0")}
}

type subtraction struct {
	store *Store
	rollup
	stream, condition string
	// equal is the format that compares two keys.
	equal string
}

func (s subtraction) merge(gone string) string {
	sets := []string{"_rows = _kept._rows - _gone._rows"}
	set := func(name, when, recomputed, otherwise string) {
		sets = append(sets, fmt.Sprintf("%s = CASE WHEN %s THEN (%s) ELSE %s END", name, when, recomputed, otherwise))
	}
	for _, c := range s.Columns {
		name, at, end := quote(c.Name), positionOf(c), extremes[c.Func]
		difference := fmt.Sprintf("_kept.%s - _gone.%[1]s", name)
		switch c.Func {
		case "count":
			sets = append(sets, name+" = "+difference)
		case "sum":
			set(name, "_gone."+name+" IN ('NaN', 'Infinity', '-Infinity')", "SELECT coalesce(sum(v), 0)"+s.remaining(c), difference)
		case "min", "max":
			set(name, fmt.Sprintf("_gone.%s = _kept.%[1]s", name), "SELECT "+c.Func+"(v)"+s.remaining(c), "_kept."+name)
		case "first", "last":
			lost, rest := fmt.Sprintf("_gone.%s = _kept.%[1]s", at), s.remaining(c)+" ORDER BY _at "+end.order+" LIMIT 1"
			set(name, lost, "SELECT v"+rest, "_kept."+name)
			set(at, lost, "SELECT _at"+rest, "_kept."+at)
		}
	}
	// A rollup without keys keeps its one row, as an aggregate without GROUP BY does.
	return fmt.Sprintf(`MERGE INTO %s AS _kept USING (%s) AS _gone ON %s
		WHEN MATCHED AND %t AND _kept._rows = _gone._rows THEN DELETE WHEN MATCHED THEN UPDATE SET %s`,
		s.store.public(s.name), gone, s.sameGroup(func(c rollupColumn) string { return "_kept." + quote(c.Name) }),
		len(s.keys()) > 0, strings.Join(sets, ", "))
}

func (s subtraction) sameGroup(key func(rollupColumn) string) string {
	return cmp.Or(join(s.columns("by"), " AND ", func(c rollupColumn) string { return fmt.Sprintf(s.equal, key(c), "_gone."+quote(c.Name)) }), "true")
}

// remaining returns the FROM of a column's values in the rows of the group that stay.
func (s subtraction) remaining(c rollupColumn) string {
	inputs := slices.DeleteFunc(slices.Clone(s.Inputs), func(in rollupInput) bool { return in.Values[c.Name] == "" })
	return " FROM (" + join(inputs, " UNION ALL ", func(in rollupInput) string {
		// The input's filter may be what keeps its expressions from failing, so it guards them.
		guarded := func(c rollupColumn) string {
			if in.Where == "" || strings.HasPrefix(in.Values[c.Name], `"`) {
				return in.value(c)
			}
			return "CASE WHEN " + in.Where + " THEN " + in.value(c) + " END"
		}
		condition := s.sameGroup(guarded) + " AND " + guarded(c) + " IS NOT NULL"
		if s.recomputes() {
			condition += " AND _height >= _kept._since"
		}
		if in.Stream == s.stream {
			condition += " AND " + s.condition + " IS NOT TRUE"
		}
		query := "SELECT " + in.value(c) + " AS v, " + s.position(in) + " AS _at" + s.store.rowsOf(in, condition)
		if (c.Func == "first" || c.Func == "last") && !s.ByTime {
			query += fmt.Sprintf(" ORDER BY _height %s, _index %[1]s, 2 %[1]s LIMIT 1", extremes[c.Func].order)
		}
		return "(" + query + ")"
	}) + ") AS _remaining"
}
