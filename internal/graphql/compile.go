package graphql

import (
	"slices"
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
)

// A statement is a compiled operation.
type statement struct {
	operation ast.Operation
	// query selects the answer in pieces, unless the answer is a constant that needs no database.
	query    query
	constant []byte
	triggers triggers
	// advice names the indexes that the query lacks, if any.
	advice string
}

// triggers are what can change an answer: the commits of some streams and, if unlogged, something else too.
type triggers struct {
	streams  []string
	unlogged bool
}

// size is roughly what a statement takes in memory.
func (st *statement) size() int {
	const overhead, perItem = 512, 32
	size := overhead + len(st.query.sql) + cap(st.constant) + perItem*len(st.triggers.streams)
	for _, arg := range st.query.args {
		size += perItem + cap(arg)
	}
	return size
}

// A compiler turns an operation into a statement. Of the client's text only aliases, which are plain names,
// reach the SQL; all values are parameters. After the first error, what its methods return is meaningless.
type compiler struct {
	variables
	schema *schema
	args   [][]byte
	triggers
	lookups []*lookup
	errs    gqlerror.List

	fields, reads, conditions, rows                          int
	argumentBytes, operandBytes, constantBytes, outlineBytes int
}

// A scope is a row in SQL, and where it stands in the query.
type scope struct {
	table  *table
	alias  string
	order  []term // which its cursor goes by
	depth  int
	count  int // the most such rows that the answer can hold
	lookup *lookup
}

func (s *schema) compile(op *ast.OperationDefinition, vars variables) (*statement, gqlerror.List) {
	c := compiler{variables: vars, schema: s}
	fields := c.collect(op.SelectionSet)
	st := &statement{operation: op.Operation}
	if slices.ContainsFunc(fields, func(f *field) bool { return !isIntrospection(f) }) {
		sql := inPieces(c.root(fields))
		st.query = query{sql: sql, args: c.args, allRows: s.forcesRowSecurity}
	} else {
		st.constant = c.constantRoot(fields)
	}
	if c.errs != nil {
		return nil, c.errs
	}
	st.triggers, st.advice = c.triggers, advise(c.lookups)
	return st, nil
}

func isIntrospection(f *field) bool { return strings.HasPrefix(f.Name, "__") }

// root returns SQL for the JSON text of the whole answer.
func (c *compiler) root(fields []*field) string {
	var parts []string
	for _, f := range fields {
		if isIntrospection(f) {
			parts = append(parts, pair(f, c.bind(string(c.introspect(f)), "text")))
		} else {
			parts = append(parts, pair(f, c.rootField(f)))
		}
	}
	return braces(parts)
}

// constantRoot returns the whole answer to an operation that reads no table.
func (c *compiler) constantRoot(fields []*field) []byte {
	b := []byte{'{'}
	for i, f := range fields {
		b = append(appendString(appendComma(b, i), f.Alias), ':')
		b = append(b, c.introspect(f)...)
	}
	return append(b, '}')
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

// bind returns the placeholder of a new parameter.
func (c *compiler) bind(text, sqlType string) string {
	return c.placeholder([]byte(text), sqlType)
}

func (c *compiler) bindArray(texts []string, elementType string) string {
	return c.placeholder(arrayText(texts), elementType+"[]")
}

func (c *compiler) placeholder(arg []byte, sqlType string) string {
	c.args = append(c.args, arg)
	return "$" + strconv.Itoa(len(c.args)) + "::" + sqlType
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// arrayText writes an array as PostgreSQL reads it.
func arrayText(texts []string) []byte {
	b := []byte{'{'}
	for i, text := range texts {
		b = append(appendComma(b, i), '"')
		b = append(b, arrayEscapes.Replace(text)...)
		b = append(b, '"')
	}
	return append(b, '}')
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
	return scope{table: t, alias: "t" + strconv.Itoa(c.reads), depth: parent.depth + 1, count: parent.count, lookup: c.newLookup(t)}
}

// follow begins a read of the table at the other end of a relation.
func (c *compiler) follow(r *relation, row scope, at *ast.Position) scope {
	target := c.enter(r.target, row, at)
	target.lookup.equal = slices.Clone(r.to)
	return target
}

func (c *compiler) rootField(f *field) string {
	top := scope{count: 1}
	if t := c.schema.tables[f.Name]; t != nil {
		row := c.enter(t, top, f.Position)
		if t.name == metaName {
			return c.list(row, f, t.key[0].of(row.alias)+" = ANY("+c.bindArray(c.schema.streams, "text")+")")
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
