package lint

import (
	"context"
	"slices"

	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/sqltext"
)

// These checks find what PostgreSQL runs without a word, but not as those mean it who are used to handlers in another language.

// warnOfRowTests warns of `account IS NOT NULL`, which holds only if no field of the row is NULL.
func (c *checker) warnOfRowTests(steps []step) {
	var rows []string
	for _, s := range steps {
		if s.kind == framing && c.declaresRow(s.source) {
			rows = append(rows, s.source[0].Value)
		}
		if s.kind != planning {
			continue
		}
		for i, token := range s.source {
			isRow := token.IsName() && slices.Contains(rows, token.Value) && !s.source.is(i-1, ".")
			if isRow && s.source.is(i+1, "is") && s.source.is(i+2, "not") && s.source.is(i+3, "null") {
				c.warnf(token.Line, "%s IS NOT NULL is false if any field of the row is NULL; test FOUND after the SELECT, or a column of the key", token.Text)
			}
		}
	}
}

func (c *checker) declaresRow(declaration tokens) bool {
	typeName := declaration.at(1)
	isTable := typeName.IsName() && slices.Contains(c.projection.TableNames(), typeName.Value)
	return typeName.Is("record") || isTable && !declaration.is(2, ".", "[")
}

// warnOfStops warns of each RAISE whose code does not reject the event. Whoever can cause that event can stop the projection.
func (c *checker) warnOfStops(ctx context.Context, rule tokens) error {
	for i, token := range rule {
		if !rule.is(i, "raise") {
			continue
		}
		statement, _ := rule.from(i + 1).cut(";")
		raise := raiseOfCode(statement)
		if raise == "" {
			continue
		}
		failed, err := c.try(ctx, raise)
		if err != nil {
			return err
		}
		if failed != nil && failed.Routine == "exec_stmt_raise" && !projection.Rejects(failed.Code) {
			c.warnf(token.Line, "SQLSTATE %s does not reject the event, so this RAISE stops the projection; to reject it, write RAISE 'a reason'", failed.Code)
		}
	}
	return nil
}

// raiseOfCode returns a statement that raises the code that the rest of a RAISE names, or "" if it names none or is no error.
func raiseOfCode(raise tokens) string {
	if raise.is(0, "debug", "log", "info", "notice", "warning") {
		return ""
	}
	if raise.is(0, "exception") {
		raise = raise[1:]
	}
	condition, options := raise.cut("using")
	if condition.at(0).IsName() {
		return "RAISE " + condition.String() + ";"
	}
	for _, option := range options.split(",") {
		_, code := option.cut("=")
		if option.is(0, "errcode") && len(code) == 1 && code[0].Kind == sqltext.String {
			return "RAISE USING ERRCODE = " + code.String() + ";"
		}
	}
	return ""
}
