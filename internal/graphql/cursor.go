package graphql

import (
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/vektah/gqlparser/v2/ast"
)

// A cursor is a JSON array in URL-safe base64: the fingerprint of an order, then the text of each term in one row.

func fingerprint(row scope) string {
	sum := crc32.NewIEEE()
	fmt.Fprint(sum, row.table.name)
	for _, t := range row.order {
		fmt.Fprint(sum, " ", t.name, " ", t.scalar.name, t.direction)
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}

// cursorMember returns SQL for the JSON text of a row's cursor.
func cursorMember(row scope) member {
	var sizes []string
	parts := []string{"'" + fingerprint(row) + "'"}
	for _, t := range row.order {
		parts = append(parts, t.expr+`::text COLLATE "C"`)
		sizes = append(sizes, t.scalar.size(t.expr))
	}
	array := "convert_to(array_to_json(ARRAY[" + strings.Join(parts, ", ") + "])::text, 'UTF8')"
	return member{json: `concat('"', translate(encode(` + array + `, 'base64'), E'+/=\n', '-_'), '"')`, sizes: sizes}
}

// A branch is a stretch of an order, which one scan of an index can read.
type branch struct {
	conditions []string
	order      []term // without the terms that are fixed in it
}

// after returns the branches that together hold the rows after a cursor. Joined by OR, the same conditions
// would make the planner read the index from its start, so that each page took longer than the last.
func (c *compiler) after(row scope, cursor string, at *ast.Position) []branch {
	var texts []*string
	decoded, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || json.Unmarshal(decoded, &texts) != nil ||
		len(texts) != 1+len(row.order) || texts[0] == nil || *texts[0] != fingerprint(row) {
		c.fail(refusal(codeInvalid, at, "after: this is not a _cursor of %s with the same order_by", row.table.name))
		return nil
	}
	values := make([]string, len(row.order)) // empty for NULL
	for i, text := range texts[1:] {
		if text != nil {
			values[i] = c.bind(*text, row.order[i].scalar.sqlType)
		}
	}
	if branches := branchesAfter(row.order, values, nil); len(branches) > 0 {
		return branches
	}
	return []branch{{conditions: []string{"false"}}}
}

// branchesAfter returns the stretches after values, among the rows that meet the conditions in fixed.
func branchesAfter(order []term, values, fixed []string) []branch {
	if len(order) == 0 {
		return nil
	}
	and := func(condition string) []string { return append(slices.Clip(fixed), condition) }
	first := order[0]
	if values[0] == "" {
		branches := branchesAfter(order[1:], values[1:], and(first.expr+" IS NULL"))
		if first.nullsFirst {
			branches = append(branches, branch{and(first.expr + " IS NOT NULL"), order})
		}
		return branches
	}

	// One row comparison covers the following terms too, as long as they run the same way and hold no NULL.
	exprs := []string{first.expr}
	for i := 1; i < len(order) && order[i].descending == first.descending && !order[i].nullable && values[i] != ""; i++ {
		exprs = append(exprs, order[i].expr)
	}
	n := len(exprs)
	compare := func(operator string) []string {
		return and("(" + strings.Join(exprs, ", ") + ") " + operator + " (" + strings.Join(values[:n], ", ") + ")")
	}
	beyond := ">"
	if first.descending {
		beyond = "<"
	}
	branches := append(branchesAfter(order[n:], values[n:], compare("=")), branch{compare(beyond), order})
	if first.nullable && !first.nullsFirst {
		branches = append(branches, branch{and(first.expr + " IS NULL"), order[1:]})
	}
	return branches
}
