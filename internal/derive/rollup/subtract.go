package rollup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/pg"
)

// subtractSQL takes a stream's rows out of a rollup, before they are deleted. Groups with a NULL
// in their key get statements of their own, since only plain equality reads an index in order.
func (b *Build) subtractSQL(stream, condition string, byIndex bool) []string {
	gone := b.groupsFrom(stream, condition)
	plain := subtraction{Build: b, stream: stream, condition: condition, gone: gone, byIndex: byIndex}
	if len(b.Keys()) == 0 {
		return plain.statements()
	}
	nullable := plain
	nullable.withNulls = true
	// OFFSET keeps the test of the keys from running before an input's filter, which may guard them.
	nullable.gone = "SELECT * FROM (" + gone + " OFFSET 0) AS _groups WHERE num_nulls(" + pg.QuoteAll(b.Keys()) + ") > 0"
	return append(plain.statements(), nullable.statements()...)
}

// A subtraction takes the groups of the query gone, which come from a stream's rows that meet a condition, out of a rollup.
type subtraction struct {
	*Build
	stream, condition, gone string
	// byIndex says that one group's rows can be read without reading those of others.
	byIndex, withNulls bool
}

func (s subtraction) statements() []string {
	if s.byIndex {
		return []string{s.merge(s.lookUpExtremes())}
	}
	return []string{s.rescanExtremes(), s.merge(nil)}
}

// merge subtracts the counts and sums, makes some more assignments, and deletes the groups that have no rows left.
func (s subtraction) merge(assignments []string) string {
	assignments = append(assignments, "_rows = _kept._rows - _gone._rows")
	for _, c := range s.columns("count", "sum") {
		name := pg.Quote(c.Name)
		value := fmt.Sprintf("_kept.%s - _gone.%[1]s", name)
		if c.Func == "sum" {
			value = fmt.Sprintf("CASE WHEN _gone.%s IN ('NaN', 'Infinity', '-Infinity') THEN (SELECT coalesce(sum(v), 0)%s) ELSE %s END", name, s.remaining(c), value)
		}
		assignments = append(assignments, name+" = "+value)
	}
	// A rollup without keys keeps its one row, as an aggregate without GROUP BY does.
	return fmt.Sprintf(`MERGE INTO %s AS _kept USING (%s) AS _gone ON %s
		WHEN MATCHED AND %t AND _kept._rows = _gone._rows THEN DELETE WHEN MATCHED THEN UPDATE SET %s`,
		s.Table(), s.gone, s.sameGroup(keyOf("_kept"), "_gone"), len(s.Keys()) > 0, strings.Join(assignments, ", "))
}

// loses returns the condition under which a group loses the row that gave a column its value.
func (s subtraction) loses(c column) string {
	slot := pg.Quote(c.Name)
	if c.isPositional() {
		slot = s.positionOf(c)
	}
	return fmt.Sprintf("_gone.%s = _kept.%[1]s", slot)
}

// lookUpExtremes returns the assignments that find the new extreme of each group that loses one, by a query of its own.
func (s subtraction) lookUpExtremes() (assignments []string) {
	for _, c := range s.extremeColumns() {
		assign := func(slot, query string) {
			assignments = append(assignments, fmt.Sprintf("%s = CASE WHEN %s THEN (%s) ELSE _kept.%[1]s END", slot, s.loses(c), query))
		}
		if !c.isPositional() {
			assign(pg.Quote(c.Name), "SELECT "+c.Func+"(v)"+s.remaining(c))
			continue
		}
		nearest := s.remaining(c) + " ORDER BY _at " + extremes[c.Func].order + " LIMIT 1"
		assign(pg.Quote(c.Name), "SELECT v"+nearest)
		assign(s.positionOf(c), "SELECT _at"+nearest)
	}
	return assignments
}

