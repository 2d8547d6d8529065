package graphql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
)

// The values of an error's extensions.code.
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

// coded keeps the first few errors, and the start of each, since some quote the whole request.
func coded(code string, errs ...*gqlerror.Error) gqlerror.List {
	errs = slices.Clone(errs[:min(len(errs), maxErrors)])
	for _, err := range errs {
		err.Message = fmt.Sprintf("%.*s", maxErrorLength, err.Message)
		err.Extensions = map[string]any{"code": code}
	}
	return errs
}

func codeOf(errs gqlerror.List) string {
	if errs == nil {
		return ""
	}
	code, _ := errs[0].Extensions["code"].(string)
	return code
}

// malformed reports whether errors say that a request is wrong in itself.
func malformed(errs gqlerror.List) bool {
	return codeOf(errs) == codeInvalid || codeOf(errs) == codeUnparsable
}

func busy() gqlerror.List { return refusal(codeUnavailable, nil, "the server is busy: try again") }

// PostgreSQL's error codes that matter here, and classes of them.
const (
	classData             = "22"
	classRollback         = "40"
	classAccess           = "42" // a missing table, column or operator
	classLimit            = "54"
	serializationFailure  = "40001" // under READ COMMITTED, only a standby's conflict with recovery
	insufficientPrivilege = "42501"
	tooManyConnections    = "53300"
	queryCanceled         = "57014"
)

// hasState reports whether PostgreSQL gave an error of some code or class.
func hasState(err error, prefix string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(pgErr.Code, prefix)
}

// mayPass reports whether a statement may have failed only because its table was being replaced,
// or because a read replica had to apply a change that the statement stood in the way of.
func mayPass(err error) bool {
	return errors.Is(err, errInterrupted) || hasState(err, classRollback) || hasState(err, classAccess) && !outgrown(err)
}

// explain tells the client what kind of error happened. Its text goes only to the log.
func (e *engine) explain(err error, advice string) gqlerror.List {
	switch {
	case errors.Is(err, errBusy), errors.Is(err, errInterrupted), errors.Is(err, context.Canceled):
		return busy()
	case errors.Is(err, errTooLarge), outgrown(err), hasState(err, classLimit):
		return refusal(codeLimit, nil, "the answer is larger than %d MiB: ask for fewer rows or fields", maxResponseBytes>>20)
	case hasState(err, queryCanceled):
		return refusal(codeTimeout, nil, "the query took longer than %s: %s", e.timeout(), cmp.Or(advice, "filter and order by indexed columns"))
	}
	e.loggingFailures.Do(func() { e.log.Error("GraphQL query failed", "error", err) })
	switch {
	case hasState(err, classData):
		return refusal(codeInvalid, nil, "a value, pattern or cursor is not valid for its column, or a view failed to compute one")
	case hasState(err, serializationFailure):
		return refusal(codeUnavailable, nil, "the read replica cancelled the query to apply changes: try again, or turn on its hot_standby_feedback")
	case hasState(err, tooManyConnections):
		return refusal(codeUnavailable, nil, "the database allows no more connections: raise the role's CONNECTION LIMIT, or max_connections")
	case hasState(err, insufficientPrivilege):
		return refusal(codeUnavailable, nil, "the database's role lacks a privilege, or a table has FORCE ROW LEVEL SECURITY, which would hide rows: the log names the table")
	}
	return refusal(codeUnavailable, nil, "the database could not answer: try again")
}
