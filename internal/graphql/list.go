package graphql

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// overflowMark, which JSON cannot hold, stands in the answer around the complaint of a list that has too many rows.
const overflowMark = "\x01"

const noLimit = -1

// A page is the rows that a list's arguments select.
type page struct {
	scope
	conditions []string
	// after has the parts of the order that follow the cursor, if there is one.
	after         []branch
	limit, offset int
	// most is how many rows a list without a limit may have, or noLimit.
	most int
}

// page reads the arguments of a list or an aggregate. listed says that the answer holds the rows themselves.
func (c *compiler) page(row scope, f *field, conditions []string, listed bool) page {
	if filter := c.argument(f.Arguments, "where"); filter != nil {
		conditions = append(conditions, c.filter(row, filter))
	}
	order := c.order(row, c.items(c.argument(f.Arguments, "order_by")))
	if len(order) > 0 {
		row.lookup.ordered = row.table.column(order[0].name)
	}
	row.order = withKey(row, order)
	if listed {
		conditions = append(conditions, heightsOfTimes(row)...)
	}
	if columns := c.columns(row, f, "distinct_on"); len(columns) > 0 {
		row.table, conditions = distinct(row, columns, conditions), nil
	}
	p := page{scope: row, conditions: conditions, limit: c.amount(f, "limit"), offset: max(0, c.amount(f, "offset")), most: noLimit}
	if cursor := c.argument(f.Arguments, "after"); cursor != nil {
		p.after = c.after(row, cursor.Raw, f.Position)
	}
	if listed {
		c.bound(&p, f)
	}
	return p
}

// distinct returns a table with the first row, by the scope's order, for each value of some columns.
func distinct(row scope, columns []*column, conditions []string) *table {
	var groups, within []term
	for _, t := range row.order {
		if i := slices.Index(columns, row.table.column(t.name)); i >= 0 {
			groups, columns = append(groups, t), slices.Delete(columns, i, i+1)
		} else {
			within = append(within, t)
		}
	}
	for _, col := range columns {
		groups = append(groups, columnTerm(row, col, directions["asc"]))
	}
	var exprs []string
	for _, t := range groups {
		exprs = append(exprs, t.expr)
	}
	firsts := *row.table
	firsts.sql = "(SELECT DISTINCT ON (" + strings.Join(exprs, ", ") + ") * FROM " + row.table.sql + " " + row.alias +
		where(conditions) + orderBy(append(groups, within...)) + ")"
	return &firsts
}

// columns returns the columns that an argument lists, each once.
func (c *compiler) columns(row scope, f *field, argument string) []*column {
	var columns []*column
	for _, name := range c.items(c.argument(f.Arguments, argument)) {
		col := row.table.column(name.Raw)
		if col == nil {
			c.fail(refusal(codeInvalid, f.Position, "%s: %s is not a column", argument, name))
			return nil
		}
		if !slices.Contains(columns, col) {
			columns = append(columns, col)
		}
	}
	return columns
}

// amount returns noLimit if the argument is absent.
func (c *compiler) amount(f *field, name string) int {
	arg := c.argument(f.Arguments, name)
	if arg == nil {
		return noLimit
	}
	n, err := strconv.ParseInt(arg.Raw, 10, 32)
	if err != nil || n < 0 {
		c.fail(refusal(codeInvalid, f.Position, "%s must be from 0 to %d", name, math.MaxInt32))
	}
	return int(n)
}

// bound keeps a list within the limits on rows. One without a limit reads a row too many, to tell that it is too long.
func (c *compiler) bound(p *page, f *field) {
	maxRows := c.schema.limits.MaxRows
	if p.limit == noLimit {
		p.most = max(1, min(maxRows, maxRows*maxPages/p.count))
		p.limit, p.count = p.most+1, p.count*p.most
		return
	}
	if p.limit > maxRows {
		c.fail(refusal(codeLimit, f.Position, "limit %d is above the maximum of %d: page with `after` and `_cursor`", p.limit, maxRows))
	}
	p.count = max(1, p.count*p.limit)
	if p.depth == 1 {
		return
	}
	if c.rows += p.count; c.rows > maxRows*maxPages {
		c.fail(refusal(codeLimit, f.Position, "the nested lists could hold more than %d rows: give lower limits, also to the lists around them", maxRows*maxPages))
	}
}

