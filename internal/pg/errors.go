package pg

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/config"
)

// PostgreSQL's error codes, and classes of them.
const (
	CodeUnsupported      = "0A"
	CodeCardinality      = "21"
	CodeBadData          = "22"
	CodeConstraint       = "23"
	CodeNotNull          = "23502"
	CodeCheck            = "23514"
	CodeReadOnly         = "25006"
	CodeLogin            = "28"
	CodeDependents       = "2B"
	CodeTransactionEnded = "2D"
	CodeRoutine          = "2F"
	CodeNoDatabase       = "3D"
	CodeNoSchema         = "3F"
	CodeSerialization    = "40001"
	CodeDeadlock         = "40P01"
	CodeBadSQL           = "42"
	CodeNoPrivilege      = "42501"
	CodeGrouping         = "42803"
	CodeUndefinedTable   = "42P01"
	CodeViewMismatch     = "42P16"
	CodeWindowing        = "42P20"
	CodeNoConnections    = "53300"
	CodeTooLarge         = "54"
	CodeWrongState       = "55000"
	CodeLockTimeout      = "55P03"
	CodeCancelled        = "57014"
	CodeRaised           = "P0"
)

// An Error is a failure of the database, or of the way to it.
type Error struct {
	// Step says what was being done, as in "writing the stream transfers".
	Step string
	Err  error
	// Permanent means that trying again will not help: a person is needed.
	Permanent bool
}

func (e *Error) Unwrap() error { return e.Err }

func (e *Error) Error() string {
	message := fmt.Sprintf("database: %s: %v", e.Step, e.Err)
	server := ServerError(e.Err)
	if server == nil {
		return message
	}
	if server.Detail != "" {
		message += fmt.Sprintf(": %.300s", server.Detail)
	}
	// Other hints, such as to use CASCADE, are for the author of the statement.
	if server.Hint != "" && HasCode(server, CodeNoPrivilege, CodeWrongState) {
		message += ": " + server.Hint
	}
	return message
}

// An obstacle is a state of the database that only a person can change.
type obstacle struct{ error }

func (o obstacle) Unwrap() error { return o.error }

// Permanent returns an error that makes its transaction's Error permanent.
func Permanent(format string, args ...any) error { return obstacle{fmt.Errorf(format, args...)} }

// An Answer is an error that is about the request, not the database. A transaction returns it as it is.
type Answer string

func (a Answer) Error() string { return string(a) }

// Blame makes an *Error of the failure of a step. Answers and mistakes in the config stay as they are.
func Blame(step string, err error) error {
	_, blamed := errors.AsType[*Error](err)
	_, answered := errors.AsType[Answer](err)
	_, misconfigured := errors.AsType[*config.Error](err)
	if err == nil || blamed || answered || misconfigured {
		return err
	}
	return &Error{Step: step, Err: err, Permanent: IsPermanent(err)}
}

// IsPermanent reports whether a failed statement would fail again.
func IsPermanent(err error) bool {
	_, obstructed := errors.AsType[obstacle](err)
	return obstructed || HasCode(err,
		CodeUnsupported, CodeBadData, CodeConstraint, CodeLogin, CodeDependents, CodeNoDatabase, CodeNoSchema, CodeBadSQL, CodeTooLarge)
}

// ServerError returns PostgreSQL's own error within err, or nil.
func ServerError(err error) *pgconn.PgError {
	server, _ := errors.AsType[*pgconn.PgError](err)
	return server
}

// HasCode reports whether PostgreSQL's error code begins with one of the prefixes.
func HasCode(err error, prefixes ...string) bool {
	server := ServerError(err)
	return server != nil && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(server.Code, prefix) })
}

// RefusesRow reports whether an error comes from a row's values: a subquery that gives the row several results,
// bad data, a NULL or failed check, a value too large, or an exception in a user's function.
func RefusesRow(err error) bool {
	return HasCode(err, CodeCardinality, CodeBadData, CodeNotNull, CodeCheck, CodeTooLarge, CodeRaised)
}
