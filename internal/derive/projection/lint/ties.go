package lint

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/derive/projection"
)

// These takers of a query's rows depend on their order. A loop without ORDER BY is taken not to.
const (
	byLimit = "LIMIT"
	byInto  = "SELECT INTO"
	byLoop  = "FOR loop"
)

// warnOfTies warns where a rule may have to choose among rows of equal order. PostgreSQL then goes by where the rows are stored.
func (c *checker) warnOfTies(steps []step) {
	for _, s := range steps {
		if s.kind == planning {
			c.warnOfTiesIn(s.source, s.taker)
		}
	}
}

func (c *checker) warnOfTiesIn(sql tokens, taker string) {
	for i := 0; i < len(sql); i = sql.after(i) {
		if sql.is(i, "(", "[") && !sql.is(i-1, "exists") {
			c.warnOfTiesIn(sql.inside(i), "")
		}
	}
	line := sql.at(0).Line
	limit := sql.find("limit", "fetch")
	if limit < len(sql) && !sql.is(limit+1, "all") && sql.find("ties") == len(sql) {
		taker = byLimit
		line = sql[limit].Line
	}
	if taker == "" {
		return
	}
	missing := readSelect(sql[:limit]).unordered(c.tables)
	if len(missing) > 0 {
		c.warnf(line, "rows can tie in the order of this %s, and a replay may then pick others; add %s to its ORDER BY", taker, strings.Join(missing, ", "))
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
	s.where, _ = s.where.cut("for") // FOR UPDATE
	return s
}

// unordered returns the columns that could tell apart the rows that the order leaves tied.
func (s selection) unordered(tables []projection.Table) (missing []string) {
	if len(s.group) == 0 && aggregates(s.list) {
		return nil
	}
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

var aggregateName = regexp.MustCompile(`^(count|sum|min|max|avg|every|bool_and|bool_or|percentile_\w+|\w+_agg)$`)

// aggregates reports whether a select list sums its rows up in one.
func aggregates(list tokens) bool {
	return slices.ContainsFunc(callsIn(list), func(c call) bool { return aggregateName.MatchString(c.name) })
}

// unorderedOf is unordered for one table, which the SELECT knows by some names.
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

// equated returns the columns that a condition, or the ON and USING clauses of joins, set equal to something.
func equated(conditions tokens, aliases []string) (columns []string) {
	if conditions.find("or") < len(conditions) {
		return nil
	}
	for _, condition := range conditions.split("and", "on", "join", "left", "inner", "cross") {
		_, using := condition.cut("using")
		columns = append(columns, using.names()...)
		left, right := condition.cut("=")
		if len(right) == 0 || right.is(0, "any", "some") || left.is(len(left)-1, "<", ">", "!") {
			continue
		}
		for _, side := range slices.Concat(fieldsOf(left), fieldsOf(right)) {
			columns = append(columns, columnOf(side, aliases)...)
		}
	}
	return columns
}

// fieldsOf returns the fields of a row such as (a, b), or else the expression itself.
func fieldsOf(expression tokens) []tokens {
	if expression.is(0, "(") && expression.after(0) == len(expression) && !expression.is(1, "select") {
		return expression.inside(0).split(",")
	}
	return []tokens{expression}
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
