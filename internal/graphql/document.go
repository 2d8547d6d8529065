package graphql

import (
	"strconv"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/lexer"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"
	"github.com/vektah/gqlparser/v2/validator/core"
	"github.com/vektah/gqlparser/v2/validator/rules"
)

// document parses and validates a query's text.
func (s *schema) document(text string) (*ast.QueryDocument, gqlerror.List) {
	if doc, cached := s.documents.get(text); cached {
		return doc, nil
	}
	source := &ast.Source{Input: text}
	tokens, errs := measure(source)
	if errs != nil {
		return nil, errs
	}
	doc, err := parser.ParseQuery(source)
	if err != nil {
		return nil, coded(codeUnparsable, gqlerror.WrapIfUnwrapped(err))
	}
	validation := rules.NewDefaultRules()
	validation.AddRule("WideIntegers", allowWideIntegers)
	if errs := validator.ValidateWithRules(s.ast, doc, validation); len(errs) > 0 {
		return nil, coded(codeInvalid, errs...)
	}
	s.documents.add(text, doc, 2*len(text)+tokens*tokenBytes)
	return doc, nil
}

// measure counts the tokens. It refuses a large text before validation, parts of which take quadratic time.
func measure(source *ast.Source) (tokens int, errs gqlerror.List) {
	var nesting, parentheses, fields int
	scanner := lexer.New(source)
	for tokens := range maxTokens {
		token, err := scanner.ReadToken()
		if err != nil {
			return 0, coded(codeUnparsable, gqlerror.WrapIfUnwrapped(err))
		}
		switch token.Kind {
		case lexer.EOF:
			return tokens, nil
		case lexer.BraceL, lexer.BracketL:
			nesting++
		case lexer.BraceR, lexer.BracketR:
			nesting--
		case lexer.ParenL:
			parentheses++
		case lexer.ParenR:
			parentheses--
		case lexer.Name:
			if len(token.Value) > maxNameBytes {
				return 0, refusal(codeLimit, &token.Pos, "a name is longer than %d characters", maxNameBytes)
			}
			if parentheses == 0 {
				fields++
			}
		}
		if nesting > maxNesting {
			return 0, refusal(codeLimit, &token.Pos, "the query nests more than %d brackets", maxNesting)
		}
		if fields > maxFields {
			return 0, tooManyFields(&token.Pos)
		}
	}
	return 0, refusal(codeLimit, nil, "the query has more than %d tokens: pass long lists as variables", maxTokens)
}

func tooManyFields(at *ast.Position) gqlerror.List {
	return refusal(codeLimit, at, "the query has more than %d fields and aliases", maxFields)
}

// allowWideIntegers relabels integers beyond 64 bits, for which the validator would refuse the object around them.
// The compiler reads only their text.
func allowWideIntegers(events *core.Events, _ core.AddErrFunc) {
	events.OnValue(func(_ *core.Walker, v *ast.Value) {
		if v.Kind != ast.IntValue {
			return
		}
		if _, err := strconv.ParseInt(v.Raw, 10, 64); err != nil {
			v.Kind = ast.FloatValue
		}
	})
}
