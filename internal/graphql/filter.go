package graphql

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// An operator compares a column with a value.
type operator struct {
	name    string
	sql     string  // a format for the column and the operand
	only    *scalar // the type that has it, unless all do
	operand *scalar // the operand's type, unless it is the column's
	list    bool
}

const (
	isNull   = "_is_null"
	contains = "_contains"
)

var operators = []operator{
	{name: "_eq", sql: "%s = %s"},
	{name: "_neq", sql: "%s <> %s"},
	{name: "_gt", sql: "%s > %s"},
	{name: "_gte", sql: "%s >= %s"},
	{name: "_lt", sql: "%s < %s"},
	{name: "_lte", sql: "%s <= %s"},
	{name: "_in", sql: "%s = ANY(%s)", list: true},
	{name: "_nin", sql: "%s <> ALL(%s)", list: true},
	{name: "_like", sql: "%s LIKE %s", only: stringScalar},
	{name: "_nlike", sql: "%s NOT LIKE %s", only: stringScalar},
	{name: "_ilike", sql: "%s ILIKE %s", only: stringScalar},
	{name: "_nilike", sql: "%s NOT ILIKE %s", only: stringScalar},
	{name: contains, sql: "%s @> %s", only: jsonbScalar},
	{name: "_contained_in", sql: "%s <@ %s", only: jsonbScalar},
	{name: "_has_key", sql: "%s ? %s", only: jsonbScalar, operand: stringScalar},
	{name: "_has_keys_any", sql: "%s ?| %s", only: jsonbScalar, operand: stringScalar, list: true},
	{name: "_has_keys_all", sql: "%s ?& %s", only: jsonbScalar, operand: stringScalar, list: true},
}

// filter compiles a boolean expression over a row. As in Hasura, an empty one is true.
func (c *compiler) filter(row scope, expression *ast.Value) string {
	var conditions []string
	for _, m := range c.conditionsOf(expression) {
		conditions = append(conditions, c.condition(row, m.Name, m.Value))
	}
	return joined(conditions, " AND ", "true")
}

// conditionsOf returns the members of a filter or a comparison. It refuses null,
// which a client rarely means, and which would otherwise select all rows or none.
func (c *compiler) conditionsOf(object *ast.Value) []ast.ChildValue {
	members := c.members(object)
	if c.conditions += max(1, len(members)); c.conditions > 2*maxConditions { // a column and its operator are one condition
		c.fail(refusal(codeLimit, object.Position, "the filters have more than %d conditions: use _in for a list of values", maxConditions))
	}
	for _, m := range members {
		if m.Value.Kind == ast.NullValue {
			c.fail(refusal(codeInvalid, object.Position, "%s cannot be null: leave it out, or use %s", m.Name, isNull))
		}
	}
	if c.errs != nil {
		return nil
	}
	return members
}

func (c *compiler) condition(row scope, name string, v *ast.Value) string {
	var parts []string
	switch name {
	case "_not":
		row.lookup = new(lookup) // no index serves a negation
		return "NOT " + c.filter(row, v)
	case "_and", "_or":
		for _, item := range c.items(v) {
			if name == "_or" && c.errs == nil {
				row.lookup = c.newLookup(row.table) // each branch needs an index of its own
			}
			parts = append(parts, c.filter(row, item))
		}
		if name == "_or" {
			return joined(parts, " OR ", "false")
		}
		return joined(parts, " AND ", "true")
	}
	if col := row.table.column(name); col != nil {
		for _, m := range c.conditionsOf(v) {
			comparison := c.comparison(row, col, m.Name, m.Value)
			row.lookup.note(col, m.Name, comparison)
			parts = append(parts, comparison)
		}
		return joined(parts, " AND ", "true")
	}
	r, _ := row.table.relation(name)
	target := c.follow(r, row, v.Position)
	if !r.many && !r.unique() {
		return "EXISTS (SELECT FROM " + r.source(row, target) + " WHERE " + c.filter(target, v) + ")"
	}
	// Only in this flat form can the planner start from either table.
	return "EXISTS (" + selectAll(target, r.join(row, target), []string{c.filter(target, v)}) + ")"
}

func joined(conditions []string, conjunction, none string) string {
	if len(conditions) == 0 {
		return none
	}
	return "(" + strings.Join(conditions, conjunction) + ")"
}

func (c *compiler) comparison(row scope, col *column, name string, v *ast.Value) string {
	expr := col.of(row.alias)
	if name == isNull {
		if v.Raw == "true" {
			return expr + " IS NULL"
		}
		return expr + " IS NOT NULL"
	}
	op := operators[slices.IndexFunc(operators, func(op operator) bool { return op.name == name })]
	if op.operand != nil {
		col = &column{name: col.name, scalar: op.operand}
	}
	if !op.list {
		operand := c.operand(v, col)
		condition := fmt.Sprintf(op.sql, expr, c.bind(operand, col.scalar.sqlType))
		// JSON does not say which strings are addresses. Those are stored in lower case, and other text as it came.
		if lower := quotedAddress.ReplaceAllStringFunc(operand, strings.ToLower); name == contains && lower != operand {
			return "(" + condition + " OR " + fmt.Sprintf(op.sql, expr, c.bind(lower, col.scalar.sqlType)) + ")"
		}
		return condition
	}
	items := c.items(v)
	operands := make([]string, len(items))
	for i, item := range items {
		operands[i] = c.operand(item, col)
	}
	return fmt.Sprintf(op.sql, expr, c.bindArray(operands, col.scalar.sqlType))
}

// hexAddress also matches the patterns of _like.
var hexAddress = regexp.MustCompile(`^0[xX][0-9a-fA-F%_]*$`)

const evmAddressLength = len("0x") + 40

var quotedAddress = regexp.MustCompile(`"0[xX][0-9a-fA-F]{40}"`)

// operand returns the parameter for a value that is compared with a column.
func (c *compiler) operand(v *ast.Value, col *column) string {
	text := v.Raw
	switch {
	case c.errs != nil:
		return ""
	case col.scalar == jsonbScalar, v.Kind == ast.ListValue, v.Kind == ast.ObjectValue:
		text = c.json(v)
	case col.address && hexAddress.MatchString(text) && (!col.anyText || len(text) == evmAddressLength):
		text = strings.ToLower(text)
	}
	parsed, err := col.scalar.parse(text)
	if err != nil {
		c.fail(refusal(codeInvalid, v.Position, "%s: %v", col.name, err))
	}
	// An exponent can spell many digits in few bytes.
	if c.operandBytes += len(parsed); c.operandBytes > maxArgumentBytes {
		c.fail(refusal(codeLimit, v.Position, "the filters' values take more than %d bytes", maxArgumentBytes))
		return ""
	}
	return parsed
}
