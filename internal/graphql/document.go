package graphql

import (
	"context"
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
func (s *schema) document(ctx context.Context, text string) (*ast.QueryDocument, gqlerror.List) {
	if doc, cached := s.documents.Get(ctx, text); cached {
		return doc, nil
	}
	source := &ast.Source{Input: text}
	if errs := measure(source); errs != nil {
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
	if len(text) <= maxCachedBytes {
		s.documents.Add(ctx, text, doc)
	}
	return doc, nil
}

// measure refuses a large text before validation, parts of which take quadratic time.
func measure(source *ast.Source) gqlerror.List {
	var nesting, parentheses, fields int
	scanner := lexer.New(source)
	for range maxTokens {
		token, err := scanner.ReadToken()
		if err != nil {
			return coded(codeUnparsable, gqlerror.WrapIfUnwrapped(err))
		}
		switch token.Kind {
		case lexer.EOF:
			return nil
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
				return refusal(codeLimit, &token.Pos, "a name is longer than %d characters", maxNameBytes)
			}
			if parentheses == 0 {
				fields++
			}
		}
		if nesting > maxNesting {
			return refusal(codeLimit, &token.Pos, "the query nests more than %d brackets", maxNesting)
		}
		if fields > maxFields {
			return tooManyFields(&token.Pos)
		}
	}
	return refusal(codeLimit, nil, "the query has more than %d tokens: pass long lists as variables", maxTokens)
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
