package projection

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
)

// failureMark tells the errors that the loop passes on from a rule.
const failureMark = "ixd_rule"

// A Failure is an error in a rule that does not reject the event, and so keeps the projection from going on.
type Failure struct {
	Stream        string
	Height, Index int64
	// Context is PostgreSQL's call stack, and Seconds how long the event had run.
	Context string
	Seconds float64

	cause *pgconn.PgError
}

// failureOf returns nil for an error that did not come from a rule.
func failureOf(err error) *Failure {
	server := pg.ServerError(err)
	if server == nil || server.ConstraintName != failureMark {
		return nil
	}
	f := &Failure{cause: server}
	if json.Unmarshal([]byte(server.Detail), f) != nil {
		return nil //nolint:nilerr // a detail that is not the loop's shows that the error is not the loop's
	}
	return f
}

func (f *Failure) Error() string {
	event := fmt.Sprintf("the event at height %d, index %d", f.Height, f.Index)
	if f.cause.Code == pg.CodeCancelled {
		return event + " has outlasted database.timeout"
	}
	return strings.TrimSpace(fmt.Sprintf("%s: %s (SQLSTATE %s). %s", event, f.cause.Message, f.cause.Code, f.cause.Hint))
}

func (f *Failure) lasted() time.Duration { return time.Duration(f.Seconds * float64(time.Second)) }

// isMistake reports whether only other statements can get past the event.
func (f *Failure) isMistake() bool {
	return pg.HasCode(f.cause, pg.CodeBadSQL, pg.CodeUnsupported, pg.CodeTransactionEnded, pg.CodeRoutine, pg.CodeCancelled)
}

// ruleLine matches a rule's frame in a call stack, in whichever language the server speaks.
var ruleLine = regexp.MustCompile(`ixd_\d+_rule_\d+\(record\)\D*(\d+)`)

func (f *Failure) line() int {
	match := ruleLine.FindStringSubmatch(f.Context)
	if match == nil {
		return 1
	}
	line, _ := strconv.Atoi(match[1]) // it has only digits
	return line
}

// Locate gives a Failure the line of its rule. Only a mistake becomes a *config.Error, and so fails the job. Other errors stay as they are.
func Locate(err error, wanted config.Projection) error {
	f, ok := errors.AsType[*Failure](err)
	if !ok {
		return err
	}
	for _, r := range wanted.Rules {
		if r.Name != f.Stream {
			continue
		}
		located := r.Body.Errorf(f.line(), "%s", f.Error())
		if f.isMistake() {
			return located
		}
		return &pg.Error{Step: "applying the rules of " + wanted.Name, Err: errors.New(located.Error())}
	}
	return err
}
