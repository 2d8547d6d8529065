package lint

import (
	"slices"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/derive/projection"
)

// warnOfTies warns of each LIMIT that may have to choose among rows of equal order. PostgreSQL then goes by where the rows are stored.
func (c *checker) warnOfTies(steps []step) {
	for _, s := range steps {
		if s.kind == planning {
			c.warnOfTiesIn(s.source)
		}
	}
}

func (c *checker) warnOfTiesIn(sql tokens) {
	for i := 0; i < len(sql); i = sql.after(i) {
		if sql.is(i, "(", "[") && !sql.is(i-1, "exists") {
			c.warnOfTiesIn(sql.inside(i))
		}
	}
	limit := sql.find("limit", "fetch")
	if limit == len(sql) || sql.is(limit+1, "all") || sql.find("ties") < len(sql) {
		return
	}
	missing := readSelect(sql[:limit]).unordered(c.tables)
	if len(missing) > 0 {
		c.warnf(sql[limit].Line, "rows can tie in the order of this LIMIT, and a replay may then pick others; add %s to its ORDER BY", strings.Join(missing, ", "))
	}
}

// A selection is the clauses of a SELECT.
type selection struct{ list, from, where, group, order tokens }

func readSelect(sql tokens) (s selection) {
	if keyword := sql.find("select"); keyword < len(sql) {
		sql = sql[keyword+1:]
	}
	sql, s.order = sql.cut("order")
	sql, _ = sql.cut("having")
	sql, s.group = sql.cut("group")
	sql, s.where = sql.cut("where")
	s.list, s.from = sql.cut("from")
	s.order, _ = s.order.from(1).cut("offset", "for") // after BY
	s.group = s.group.from(1)
	return s
}

// unordered returns the columns that could tell apart the rows that the order leaves tied.
func (s selection) unordered(tables []projection.Table) (missing []string) {
	for i, token := range s.from {
		at := slices.IndexFunc(tables, func(t projection.Table) bool { return t.Name == token.Value })
		isSource := i == 0 || s.from.is(i-1, "from", "join", ",")
		if at < 0 || !token.IsName() || !isSource || s.from.is(i+1, ".") {
			continue
		}
		alias := s.from.at(i + 1)
		if alias.Is("as") {
			alias = s.from.at(i + 2)
		}
		missing = append(missing, s.unorderedOf(tables[at], []string{token.Value, alias.Value})...)
	}
	return missing
}

// unorderedOf does so for one table, which the SELECT knows by some names.
func (s selection) unorderedOf(t projection.Table, aliases []string) []string {
	settled := slices.Concat(s.columnsOf(s.order, aliases), equated(s.where, aliases), equated(s.from, aliases))
	isSettled := func(column string) bool { return slices.Contains(settled, column) }
	unsettled := slices.DeleteFunc(t.Names(), isSettled)
	shows := func(name string) bool { return slices.Contains(unsettled, name) || slices.Contains(aliases, name) }
	// Tied rows that show nothing but what they share are as good as each other.
	if !s.showsAll() && !slices.ContainsFunc(unqualified(s.list), shows) {
		return nil
	}
	if len(s.group) > 0 {
		return slices.DeleteFunc(s.columnsOf(s.group, aliases), isSettled)
	}
	return slices.DeleteFunc(slices.Clone(t.Key), isSettled)
}

func (s selection) showsAll() bool {
	return slices.ContainsFunc(s.list.split(","), func(item tokens) bool { return item.is(len(item)-1, "*") })
}

// unqualified returns the names that no dot follows.
func unqualified(sql tokens) (names []string) {
	for i, token := range sql {
		if token.IsName() && !sql.is(i+1, ".") {
			names = append(names, token.Value)
		}
	}
	return names
}

// columnsOf returns the plain columns in an ORDER BY or GROUP BY, which may give them by their number in the select list.
func (s selection) columnsOf(clause tokens, aliases []string) (columns []string) {
	list := s.list.split(",")
	for _, item := range clause.split(",") {
		item, _ = item.cut("asc", "desc", "nulls", "collate")
		number, _ := strconv.Atoi(item.String())
		if number >= 1 && number <= len(list) {
			item, _ = list[number-1].cut("as")
		}
		columns = append(columns, columnOf(item, aliases)...)
	}
	return columns
}

// equated returns the columns that a condition, or the ON clauses of joins, set equal to something.
func equated(conditions tokens, aliases []string) (columns []string) {
	if conditions.find("or") < len(conditions) {
		return nil
	}
	for _, condition := range conditions.split("and", "on", "join", "left", "inner", "cross") {
		left, right := condition.cut("=")
		if len(right) > 0 && !right.is(0, "any", "some") && !left.is(len(left)-1, "<", ">", "!") {
			columns = slices.Concat(columns, columnOf(left, aliases), columnOf(right, aliases))
		}
	}
	return columns
}

// columnOf returns the column's name if an expression is just a column of the table with those aliases.
func columnOf(expression tokens, aliases []string) []string {
	if expression.is(1, ".") && slices.Contains(aliases, expression[0].Value) {
		expression = expression[2:]
	}
	if len(expression) != 1 {
		return nil
	}
	return expression.names()
}
