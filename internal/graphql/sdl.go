package graphql

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	queryRoot        = "query_root"
	subscriptionRoot = "subscription_root"
)

// builtinTypes are the names that no table can have.
func builtinTypes() []string {
	names := append(typeNames(metaName), queryRoot, subscriptionRoot, "order_by", "Float", "ID")
	for _, s := range scalars {
		names = append(names, s.name, s.name+"_comparison_exp")
	}
	return names
}

// typeNames are the names of the types and root fields that a table may need.
func typeNames(table string) []string {
	names := []string{table}
	for _, suffix := range []string{
		byKeySuffix, aggregateSuffix, "_aggregate_fields", "_aggregate_order_by", "_bool_exp", "_order_by", "_select_column",
	} {
		names = append(names, table+suffix)
	}
	for _, function := range aggregates {
		names = append(names, table+"_"+function+"_fields", table+"_"+function+"_order_by")
	}
	return names
}

// An sdlWriter writes a schema in GraphQL's own language, with Hasura's names.
type sdlWriter struct{ strings.Builder }

func writeSDL(tables []*table) string {
	var w sdlWriter
	w.block("schema", []string{"query: " + queryRoot, "subscription: " + subscriptionRoot})
	var roots []string
	for _, t := range tables {
		roots = append(roots, rootFields(t)...)
	}
	w.block("type "+queryRoot, roots)
	w.block("type "+subscriptionRoot, roots)
	for _, t := range tables {
		w.rowTypes(t)
		if t.name != metaName {
			w.aggregateTypes(t)
		}
	}
	w.block("enum order_by", slices.Sorted(maps.Keys(directions)))
	for _, s := range scalars {
		w.scalar(s)
	}
	return strings.TrimSuffix(w.String(), "\n")
}

func (w *sdlWriter) block(head string, members []string) {
	fmt.Fprintf(w, "%s {\n  %s\n}\n\n", head, strings.ReplaceAll(strings.Join(members, "\n"), "\n", "\n  "))
}

// described puts a description before a definition.
func described(description, definition string) string {
	if description == "" {
		return definition
	}
	return string(appendString(nil, description)) + "\n" + definition
}

func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // invalid UTF-8, the only failure, is replaced
	return b
}

func rootFields(t *table) []string {
	if t.name == metaName {
		return listFields(t.name, t)[:1]
	}
	fields := listFields(t.name, t)
	if len(t.key) > 0 {
		var args []string
		for _, c := range t.key {
			args = append(args, c.name+": "+c.typeName())
		}
		fields = append(fields, fmt.Sprintf("%s%s(%s): %s", t.name, byKeySuffix, strings.Join(args, ", "), t.name))
	}
	return fields
}

// listFields defines a list of a table's rows, and then its aggregate.
func listFields(name string, t *table) []string {
	args := fmt.Sprintf("where: %[1]s_bool_exp, order_by: [%[1]s_order_by!], limit: Int, offset: Int", t.name)
	if len(t.key) > 0 {
		args += ", after: String"
	}
	if t.name != metaName && len(t.selectable()) > 0 {
		args += ", distinct_on: [" + t.name + "_select_column!]"
	}
	return []string{
		described(t.description, fmt.Sprintf("%s(%s): [%s!]!", name, args, t.name)),
		fmt.Sprintf("%s_aggregate(%s): %s_aggregate!", name, args, t.name),
	}
}

func (c *column) typeName() string {
	if c.nullable {
		return c.scalar.name
	}
	return c.scalar.name + "!"
}

func (w *sdlWriter) rowTypes(t *table) {
	var fields, orders []string
	filter := t.name + "_bool_exp"
	filters := []string{"_and: [" + filter + "!]", "_or: [" + filter + "!]", "_not: " + filter}
	for _, c := range t.columns {
		field := c.name + ": " + c.typeName()
		if c.filled {
			field = c.name + ": " + c.scalar.name + "!"
		}
		if c.scalar == jsonbScalar {
			field = c.name + "(path: String): jsonb" // a path may lead nowhere, even in a required column
		}
		fields = append(fields, described(c.description, field))
		filters = append(filters, c.name+": "+c.scalar.name+"_comparison_exp")
		orders = append(orders, c.name+": order_by")
	}
	for _, r := range t.relations {
		filters = append(filters, r.name+": "+r.target.name+"_bool_exp")
		if r.many {
			fields = append(fields, listFields(r.name, r.target)...)
			orders = append(orders, r.name+"_aggregate: "+r.target.name+"_aggregate_order_by")
		} else {
			fields = append(fields, r.name+": "+r.target.name)
			orders = append(orders, r.name+": "+r.target.name+"_order_by")
		}
	}
	if len(t.key) > 0 {
		fields = append(fields, described("Give it as `after`, with the same `order_by`, to get the rows that follow.", cursorName+": String!"))
	}
	w.block(described(t.description, "type "+t.name), fields)
	w.block("input "+filter, filters)
	w.block("input "+t.name+"_order_by", orders)
}

func (w *sdlWriter) aggregateTypes(t *table) {
	w.block("type "+t.name+aggregateSuffix, []string{"aggregate: " + t.name + "_aggregate_fields", "nodes: [" + t.name + "!]!"})
	fields, orders := []string{w.countField(t)}, []string{"count: order_by"}
	for _, function := range aggregates {
		var results, resultOrders []string
		for _, c := range t.columns {
			if s := c.scalar.aggregate(function); s != nil {
				results, resultOrders = append(results, c.name+": "+s.name), append(resultOrders, c.name+": order_by")
			}
		}
		if len(results) > 0 {
			name := t.name + "_" + function
			fields, orders = append(fields, function+": "+name+"_fields"), append(orders, function+": "+name+"_order_by")
			w.block("type "+name+"_fields", results)
			w.block("input "+name+"_order_by", resultOrders)
		}
	}
	w.block("type "+t.name+"_aggregate_fields", fields)
	w.block("input "+t.name+"_aggregate_order_by", orders)
}

// selectable returns the values of the enum of a table's columns.
func (t *table) selectable() []string {
	var names []string
	for _, c := range t.columns {
		if c.name != "true" && c.name != "false" && c.name != "null" { // which no enum may hold
			names = append(names, c.name)
		}
	}
	return names
}

// countField writes that enum, and returns the field that takes it.
func (w *sdlWriter) countField(t *table) string {
	names := t.selectable()
	if len(names) == 0 {
		return "count: Int!"
	}
	w.block("enum "+t.name+"_select_column", names)
	return "count(columns: [" + t.name + "_select_column!], distinct: Boolean): Int!"
}

func (w *sdlWriter) scalar(s *scalar) {
	if s.description != "" {
		w.WriteString(described(s.description, "scalar "+s.name) + "\n\n")
	}
	fields := []string{isNull + ": Boolean"}
	for _, op := range operators {
		if op.only == nil || op.only == s {
			operand := cmp.Or(op.operand, s).name
			if op.list {
				operand = "[" + operand + "!]"
			}
			fields = append(fields, op.name+": "+operand)
		}
	}
	w.block("input "+s.name+"_comparison_exp", fields)
}