// rescanExtremes returns a statement that finds the new extremes of all groups that lose one, in one pass over the inputs.
func (s subtraction) rescanExtremes() string {
	var assignments []string
	for _, c := range s.extremeColumns() {
		assignments = append(assignments, fmt.Sprintf("%s = _rest.%[1]s", pg.Quote(c.Name)))
		if c.isPositional() {
			assignments = append(assignments, fmt.Sprintf("%s = _rest.%[1]s", s.positionOf(c)))
		}
	}
	lost := fmt.Sprintf("SELECT _kept.* FROM (%s) AS _gone JOIN %s AS _kept ON %s WHERE _kept._rows > _gone._rows AND (%s)",
		s.gone, s.Table(), s.sameGroup(keyOf("_kept"), "_gone"), pg.Join(s.extremeColumns(), " OR ", s.loses))
	candidates := s.values(s.Inputs, func(in input) string {
		condition := s.stays(in) + " AND _height >= (SELECT min(_since) FROM _lost)"
		if len(in.Hashed) > 0 {
			condition += " AND " + in.hash() + " = ANY (ARRAY(SELECT " + in.hashOf("_lost") + " FROM _lost))"
		}
		return condition
	})
	// IS TRUE makes PostgreSQL test each row against a hash table, whatever it guesses of the sizes.
	keys := pg.QuoteAll(s.Keys())
	isLost := "((" + keys + ") IN (SELECT " + keys + " FROM _lost)) IS TRUE"
	if s.withNulls {
		isLost = "(SELECT true FROM _lost WHERE " + s.sameGroup(keyOf("_candidates"), "_lost") + ")"
	}
	rest := s.groups("SELECT * FROM (" + candidates + " OFFSET 0) AS _candidates WHERE " + isLost)
	return fmt.Sprintf("WITH _lost AS MATERIALIZED (%s), _rest AS MATERIALIZED (%s) UPDATE %s AS _kept SET %s FROM _rest WHERE %s",
		lost, rest, s.Table(), strings.Join(assignments, ", "), s.sameGroup(keyOf("_kept"), "_rest"))
}

func keyOf(alias string) func(column) string {
	return func(c column) string { return alias + "." + pg.Quote(c.Name) }
}

// sameGroup returns the condition that some keys are those of the row under an alias.
func (s subtraction) sameGroup(key func(column) string, alias string) string {
	equal := "%s = %s"
	if s.withNulls {
		equal = "(%s = %s OR %[1]s IS NULL AND %[2]s IS NULL)"
	}
	conditions := pg.Join(s.columns("by"), " AND ", func(c column) string { return fmt.Sprintf(equal, key(c), keyOf(alias)(c)) })
	return cmp.Or(conditions, "true")
}

// stays returns the condition that an input's row is held by the rollup, and is not about to go.
func (s subtraction) stays(in input) string {
	condition := "true"
	progress := s.Progress[in.Stream]
	if !progress.Live {
		condition = fmt.Sprintf("_height <= %d", progress.Height)
	}
	if in.Stream == s.stream {
		condition += " AND " + s.condition + " IS NOT TRUE"
	}
	return condition
}

// remaining returns the FROM of a column's values in the rows of one group that stay.
func (s subtraction) remaining(c column) string {
	inputs := slices.DeleteFunc(slices.Clone(s.Inputs), func(in input) bool { return in.Values[c.Name] == "" })
	return " FROM (" + pg.Join(inputs, " UNION ALL ", func(in input) string { return "(" + s.remainingIn(in, c) + ")" }) + ") AS _remaining"
}

func (s subtraction) remainingIn(in input, c column) string {
	// An expression may fail on a row that does not count, and PostgreSQL tests conditions in any order.
	guarded := func(c column) string {
		isPlainColumn := strings.HasPrefix(in.Values[c.Name], `"`)
		if isPlainColumn {
			return in.value(c)
		}
		return "CASE WHEN " + s.stays(in) + " THEN CASE WHEN " + cmp.Or(s.counts(in), "true") + " THEN " + in.value(c) + " END END"
	}
	condition := s.stays(in) + " AND " + s.sameGroup(guarded, "_gone") + " AND " + guarded(c) + " IS NOT NULL"
	if len(s.extremeColumns()) > 0 {
		condition += " AND _height >= _kept._since"
	}
	order := []string{"_height"}
	if len(in.Hashed) > 0 {
		// Given an equality, PostgreSQL would drop the hash from the order, and might walk the primary key in search of the group.
		condition += fmt.Sprintf(" AND %s BETWEEN %s AND %[2]s", in.hash(), in.hashOf("_gone"))
		order = slices.Insert(order, 0, in.hash())
	}
	query := "SELECT " + in.value(c) + " AS v, " + s.position(in) + " AS _at" + s.rowsOf(in, condition)
	if c.isPositional() && !s.ByTime {
		direction := " " + extremes[c.Func].order
		query += " ORDER BY " + strings.Join(order, direction+", ") + direction + " FETCH FIRST ROW WITH TIES"
	}
	return query
}
