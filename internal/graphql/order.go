package graphql

import (
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

type direction struct{ descending, nullsFirst bool }

var directions = map[string]direction{
	"asc":              {},
	"asc_nulls_first":  {nullsFirst: true},
	"asc_nulls_last":   {},
	"desc":             {descending: true, nullsFirst: true},
	"desc_nulls_first": {descending: true, nullsFirst: true},
	"desc_nulls_last":  {descending: true},
}

// A term is one step of an order.
type term struct {
	direction
	name     string // as the client asked for it, such as recipient.owner
	expr     string
	scalar   *scalar
	nullable bool
}

func columnTerm(row scope, col *column, d direction) term {
	return term{direction: d, name: col.name, expr: col.of(row.alias), scalar: col.scalar, nullable: col.nullable}
}

// order compiles the items of order_by.
func (c *compiler) order(row scope, items []*ast.Value) []term {
	var terms []term
	for _, item := range items {
		for _, m := range c.termsOf(item) {
			terms = append(terms, c.terms(row, m.Name, m.Value)...)
		}
		if len(terms) > maxOrderTerms {
			c.fail(refusal(codeLimit, item.Position, "order_by has more than %d columns", maxOrderTerms))
			return nil
		}
	}
	return terms
}

// termsOf returns the members of an object in order_by, as they were written. In a variable they have no order.
func (c *compiler) termsOf(object *ast.Value) []ast.ChildValue {
	members := slices.DeleteFunc(c.members(object), func(m ast.ChildValue) bool { return m.Value.Kind == ast.NullValue })
	if len(members) > 1 && object.Position == nil {
		c.fail(refusal(codeInvalid, nil, `order_by in a variable needs a list with one column in each object, such as [{"%s": …}, {"%s": …}]`,
			members[0].Name, members[1].Name))
	}
	if c.errs != nil {
		return nil
	}
	return members
}

func (c *compiler) terms(row scope, name string, v *ast.Value) []term {
	if col := row.table.column(name); col != nil {
		return []term{columnTerm(row, col, directions[v.Raw])}
	}
	r, aggregate := row.table.relation(name)
	target := c.follow(r, row, v.Position)
	var terms []term
	if aggregate {
		terms = c.aggregateTerms(target, v)
	} else {
		terms = c.order(target, []*ast.Value{v})
	}
	for i := range terms {
		t := &terms[i]
		t.name, t.nullable = name+"."+t.name, true
		t.expr = "(SELECT " + t.expr + " FROM " + r.source(row, target) + " LIMIT 1)"
	}
	return terms
}

func (c *compiler) aggregateTerms(row scope, object *ast.Value) []term {
	var terms []term
	for _, function := range c.termsOf(object) {
		if function.Name == "count" {
			terms = append(terms, term{direction: directions[function.Value.Raw], name: "count", expr: "count(*)", scalar: bigintScalar})
			continue
		}
		for _, m := range c.termsOf(function.Value) {
			col := row.table.column(m.Name)
			terms = append(terms, term{
				direction: directions[m.Value.Raw], name: function.Name + "." + col.name,
				expr: call(function.Name, col, row), scalar: col.scalar.aggregate(function.Name),
			})
		}
	}
	return terms
}

// withKey makes an order total. The key runs the same way as the last term, so that one scan of an index can give both.
func withKey(row scope, terms []term) []term {
	d := directions["asc"]
	if len(terms) > 0 && terms[len(terms)-1].descending {
		d = directions["desc"]
	}
	for _, col := range row.table.key {
		if !slices.ContainsFunc(terms, func(t term) bool { return t.name == col.name }) {
			terms = append(terms, columnTerm(row, col, d))
		}
	}
	return terms
}

func (t term) suffix() string {
	suffix := " ASC"
	if t.descending {
		suffix = " DESC"
	}
	switch {
	case !t.nullable: // saying where nulls go could rule out an index
		return suffix
	case t.nullsFirst:
		return suffix + " NULLS FIRST"
	}
	return suffix + " NULLS LAST"
}

func orderBy(terms []term) string {
	if len(terms) == 0 {
		return ""
	}
	parts := make([]string, len(terms))
	for i, t := range terms {
		parts[i] = t.expr + t.suffix()
	}
	return " ORDER BY " + strings.Join(parts, ", ")
}
