package projection

import (
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/sqltext"
)

// reasonVariable is the result of a rule's function. It is NULL unless the rule has taken a shortcut.
const reasonVariable = "ixd_reason"

// addShortcuts makes a RAISE return its message instead, where the rule cannot have written anything yet.
// Such a rejection has nothing to undo, and so needs no subtransaction. Any RAISE that is in doubt stays as it is.
func addShortcuts(body string) string {
	tokens := sqltext.Tokens(body)
	is := func(i int, texts ...string) bool { return slices.ContainsFunc(texts, tokenAt(tokens, i).Is) }
	for i := range tokens {
		if is(i, "exception") && is(i+1, "when") {
			return body // the rule may catch its own RAISE
		}
	}
	texts := map[int]string{}
	var writes []int
	for i := 0; i < len(tokens) && !is(i, "loop"); i++ {
		if is(i, "insert", "update", "delete", "merge") && !is(i-1, "do", "for", "key") {
			writes = append(writes, i)
		}
		message := i + 1
		if is(message, "exception") {
			message++
		}
		literal := tokenAt(tokens, message)
		isPlainRaise := is(i, "raise") && literal.Kind == sqltext.String && !strings.ContainsAny(literal.Text, `%\`) && is(message+1, ";")
		if isPlainRaise && (len(writes) == 0 || len(writes) == 1 && foundNothing(tokens[:i], writes[0])) {
			texts[message-1] = ""
			texts[i] = reasonVariable + " :="
			texts[message+1] = "; RETURN;"
		}
	}
	return sqltext.Rewrite(body, tokens, texts)
}

// foundNothing reports whether some tokens end in a whole statement that begins at write, and IF NOT FOUND THEN.
func foundNothing(tokens []sqltext.Token, write int) bool {
	beginsStatement := write == 0 || slices.ContainsFunc([]string{";", "begin", "then", "else"}, tokens[write-1].Is)
	end := slices.IndexFunc(tokens[write:], func(t sqltext.Token) bool { return t.Is(";") })
	return beginsStatement && end >= 0 && slices.EqualFunc(tokens[write+end+1:], []string{"if", "not", "found", "then"}, sqltext.Token.Is)
}
