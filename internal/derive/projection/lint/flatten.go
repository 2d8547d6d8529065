package lint

import (
	"slices"

	"github.com/indexerd/indexerd/internal/config"
)

// A step is a piece of a flattened rule.
type step struct {
	// source is the piece of the rule that the step comes from.
	source tokens
	// code is PL/pgSQL whose lines match those of source.
	code string
	kind stepKind
	// assigns names the variable that the step sets, if any.
	assigns string
	// taker says what depends on the order of a query's rows, other than a LIMIT. It is one of the takers in ties.go, or empty.
	taker string
}

type stepKind uint8

const (
	// framing opens or closes a block, or declares a variable. The steps around it need it.
	framing stepKind = iota
	// planning has PostgreSQL resolve the names of some SQL, without running it.
	planning
	// running runs a statement, which gives a record its fields.
	running
)

// A flattener reads a rule that PostgreSQL has compiled, and so expects no mistake of syntax.
// Blocks stay, since they are the scopes of variables. A loop becomes a block, and all branches follow one another.
type flattener struct {
	script config.Script
	rest   tokens
	steps  []step
	// open holds the first word of each block, loop, IF and CASE that has not ended.
	open []string
}

func flatten(script config.Script, rule tokens) ([]step, error) {
	f := flattener{script: script, rest: rule}
	for len(f.rest) > 0 {
		if err := f.statement(); err != nil {
			return nil, err
		}
	}
	return f.steps, nil
}

// through takes the tokens up to a keyword or symbol, and drops that one.
func (f *flattener) through(texts ...string) (taken tokens) {
	taken, f.rest = f.rest.cut(texts...)
	return taken
}

func (f *flattener) take(n int) tokens {
	n = min(n, len(f.rest))
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *flattener) frame(source tokens, code string) {
	f.steps = append(f.steps, step{source: source, code: code})
}

// plan adds the step for some SQL, which follows a keyword that the rule leaves out.
func (f *flattener) plan(keyword string, sql tokens) {
	if len(sql) > 0 {
		f.steps = append(f.steps, step{source: sql, code: "EXPLAIN INTO ixd_plan " + keyword + " " + sql.String() + ";", kind: planning})
	}
}

// takenBy notes what takes the rows of the query that was planned last.
func (f *flattener) takenBy(taker string) { f.steps[len(f.steps)-1].taker = taker }

// expressions adds the step for a list of expressions. PL/pgSQL itself runs an expression as a SELECT.
func (f *flattener) expressions(list tokens) { f.plan("SELECT", list) }

func (f *flattener) run(source tokens, code, assigns string) {
	f.steps = append(f.steps, step{source: source, code: code + ";", kind: running, assigns: assigns})
}

func (f *flattener) statement() error {
	if assignmentSign(f.rest) >= 0 {
		f.assignment(f.through(";"))
		return nil
	}
	first := f.rest[0]
	switch first.Value {
	case "<":
		label := f.take(f.rest.find(">") + 2)
		f.frame(label, label.String())
	case "declare":
		return f.declarations()
	case "begin":
		f.begin(f.take(1), "BEGIN")
	case "end":
		f.end(f.through(";"))
	case "if", "elsif", "elseif", "else", "case", "exception":
		f.branch()
	case "when":
		return f.when()
	case "loop", "while", "foreach", "for":
		return f.loop()
	default:
		return f.simple(f.through(";"))
	}
	return nil
}

// assignmentSign returns the index of the = in an assignment to a variable, field or element, or -1 for another statement.
func assignmentSign(ts tokens) int {
	if !ts.at(0).IsName() {
		return -1
	}
	i := ts.afterName(0)
	for ts.is(i, "[") {
		i = ts.afterName(ts.after(i) - 1)
	}
	if ts.is(i, ":") {
		i++
	}
	if ts.is(i, "=") {
		return i
	}
	return -1
}

func (f *flattener) assignment(statement tokens) {
	sign := assignmentSign(statement)
	f.expressions(statement.from(sign + 1))
	assigns := statement[0].Value
	if statement.is(1, ".", "[") {
		assigns = ""
	}
	f.run(statement, statement.String(), assigns)
}

// declarations turns each variable's first value into an assignment, which can be left out if it fails on NULLs.
func (f *flattener) declarations() error {
	f.frame(f.take(1), "DECLARE")
	var assignments []func()
	for len(f.rest) > 0 && !f.rest.is(0, "begin") {
		if f.rest.is(0, "declare") {
			f.take(1)
			continue
		}
		declaration := f.through(";")
		if declaration.is(1, "cursor", "scroll", "no") {
			return f.script.Errorf(declaration[0].Line, noCursors)
		}
		head, initial := declaration.cut("=", "default")
		f.frame(head, unrestricted(head).String()+";")
		if len(initial) > 0 {
			assignments = append(assignments, func() {
				f.expressions(initial)
				f.run(initial, head[0].Text+" := "+initial.String(), head[0].Value)
			})
		}
	}
	f.begin(f.take(1), "BEGIN")
	for _, assign := range assignments {
		assign()
	}
	return nil
}

