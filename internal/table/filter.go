package table

import (
	"slices"

	"github.com/indexerd/indexerd/internal/sqltext"
)

// FiltersLike reports whether `where` asks the same of each record as an earlier definition's did.
// One that uses a lookup does not, since the lookup's input may have changed.
func (d Definition) FiltersLike(earlier Definition) bool {
	// A name that is a column in only one of the two belongs to a table in a subquery.
	changed := func(was Column) bool {
		now, kept := d.Column(was.Name)
		return kept && Digest(now) != Digest(was) || was.isLookup()
	}
	return d.Where == earlier.Where && d.Each == earlier.Each && d.Key == earlier.Key && !slices.ContainsFunc(earlier.usedBy(earlier.Where), changed)
}

// FilterMayLookOutside reports whether `where` has a subquery or a call, by which it could read a table.
func (d Definition) FilterMayLookOutside() bool {
	return hasSubqueryOrCall(d.Where) || slices.ContainsFunc(d.usedBy(d.Where), func(c Column) bool { return hasSubqueryOrCall(c.SQL) })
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
