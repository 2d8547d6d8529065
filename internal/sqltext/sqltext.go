// Package sqltext splits users' SQL into tokens as PostgreSQL does, so that a literal or a comment is never taken for a name.
// It checks nothing: PostgreSQL finds the mistakes.
package sqltext

import (
	"regexp"
	"slices"
	"strings"
)

// A Kind classifies tokens.
type Kind uint8

// The kinds of token. Comments and white space give none.
const (
	Word       Kind = iota // a keyword, or a name without quotes
	QuotedName             // a name in double quotes
	String                 // a literal in single quotes or dollar quotes
	Number
	Symbol // one character of an operator or of punctuation, or the .. of a range in PL/pgSQL
)

// A Token is one piece of SQL.
type Token struct {
	Kind Kind
	// Text is the token as it is written.
	Text string
	// Value is a word in lower case, or what stands between quotes. Backslash escapes stay as they are.
	Value string
	// Offset counts bytes from 0, and Line counts from 1.
	Offset, Line int
}

// Is reports whether the token is a certain keyword or symbol, given in lower case.
func (t Token) Is(text string) bool { return (t.Kind == Word || t.Kind == Symbol) && t.Value == text }

// IsName reports whether the token can name a table, column or function.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == QuotedName }

// Mentions reports whether a name is among the Names of SQL.
func Mentions(sql, name string) bool { return slices.Contains(Names(sql), name) }

// Names returns the words and quoted names of SQL, as PostgreSQL reads them. A word is also
// given as it is written, since an expression that is just a column's name needs no quotes.
func Names(sql string) []string {
	var names []string
	for _, token := range Tokens(sql) {
		if token.IsName() {
			names = append(names, token.Value)
		}
		if token.Kind == Word && token.Text != token.Value {
			names = append(names, token.Text)
		}
	}
	return names
}

// Tokens splits SQL. A quote or comment that is never closed runs to the end.
func Tokens(sql string) []Token {
	var tokens []Token
	for offset, line := 0, 1; offset < len(sql); {
		rest := sql[offset:]
		length := gapLength(rest)
		if length == 0 {
			token := firstToken(rest)
			token.Offset = offset
			token.Line = line
			tokens = append(tokens, token)
			length = len(token.Text)
		}
		line += strings.Count(rest[:length], "\n")
		offset += length
	}
	return tokens
}

var (
	spaceOrLineComment = regexp.MustCompile(`^(?:[ \t\n\r\f\v]+|--[^\n\r]*)`)
	word               = regexp.MustCompile(`^[A-Za-z_[:^ascii:]][\w$[:^ascii:]]*`)
	number             = regexp.MustCompile(`^\.?\d(?:[eE][+-]\d|[\w.])*`)
	dollarQuote        = regexp.MustCompile(`^\$(?:[A-Za-z_[:^ascii:]][\w[:^ascii:]]*)?\$`)
	openingQuote       = regexp.MustCompile(`^(?i:[ebxn]?'|u&['"]|")`)
)

// gapLength measures the white space or comment with which SQL begins. Block comments nest.
func gapLength(sql string) int {
	if !strings.HasPrefix(sql, "/*") {
		return len(spaceOrLineComment.FindString(sql))
	}
	depth := 0
	for i := 0; i+1 < len(sql); i++ {
		switch sql[i : i+2] {
		case "/*":
			depth++
			i++
		case "*/":
			depth--
			i++
		}
		if depth == 0 {
			return i + 1
		}
	}
	return len(sql)
}

func firstToken(sql string) Token {
	if opening := openingQuote.FindString(sql); opening != "" {
		return quoted(sql, opening)
	}
	if tag := dollarQuote.FindString(sql); tag != "" {
		body, after, _ := strings.Cut(sql[len(tag):], tag)
		return Token{Kind: String, Text: sql[:len(sql)-len(after)], Value: body}
	}
	if text := word.FindString(sql); text != "" {
		return Token{Kind: Word, Text: text, Value: strings.Map(lowerASCII, text)}
	}
	if strings.HasPrefix(sql, "..") {
		return Token{Kind: Symbol, Text: "..", Value: ".."}
	}
	if text := number.FindString(sql); text != "" {
		text, _, _ = strings.Cut(text, "..")
		return Token{Kind: Number, Text: text, Value: text}
	}
	return Token{Kind: Symbol, Text: sql[:1], Value: sql[:1]}
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// quoted reads a string or a name, in which a doubled quote stands for one.
func quoted(sql, opening string) Token {
	quote := opening[len(opening)-1:]
	token := Token{Kind: String, Text: sql, Value: sql[len(opening):]}
	if quote == `"` {
		token.Kind = QuotedName
	}
	hasEscapes := strings.EqualFold(opening, "e'")
	for i := len(opening); i < len(sql); i++ {
		if hasEscapes && sql[i] == '\\' || strings.HasPrefix(sql[i:], quote+quote) {
			i++
		} else if sql[i] == quote[0] {
			token.Text = sql[:i+1]
			token.Value = strings.ReplaceAll(sql[len(opening):i], quote+quote, quote)
			break
		}
	}
	return token
}

// Rewrite returns SQL with other text in place of some of its tokens, which are given by their index.
func Rewrite(sql string, tokens []Token, texts map[int]string) string {
	var b strings.Builder
	copied := 0
	for i, token := range tokens {
		text, replaced := texts[i]
		if replaced {
			b.WriteString(sql[copied:token.Offset])
			b.WriteString(text)
			copied = token.Offset + len(token.Text)
		}
	}
	return b.String() + sql[copied:]
}