// unrestricted returns a variable's name and type, without CONSTANT, NOT NULL or the colon of :=.
func unrestricted(declaration tokens) tokens {
	declaration, _ = declaration.cut("not", ":")
	if declaration.is(1, "constant") {
		return slices.Concat(declaration[:1], declaration[2:])
	}
	return declaration
}

func (f *flattener) begin(source tokens, code string) {
	f.open = append(f.open, "begin")
	f.frame(source, code)
}

func (f *flattener) end(statement tokens) {
	f.open = f.open[:max(len(f.open)-1, 0)]
	if !statement.is(1, "if", "case") {
		f.frame(statement, "END;")
	}
}

func (f *flattener) branch() {
	keyword := f.take(1)[0].Value
	switch keyword {
	case "if":
		f.open = append(f.open, keyword)
		f.expressions(f.through("then"))
	case "elsif", "elseif":
		f.expressions(f.through("then"))
	case "case":
		f.open = append(f.open, keyword)
		f.expressions(f.take(f.rest.find("when")))
	}
}

// when reads a branch of a CASE, or the conditions of an exception handler.
func (f *flattener) when() error {
	conditions := f.through("then").from(1)
	if len(f.open) > 0 && f.open[len(f.open)-1] == "case" {
		f.expressions(conditions)
		return nil
	}
	for _, condition := range conditions.split("or") {
		if err := f.checkHandler(condition); err != nil {
			return err
		}
	}
	return nil
}

func (f *flattener) loop() error {
	header := f.through("loop")
	variables, over := header.from(1).cut("in")
	switch {
	case header.is(0, "for") && over.find("..") < len(over):
		f.begin(header, "DECLARE "+variables.String()+" integer; BEGIN")
		if over.is(0, "reverse") {
			over = over[1:]
		}
		for _, bound := range over.split("..", "by") {
			f.expressions(bound)
		}
	case header.is(0, "for"):
		if err := f.checkCommand(over); err != nil {
			return err
		}
		f.begin(header, "BEGIN")
		f.plan("", over)
		if over.find("order") < len(over) {
			f.takenBy(byLoop)
		}
		f.run(header, header.String()+" LOOP EXIT; END LOOP", variables.at(0).Value)
	case header.is(0, "foreach"):
		f.begin(header, "BEGIN")
		f.expressions(over.from(1)) // after ARRAY
	default:
		f.begin(header, "BEGIN")
		f.expressions(header.from(1))
	}
	return nil
}

// simple reads a statement that holds no others.
func (f *flattener) simple(statement tokens) error {
	switch statement.at(0).Value {
	case "null", "return":
	case "get":
		return f.checkDiagnostics(statement)
	case "exit", "continue":
		_, condition := statement.cut("when")
		f.expressions(condition)
	case "perform", "assert":
		f.expressions(statement[1:])
	case "raise":
		message, options := statement.cut("using")
		_, arguments := message.cut(",")
		f.expressions(arguments)
		for _, option := range options.split(",") {
			_, value := option.cut("=")
			f.expressions(value)
		}
	default:
		return f.command(statement)
	}
	return nil
}

// command reads a statement of SQL.
func (f *flattener) command(statement tokens) error {
	if err := f.checkCommand(statement); err != nil {
		return err
	}
	into, end := intoClause(statement)
	f.plan("", slices.Concat(statement[:into], statement[end:]))
	target := into + 1
	if statement.is(target, "strict") {
		statement = slices.Concat(statement[:target], statement[target+1:])
	} else if into < len(statement) && statement.is(0, "select") {
		f.takenBy(byInto)
	}
	f.run(statement, statement.String(), statement.at(target).Value)
	return nil
}

// intoClause returns where the INTO that names variables begins and ends. Both are the length if there is none.
func intoClause(statement tokens) (begin, end int) {
	for i := range statement {
		if !statement.is(i, "into") || statement.is(i-1, "insert", "merge") {
			continue
		}
		end = i + 1
		if statement.is(end, "strict") {
			end++
		}
		end = statement.afterName(end)
		for statement.is(end, ",") {
			end = statement.afterName(end + 1)
		}
		return i, end
	}
	return len(statement), len(statement)
}
