package lint

import (
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/sqltext"
)

// tokens are a piece of a rule.
type tokens []sqltext.Token

// at returns a token, or beyond either end a symbol that matches nothing.
func (ts tokens) at(i int) sqltext.Token {
	if i < 0 || i >= len(ts) {
		return sqltext.Token{Kind: sqltext.Symbol}
	}
	return ts[i]
}

// is reports whether a token is one of some keywords or symbols. A word after a dot is a column's name.
func (ts tokens) is(i int, texts ...string) bool {
	isColumn := ts.at(i).IsName() && ts.at(i-1).Is(".")
	return !isColumn && slices.ContainsFunc(texts, ts.at(i).Is)
}

// find returns the index of the first of some keywords or symbols that is outside all brackets, or else the length.
func (ts tokens) find(texts ...string) int {
	for i := 0; i < len(ts); i = ts.after(i) {
		if ts.is(i, texts...) {
			return i
		}
	}
	return len(ts)
}

// after returns the index that follows a token, or for an opening bracket the one that follows its closing bracket.
func (ts tokens) after(i int) int {
	for depth := 0; i < len(ts); i++ {
		switch {
		case ts.is(i, "(", "["):
			depth++
		case ts.is(i, ")", "]"):
			depth--
		}
		if depth <= 0 {
			return i + 1
		}
	}
	return len(ts)
}

// cut returns what stands before and after the token that find finds.
func (ts tokens) cut(texts ...string) (before, after tokens) {
	i := ts.find(texts...)
	return ts[:i], ts.from(i + 1)
}

// from returns the tokens from an index, which may be beyond the end.
func (ts tokens) from(i int) tokens { return ts[min(i, len(ts)):] }

// split cuts at every separator that is outside all brackets.
func (ts tokens) split(separators ...string) (parts []tokens) {
	for len(ts) > 0 {
		var part tokens
		part, ts = ts.cut(separators...)
		parts = append(parts, part)
	}
	return parts
}

// inside returns what stands between the bracket at an index and its closing bracket.
func (ts tokens) inside(i int) tokens { return ts[i+1 : max(ts.after(i)-1, i+1)] }

// afterName returns the index that follows a name with its dots, such as a.b.c, which begins at an index.
func (ts tokens) afterName(i int) int {
	for ts.at(i+1).Is(".") && ts.at(i+2).IsName() {
		i += 2
	}
	return min(i+1, len(ts))
}

// names returns the values of the words and quoted names.
func (ts tokens) names() (names []string) {
	for _, token := range ts {
		if token.IsName() {
			names = append(names, token.Value)
		}
	}
	return names
}

// String spells the tokens without comments, but with the line breaks between them.
func (ts tokens) String() string {
	var b strings.Builder
	for i, token := range ts {
		if i > 0 {
			b.WriteString(gap(ts[i-1], token))
		}
		b.WriteString(token.Text)
	}
	return b.String()
}

func gap(before, after sqltext.Token) string {
	if before.Offset+len(before.Text) == after.Offset {
		return ""
	}
	return " " + strings.Repeat("\n", after.Line-before.Line-strings.Count(before.Text, "\n"))
}
