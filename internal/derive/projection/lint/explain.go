package lint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/sqltext"
)

const (
	codeSyntax          = "42601"
	codeAmbiguousColumn = "42702"
	codeUndefinedColumn = "42703"
)

func (c *checker) explainSyntax(f *failure) error {
	rule := tokens(sqltext.Tokens(c.SQL))
	lastLine := max(rule.at(len(rule)-1).Line, 1)
	switch {
	case f.line > 1+strings.Count(c.SQL, "\n") && f.Code == codeSyntax:
		return c.Errorf(lastLine, "the rule ends too early; look for a missing bracket, END IF, END LOOP or END")
	case f.Code == pg.CodeUndefinedTable:
		return c.foreignTable(max(f.line, 1), lastQuoted(f.Message))
	}
	return c.Errorf(min(max(f.line, 1), lastLine), "%.300s", withHint(f))
}

// explain words a step's failure. The mistake is not certain if it may come from running branches one after the other.
func (c *checker) explain(f *failure, failed step, all []step) (certain bool, mistake error) {
	name := lastQuoted(f.Message)
	switch {
	case f.Code == codeForeignTable:
		return true, c.foreignTable(failed.lineOfTable(f.Message), f.Message)
	case f.Code == pg.CodeUndefinedTable && f.Routine == "parserOpenTable":
		return true, c.foreignTable(f.line, name)
	case f.Code == codeAmbiguousColumn && f.Routine == "plpgsql_post_column_ref":
		return true, c.Errorf(f.line, "%s names both a variable and a column; rename the variable", name)
	case f.Code == codeUndefinedColumn && strings.HasPrefix(f.File, "pl_"):
		return c.explainField(f, failed.source, all)
	}
	return true, c.Errorf(f.line, "%s", withHint(f))
}

// explainField words a field that a record lacks. PostgreSQL names only the line on which the statement begins.
func (c *checker) explainField(f *failure, source tokens, all []step) (certain bool, mistake error) {
	quoted := quotedNames(f.Message)
	for i, field := range source {
		record := source.at(i - 2)
		if !source.at(i-1).Is(".") || !slices.Contains(quoted, record.Value) || !slices.Contains(quoted, field.Value) {
			continue
		}
		switch fields := c.event.Names; {
		case record.Value == "event" && slices.Contains(fields, field.Value), isReserved(field):
			return true, c.Errorf(field.Line, "%s is a keyword, so the field needs quotes: write %s.%s", field.Text, record.Text, pg.Quote(field.Value))
		case record.Value == "event":
			return true, c.Errorf(field.Line, "%s has no column %q; %s", c.stream, field.Value, config.Suggest(field.Value, fields))
		}
		return !takesSeveralShapes(record.Value, all), c.Errorf(field.Line, "%s", f.Message)
	}
	return true, c.Errorf(f.line, "%s", withHint(f))
}

// isReserved reports whether a word is one that PL/pgSQL reserves, and that a column may well be called.
func isReserved(word sqltext.Token) bool {
	return slices.ContainsFunc([]string{"from", "to", "by", "in", "all", "begin", "end", "loop", "case"}, word.Is)
}

// takesSeveralShapes reports whether a variable is a `record` that more than one statement sets.
func takesSeveralShapes(variable string, steps []step) bool {
	isRecord, assignments := false, 0
	for _, s := range steps {
		if s.kind == framing && s.source.at(0).Value == variable && s.source.is(1, "record") {
			isRecord = true
		}
		if s.assigns == variable {
			assignments++
		}
	}
	return isRecord && assignments > 1
}

// lineOfTable prefers a mention that follows a keyword to a column of the same name.
func (s step) lineOfTable(name string) int {
	line := s.source.at(0).Line
	for i, token := range slices.Backward(s.source) {
		if !token.IsName() || token.Value != name {
			continue
		}
		line = token.Line
		if s.source.is(i-1, "from", "join", "into", "update", "using") {
			break
		}
	}
	return line
}

func (c *checker) foreignTable(line int, name string) error {
	own := c.projection.TableNames()
	name = name[strings.LastIndex(name, ".")+1:]
	if slices.Contains(own, name) {
		return c.Errorf(line, "name the table %s without a schema", name)
	}
	return c.Errorf(line, "%s has no table %q, and a rule may use no others; %s (to know another stream, list it under apply, or give this one a lookup)",
		c.projection.Name, name, config.Suggest(name, own))
}

func withHint(f *failure) string {
	if f.Hint == "" {
		return f.Message
	}
	return f.Message + ". " + f.Hint
}

// quotedName matches a name in a message, with the quotes of any of the server's languages.
var quotedName = regexp.MustCompile(`["«»]\s*([^"«»]+?)\s*["«»]`)

func quotedNames(message string) []string {
	return pg.Array(quotedName.FindAllStringSubmatch(message, -1), func(match []string) string { return match[1] })
}

func lastQuoted(message string) string {
	names := quotedNames(message)
	if len(names) == 0 {
		return ""
	}
	return names[len(names)-1]
}
