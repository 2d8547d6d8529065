package graphql

import (
	"slices"
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"

	"github.com/indexerd/indexerd/internal/value"
)

// A statement is a compiled operation: one SELECT, with a column of JSON text for each root field that needs the database.
type statement struct {
	operation ast.Operation
	roots     []root
	sql       string // empty if no root needs it
	args      []any
	bytes     int // roughly what it takes in memory
	// streams are those whose commits can change the answer, and unlogged says that something else can too.
	streams  []string
	unlogged bool
}

type root struct {
	key      string
	constant []byte // nil for the next column of the SELECT
}

// A compiler turns an operation into a statement. Of the client's text only aliases, which are plain names,
// reach the SQL; all values are parameters. After the first error, what its methods return is meaningless.
type compiler struct {
	variables
	schema *schema
	statement
	errs gqlerror.List

	fields, reads, conditions, rows                          int
	argumentBytes, operandBytes, constantBytes, outlineBytes int
}

// A scope is a row in SQL, and where it stands in the query.
type scope struct {
	table *table
	alias string
	order []term // which its cursor goes by
	depth int
	count int // the most such rows that the answer can hold
}

func (s *schema) compile(op *ast.OperationDefinition, vars variables) (*statement, gqlerror.List) {
	c := compiler{variables: vars, schema: s, statement: statement{operation: op.Operation}}
	var columns []string
	for _, f := range c.collect(op.SelectionSet) {
		r := root{key: f.Alias}
		if strings.HasPrefix(f.Name, "__") {
			r.constant = c.introspect(f)
		} else {
			columns = append(columns, c.rootField(f))
		}
		c.roots = append(c.roots, r)
	}
	if c.errs != nil {
		return nil, c.errs
	}
	if len(columns) > 0 {
		c.sql = "SELECT " + strings.Join(columns, ", ")
	}
	c.bytes = len(c.sql) + c.operandBytes + c.constantBytes
	compiled := c.statement
	return &compiled, nil
}

func (c *compiler) fail(errs gqlerror.List) {
	if c.errs == nil {
		c.errs = errs
	}
}

// argument returns an argument of a field, or nil. A large variable that is used many times would otherwise cost without bound.
func (c *compiler) argument(args ast.ArgumentList, name string) *ast.Value {
	v := c.variables.argument(args, name)
	if !c.afford(v) {
		c.fail(refusal(codeLimit, nil, "the arguments take more than %d bytes, counting each use of a variable", maxArgumentBytes))
		return nil
	}
	return v
}

// afford counts a value's size, and reports whether that is within the limit.
func (c *compiler) afford(v *ast.Value) bool {
	if v == nil {
		return true
	}
	c.argumentBytes += len(v.Raw) + 1
	return c.argumentBytes <= maxArgumentBytes && !slices.ContainsFunc(v.Children, func(child *ast.ChildValue) bool {
		c.argumentBytes += len(child.Name)
		return !c.afford(c.resolve(child.Value))
	})
}

// bind returns the placeholder of a new parameter, which is a string or a slice of them.
func (c *compiler) bind(arg any, sqlType string) string {
	c.args = append(c.args, arg)
	return "$" + strconv.Itoa(len(c.args)) + "::" + sqlType
}

// enter begins a read of a table, below the row in parent.
func (c *compiler) enter(t *table, parent scope, at *ast.Position) scope {
	if c.reads++; c.reads > maxReads {
		c.fail(refusal(codeLimit, at, "the query reads tables more than %d times, counting aliases and relations", maxReads))
	}
	if parent.depth >= c.schema.limits.MaxDepth {
		c.fail(refusal(codeLimit, at, "the query is more than %d levels deep", c.schema.limits.MaxDepth))
	}
	c.streams = append(c.streams, t.streams...)
	c.unlogged = c.unlogged || len(t.streams) == 0
	return scope{table: t, alias: "t" + strconv.Itoa(c.reads), depth: parent.depth + 1, count: parent.count}
}

func (c *compiler) rootField(f *field) string {
	top := scope{count: 1}
	if t := c.schema.tables[f.Name]; t != nil {
		row := c.enter(t, top, f.Position)
		if t.name == metaName {
			return c.list(row, f, t.key[0].of(row.alias)+" = ANY("+c.bind(c.schema.streams, "text[]")+")")
		}
		return c.list(row, f)
	}
	if name, found := strings.CutSuffix(f.Name, aggregateSuffix); found {
		return c.aggregate(c.enter(c.schema.tables[name], top, f.Position), f)
	}
	return c.byKey(c.enter(c.schema.tables[strings.TrimSuffix(f.Name, byKeySuffix)], top, f.Position), f)
}

