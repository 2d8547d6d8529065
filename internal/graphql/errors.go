package graphql

import (
	"fmt"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
)

// The values of an error's extensions.code. gqlgen's transports know the first two.
const (
	codeInvalid     = "GRAPHQL_VALIDATION_FAILED"
	codeUnparsable  = "GRAPHQL_PARSE_FAILED"
	codeLimit       = "LIMIT_EXCEEDED"
	codeTimeout     = "TIMEOUT"
	codeUnavailable = "UNAVAILABLE"
)

// refusal returns an error that is meant for the client. The position may be nil.
func refusal(code string, at *ast.Position, format string, args ...any) gqlerror.List {
	err := &gqlerror.Error{Message: fmt.Sprintf(format, args...)}
	if at != nil {
		err.Locations = []gqlerror.Location{{Line: at.Line, Column: at.Column}}
	}
	return coded(code, err)
}

func coded(code string, errs ...*gqlerror.Error) gqlerror.List {
	for _, err := range errs {
		err.Extensions = map[string]any{"code": code}
	}
	return errs[:min(len(errs), maxErrors)]
}

func busy() gqlerror.List { return refusal(codeUnavailable, nil, "the server is busy: try again") }

func tooLarge() gqlerror.List {
	return refusal(codeLimit, nil, "the answer is larger than %d MiB: ask for fewer rows or fields", maxResponseBytes>>20)
}