// from returns a FROM item with the page's rows.
func (c *compiler) from(p page) string {
	rows := selectAll(p.scope, p.conditions)
	if p.after != nil {
		var limit string
		if p.limit != noLimit {
			limit = " LIMIT " + c.bind(strconv.Itoa(p.limit+p.offset), "int8")
		}
		parts := make([]string, len(p.after))
		for i, b := range p.after {
			parts[i] = "(" + selectAll(p.scope, p.conditions, b.conditions) + orderBy(b.order) + limit + ")"
		}
		rows = "SELECT * FROM (" + strings.Join(parts, " UNION ALL ") + ") " + p.alias
	}
	if p.limit != noLimit || p.offset > 0 {
		rows += orderBy(p.order)
	}
	if p.limit != noLimit {
		rows += " LIMIT " + c.bind(strconv.Itoa(p.limit), "int8")
	}
	if p.offset > 0 {
		rows += " OFFSET " + c.bind(strconv.Itoa(p.offset), "int8")
	}
	return "(" + rows + ") " + p.alias
}

// nodes returns an SQL aggregate that lists the page's rows.
func (c *compiler) nodes(p page, f *field) string {
	list := "concat('[', string_agg(" + c.row(p.scope, f) + ", ','" + orderBy(p.order) + "), ']')"
	if p.most == noLimit {
		return list
	}
	complaint := fmt.Sprintf("%s has more than %d rows here: add `limit: %[2]d` to its arguments", p.table.name, p.most)
	if p.most < c.schema.limits.MaxRows {
		complaint += ", or give the lists around it lower limits"
	}
	if len(p.table.key) > 0 {
		complaint += "; for the next page, pass the last `_cursor` as `after`"
	}
	return fmt.Sprintf("CASE WHEN count(*) > %d THEN '%s' ELSE %s END", p.most, overflowMark+complaint+overflowMark, list)
}

func (c *compiler) list(row scope, f *field, conditions ...string) string {
	p := c.page(row, f, conditions, true)
	return "(SELECT " + c.nodes(p, f) + " FROM " + c.from(p) + ")"
}

func (c *compiler) aggregate(row scope, f *field, conditions ...string) string {
	isNodes := func(f *field) bool { return f.Name == "nodes" }
	p := c.page(row, f, conditions, slices.ContainsFunc(c.collect(f.selections), isNodes))
	object := c.object(row.count, f, func(f *field) member {
		if isNodes(f) {
			return member{json: c.nodes(p, f)}
		}
		return member{json: c.object(row.count, f, func(f *field) member { return member{json: c.function(row, f)} })}
	})
	// The grouping gives one row even if only __typename is asked for.
	return "(SELECT " + object + " FROM " + c.from(p) + " GROUP BY ())"
}

// function compiles count, or one of the aggregates.
func (c *compiler) function(row scope, function *field) string {
	if function.Name == "count" {
		return c.count(row, function) + "::text"
	}
	return c.object(row.count, function, func(f *field) member {
		col := row.table.column(f.Name)
		m := scalarMember(col.scalar.aggregate(function.Name), call(function.Name, col, row))
		if row.count == 1 && col.scalar.isNumber() {
			m.sizes = nil // one number is small enough, and a tally would keep PostgreSQL from adding up in parallel
		}
		return m
	})
}

// call returns SQL for one of the aggregates of a column.
func call(function string, col *column, row scope) string {
	if function == "avg" && col.scalar != floatScalar {
		return "trim_scale(avg(" + col.of(row.alias) + "))"
	}
	return function + "(" + col.of(row.alias) + ")"
}

func (c *compiler) count(row scope, f *field) string {
	var columns []string
	for _, col := range c.columns(row, f, "columns") {
		columns = append(columns, col.of(row.alias))
	}
	switch {
	case len(columns) == 0:
		return "count(*)"
	case c.isTrue(f.Arguments, "distinct"):
		return "count(DISTINCT (" + strings.Join(columns, ", ") + "))"
	}
	return "count((" + strings.Join(columns, ", ") + "))"
}