func (c *compiler) byKey(row scope, f *field) string {
	var conditions []string
	for _, col := range row.table.key {
		if v := c.argument(f.Arguments, col.name); v != nil {
			conditions = append(conditions, col.of(row.alias)+" = "+c.bind(c.operand(v, col), col.scalar.sqlType))
			continue
		}
		if arg := f.Arguments.ForName(col.name); arg == nil || c.resolve(arg.Value) == nil {
			c.fail(refusal(codeInvalid, f.Position, "%s needs the argument %s", f.Name, col.name))
		}
		conditions = append(conditions, col.of(row.alias)+" IS NULL")
	}
	return c.one(row, f, row.table.sql+" "+row.alias+where(conditions))
}

// one returns SQL for the first row of a FROM clause, or NULL.
func (c *compiler) one(row scope, f *field, from string) string {
	row.order = withKey(row, nil)
	return "(SELECT " + c.row(row, f) + " FROM " + from + " LIMIT 1)"
}

// object returns SQL for the JSON text of a selection that the answer can hold count times, given SQL for that of each member.
// An array is joined since, unlike json_build_object, it takes any number of members, and keeps their order.
func (c *compiler) object(count int, parent *field, member func(*field) string) string {
	var parts []string
	for _, f := range c.collect(parent.selections) {
		if c.fields++; c.fields > maxFields {
			c.fail(tooManyFields(f.Position))
		}
		// PostgreSQL builds the whole answer in memory before its size is known.
		if c.outlineBytes += count * (len(f.Alias) + valueBytes); c.outlineBytes > maxOutlineBytes {
			c.fail(refusal(codeLimit, f.Position, "the answer could be far larger than %d MiB: give each list a lower limit, or ask for fewer fields", maxResponseBytes>>20))
		}
		if c.errs != nil {
			return ""
		}
		if f.Name == "__typename" {
			parts = append(parts, `"`+f.Alias+`":"`+f.ObjectDefinition.Name+`"`)
		} else {
			parts = append(parts, `"`+f.Alias+`":', `+member(f)+`, '`)
		}
	}
	return "array_to_string(ARRAY['{" + strings.Join(parts, ",") + "}'], '', 'null')"
}

func (c *compiler) row(row scope, parent *field) string {
	return c.object(row.count, parent, func(f *field) string {
		if f.Name == cursorName {
			return cursorSQL(row)
		}
		if col := row.table.column(f.Name); col != nil {
			return col.scalar.json(c.atPath(col.of(row.alias), f))
		}
		r, aggregate := row.table.relation(f.Name)
		target := c.enter(r.target, row, f.Position)
		switch {
		case aggregate:
			return c.aggregate(target, f, r.join(row, target)...)
		case r.many:
			return c.list(target, f, r.join(row, target)...)
		}
		return c.one(target, f, r.source(row, target))
	})
}

// atPath applies the `path` of a JSON column, which may begin with Hasura's "$".
func (c *compiler) atPath(expr string, f *field) string {
	arg := c.argument(f.Arguments, "path")
	if arg == nil || arg.Raw == "$" {
		return expr
	}
	path, err := value.ParsePath(strings.TrimPrefix(strings.TrimPrefix(arg.Raw, "$"), "."))
	if err != nil {
		c.fail(refusal(codeInvalid, f.Position, "path: %.200v", err))
	}
	steps := make([]string, len(path))
	for i, step := range path {
		steps[i] = value.Clean(string(step))
	}
	return expr + " #> " + c.bind(steps, "text[]")
}

func (r *relation) join(row, target scope) []string {
	conditions := make([]string, len(r.from))
	for i := range r.from {
		conditions[i] = r.to[i].of(target.alias) + " = " + r.from[i].of(row.alias)
	}
	return conditions
}

// source returns a FROM item with the rows at the other end. Where a relation to one row
// finds several, it is the first by key, in fields, filters and orders alike.
func (r *relation) source(row, target scope) string {
	rows := selectAll(target, r.join(row, target))
	if !r.many && !r.unique() {
		rows += orderBy(withKey(target, nil)) + " LIMIT 1"
	}
	return "(" + rows + ") " + target.alias
}

func selectAll(row scope, conditions ...[]string) string {
	return "SELECT * FROM " + row.table.sql + " " + row.alias + where(slices.Concat(conditions...))
}

func where(conditions []string) string {
	if len(conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(conditions, " AND ")
}
