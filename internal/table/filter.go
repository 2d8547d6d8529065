package table

import (
	"slices"

	"github.com/indexerd/indexerd/internal/sqltext"
)

// filterColumns returns the columns that `where` uses, also through other columns.
func (d Definition) filterColumns() []Column {
	var used []Column
	for _, c := range slices.Backward(d.Columns) {
		usesColumn := func(later Column) bool { return sqltext.Mentions(later.SQL, c.Name) }
		if sqltext.Mentions(d.Where, c.Name) || slices.ContainsFunc(used, usesColumn) {
			used = append(used, c)
		}
	}
	return used
}

// FiltersLike reports whether `where` asks the same of each record as an earlier definition's did.
func (d Definition) FiltersLike(earlier Definition) bool {
	// A name that is a column in only one of the two belongs to a table in a subquery.
	changed := func(was Column) bool {
		now, kept := d.Column(was.Name)
		return kept && Digest(now) != Digest(was)
	}
	return d.Where == earlier.Where && d.Each == earlier.Each && d.Key == earlier.Key && !slices.ContainsFunc(earlier.filterColumns(), changed)
}

// FilterMayLookOutside reports whether `where` has a subquery or a call, by which it could read a table.
func (d Definition) FilterMayLookOutside() bool {
	return hasSubqueryOrCall(d.Where) || slices.ContainsFunc(d.filterColumns(), func(c Column) bool { return hasSubqueryOrCall(c.SQL) })
}

func hasSubqueryOrCall(sql string) bool {
	tokens := sqltext.Tokens(sql)
	for i, token := range tokens {
		isOperator := slices.ContainsFunc([]string{"and", "or", "not", "in", "any", "all"}, token.Is)
		isCall := token.IsName() && !isOperator && i+1 < len(tokens) && tokens[i+1].Is("(")
		if isCall || token.Is("select") || token.Is("table") {
			return true
		}
	}
	return false
}
