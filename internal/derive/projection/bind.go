package projection

import (
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/sqltext"
)

// bind returns a rule's statements with the qualified names of a build's tables in place of their plain names.
// A search_path could not lead to a table that is aside, whose name is its id. Lines stay where they are.
func bind(body string, tables map[string]string) string {
	b := binder{tokens: sqltext.Tokens(body), tables: tables, texts: map[int]string{}, scopes: []scope{{}}}
	for i := range b.tokens {
		b.visit(i)
	}
	return sqltext.Rewrite(body, b.tokens, b.texts)
}

// A binder tells a table from a column, alias or variable of the same name by where the name stands.
type binder struct {
	tokens []sqltext.Token
	tables map[string]string
	texts  map[int]string

	// scopes has one item for the statement, and one for each open parenthesis or bracket.
	scopes []scope
	// introducer is the keyword or comma after which a table is due, or empty.
	introducer string
	// declaring says that the token is between DECLARE and BEGIN.
	declaring bool
}

type scope struct {
	// listsTables says that a comma brings another table.
	listsTables bool
	// isCall says that FROM only separates the arguments of a function.
	isCall bool
	// isCast says that AS brings a type.
	isCast bool
}

var (
	callsWithFrom = strings.Fields("extract substring trim overlay")
	// clauseWords end a list of tables, and joinWords go on with one. Neither can be a table's alias.
	clauseWords = strings.Fields("select where group having window order limit offset fetch for union intersect except returning into set loop")
	joinWords   = strings.Fields("join inner left right full cross natural on using tablesample then when")
)

// tokenAt returns an empty symbol outside the text.
func tokenAt(tokens []sqltext.Token, i int) sqltext.Token {
	if i < 0 || i >= len(tokens) {
		return sqltext.Token{Kind: sqltext.Symbol}
	}
	return tokens[i]
}

func (b *binder) is(i int, texts ...string) bool {
	return slices.ContainsFunc(texts, tokenAt(b.tokens, i).Is)
}

func (b *binder) visit(i int) {
	introducer := b.introducer
	b.introducer = ""
	if b.is(i-1, ".") {
		return
	}
	token := b.tokens[i]
	qualified, isOwn := b.tables[token.Value]
	switch {
	case !isOwn || !token.IsName():
		b.follow(i, introducer)
	case b.isTable(i, introducer):
		b.texts[i] = qualified
		b.giveAlias(i, introducer)
	case b.isType(i):
		b.texts[i] = qualified
	default:
		b.follow(i, introducer)
	}
}

// isTable rules out a schema, a function, and an option as in RAISE … USING detail = 'x'.
func (b *binder) isTable(i int, introducer string) bool {
	return introducer == "insert" || introducer != "" && !b.is(i+1, ".", "(", "=", ":")
}

// giveAlias keeps a table known by its plain name in the rest of the statement.
func (b *binder) giveAlias(table int, introducer string) {
	last := table
	if b.is(table-2, "only") && b.is(table-1, "(") {
		last++
		b.texts[last] = ")"
	}
	if introducer != "table" && !b.hasAlias(last, introducer) {
		b.texts[last] += " AS " + pg.Quote(b.tokens[table].Value)
	}
}

func (b *binder) hasAlias(i int, introducer string) bool {
	if introducer == "insert" {
		return b.is(i+1, "as")
	}
	return tokenAt(b.tokens, i+1).IsName() && !b.is(i+1, clauseWords...) && !b.is(i+1, joinWords...)
}

func (b *binder) isType(i int) bool {
	followsVariable := b.is(i-2, "declare", ";") && !b.is(i-1, "declare")
	isDeclared := b.declaring && (followsVariable || b.is(i-1, "constant"))
	return isDeclared ||
		b.is(i+1, "%") && b.is(i+2, "rowtype") ||
		b.is(i+1, ".") && b.is(i+3, "%") && b.is(i+4, "type") ||
		b.is(i-1, ":") && b.is(i-2, ":") ||
		b.is(i-1, "as") && b.scopes[len(b.scopes)-1].isCast
}

// follow notes what a token that names no table says of the tokens after it.
func (b *binder) follow(i int, introducer string) {
	current := &b.scopes[len(b.scopes)-1]
	switch {
	case b.is(i, "(", "["):
		b.scopes = append(b.scopes, scope{isCall: b.is(i-1, callsWithFrom...), isCast: b.is(i-1, "cast")})
		// A join may stand in parentheses, while JOIN … USING has a list of columns there.
		if !b.is(i+2, ",", ")") || b.is(i-1, "only") {
			b.introducer = introducer
		}
	case b.is(i, ")", "]") && len(b.scopes) > 1:
		b.scopes = b.scopes[:len(b.scopes)-1]
	case b.is(i, "declare", "begin"):
		b.declaring = b.is(i, "declare")
	case b.is(i, "only"):
		b.introducer = introducer
	case b.is(i, "from") && !current.isCall && !b.is(i-1, "distinct"), b.is(i, "using"):
		current.listsTables = true
		b.introducer = "from"
	case b.is(i, "join", "table"), b.is(i, ",") && current.listsTables, b.is(i, "update") && !b.is(i-1, "for", "do", "key"):
		b.introducer = b.tokens[i].Value
	case b.is(i, "into") && b.is(i-1, "insert", "merge"):
		b.introducer = b.tokens[i-1].Value
	case b.is(i, ";", "raise"), b.is(i, clauseWords...):
		current.listsTables = false
	}
}
