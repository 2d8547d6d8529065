package graphql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

// A member is SQL for the JSON text of a field.
type member struct {
	json string
	// sizes are SQL for the sizes of the stored values that the text copies. An object within tallies its own.
	sizes []string
}

func scalarMember(s *scalar, expr string) member {
	return member{json: s.json(expr), sizes: []string{s.size(expr)}}
}

// object returns SQL for the JSON text of a selection that the answer can hold count times.
func (c *compiler) object(count int, parent *field, memberOf func(*field) member) string {
	var parts, sizes []string
	for _, f := range c.collect(parent.selections) {
		c.fields++
		if c.fields > maxFields {
			c.fail(tooManyFields(f.Position))
		}
		c.outlineBytes += count * (len(f.Alias) + valueBytes)
		if c.outlineBytes > maxOutlineBytes {
			c.fail(refusal(codeLimit, f.Position, "the answer could be far larger than %d MiB: give each list a lower limit, or ask for fewer fields", maxResponseBytes>>20))
		}
		if c.errs != nil {
			return ""
		}
		if f.Name == "__typename" {
			parts = append(parts, `"`+f.Alias+`":"`+f.ObjectDefinition.Name+`"`)
			continue
		}
		m := memberOf(f)
		parts, sizes = append(parts, pair(f, m.json)), append(sizes, m.sizes...)
	}
	return tallied(braces(parts), sizes)
}

// pair returns a part for braces: the field's key, and then SQL that interrupts the string.
func pair(f *field, sql string) string { return `"` + f.Alias + `":', ` + sql + `, '` }

// braces joins an array since, unlike json_build_object, that takes any number of members, and keeps their order.
func braces(parts []string) string {
	return "array_to_string(ARRAY['{" + strings.Join(parts, ",") + "}'], '', 'null')"
}

// row returns SQL for the JSON text of a selection of a row's columns and relations.
func (c *compiler) row(row scope, parent *field) string {
	documents := documents{row: row}
	object := c.object(row.count, parent, func(f *field) member {
		if f.Name == cursorName {
			return cursorMember(row)
		}
		col := row.table.column(f.Name)
		if col == nil {
			return member{json: c.related(row, f)}
		}
		if path := c.path(f); path != "" {
			// Measuring a part copies it, so each is tallied before the next is measured.
			part := scalarMember(col.scalar, documents.of(col)+" #> "+path)
			return member{json: tallied(part.json, part.sizes)}
		}
		return scalarMember(col.scalar, col.of(row.alias))
	})
	return documents.around(object)
}

func (c *compiler) related(row scope, f *field) string {
	r, aggregate := row.table.relation(f.Name)
	target := c.follow(r, row, f.Position)
	switch {
	case aggregate:
		return c.aggregate(target, f, r.join(row, target)...)
	case r.many:
		return c.list(target, f, r.join(row, target)...)
	}
	return c.one(target, f, r.source(row, target))
}

// path binds the `path` of a JSON column, which may begin with Hasura's "$". It returns "" for the whole column.
func (c *compiler) path(f *field) string {
	arg := c.argument(f.Arguments, "path")
	if arg == nil || arg.Raw == "$" {
		return ""
	}
	path, err := value.ParsePath(strings.TrimPrefix(strings.TrimPrefix(arg.Raw, "$"), "."))
	if err != nil {
		c.fail(refusal(codeInvalid, f.Position, "path: %.200v", err))
	}
	steps := make([]string, len(path))
	for i, step := range path {
		steps[i] = string(step)
		if !value.Storable(steps[i]) {
			steps[i] = value.Clean(steps[i])
		}
	}
	return c.bindArray(steps, "text")
}

// documents are the JSON columns of a row that paths look into. Each is unpacked once, by the empty path,
// or PostgreSQL would keep a copy of the whole document for every path.
type documents struct {
	row     scope
	columns []*column
}

func (d *documents) of(col *column) string {
	if !slices.Contains(d.columns, col) {
		d.columns = append(d.columns, col)
	}
	return fmt.Sprintf("%s_documents.d%d", d.row.alias, slices.Index(d.columns, col))
}

// around gives SQL the documents that it refers to.
func (d *documents) around(sql string) string {
	if d.columns == nil {
		return sql
	}
	var unpacked []string
	for i, col := range d.columns {
		unpacked = append(unpacked, fmt.Sprintf("%s #> '{}' AS d%d", col.of(d.row.alias), i))
	}
	return fmt.Sprintf("(SELECT %s FROM (SELECT %s OFFSET 0) %s_documents)", sql, strings.Join(unpacked, ", "), d.row.alias)
}
