package graphql

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxAdvice is the most indexes that one message names.
const maxAdvice = 3

// A lookup is what one read of a table asks of its columns, and so which index would serve it.
type lookup struct {
	table *table
	equal []*column
	// ordered and ranged are the first column of the order, and the first that is compared with a bound. Either may be nil.
	ordered, ranged *column
	// since and until are the SQL of the lower and upper bounds on _time.
	since, until []string
}

// newLookup begins a lookup that counts for the statement's advice.
func (c *compiler) newLookup(t *table) *lookup {
	l := &lookup{table: t}
	c.lookups = append(c.lookups, l)
	return l
}

// note records a condition that every row must meet.
func (l *lookup) note(col *column, operator, condition string) {
	switch operator {
	case "_eq", "_in":
		if !slices.Contains(l.equal, col) {
			l.equal = append(l.equal, col)
		}
	case "_gt", "_gte":
		l.ranged = cmp.Or(l.ranged, col)
		if col.name == "_time" {
			l.since = append(l.since, condition)
		}
	case "_lt", "_lte":
		l.ranged = cmp.Or(l.ranged, col)
		if col.name == "_time" {
			l.until = append(l.until, condition)
		}
	}
}

// missingIndex returns the columns of an index that would serve the lookup, or nil if the table needs none or can have none.
func (l *lookup) missingIndex() []*column {
	isView := len(l.table.streams) == 0 || l.table.isUnion
	if isView || len(l.table.key) > 0 && includes(l.equal, l.table.key) {
		return nil
	}
	// After the equalities, an index can give the order or one range.
	for _, next := range []*column{cmp.Or(l.ordered, l.ranged), l.ranged} {
		wanted := slices.Clone(l.equal)
		if next != nil && !slices.Contains(wanted, next) {
			wanted = append(wanted, next)
		}
		if len(wanted) > 0 && !slices.ContainsFunc(l.table.indexes, func(index []*column) bool { return l.serves(index, wanted) }) {
			return wanted
		}
	}
	return nil
}

// serves reports whether an index begins with the wanted columns. Those that are compared for equality may come in any order.
func (l *lookup) serves(index, wanted []*column) bool {
	return len(index) >= len(wanted) && includes(index[:len(l.equal)], l.equal) && includes(index[:len(wanted)], wanted)
}

func includes(all, some []*column) bool {
	return !slices.ContainsFunc(some, func(c *column) bool { return !slices.Contains(all, c) })
}

// advise says which indexes to add to the config for some lookups, or returns "".
func advise(lookups []*lookup) string {
	var steps []string
	for _, l := range lookups {
		var names []string
		for _, col := range l.missingIndex() {
			names = append(names, col.sqlName)
		}
		step := fmt.Sprintf("`indexes: [[%s]]` to %s", strings.Join(names, ", "), l.table.declaredAs)
		if names != nil && len(steps) < maxAdvice && !slices.Contains(steps, step) {
			steps = append(steps, step)
		}
	}
	if steps == nil {
		return ""
	}
	return "in the config, add " + strings.Join(steps, ", and ")
}
