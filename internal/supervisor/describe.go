package supervisor

import (
	"errors"
	"regexp"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/value"
)

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// grpcFraming is what grpc-go puts around the words of an error.
var grpcFraming = regexp.MustCompile(`rpc error: code = (\w+) desc = (?:connection error: desc = )?`)

// Describe turns the error of a job into what status shows.
func Describe(err error, kind status.Kind) status.Error {
	remote := source.Classify(err)
	e := status.Error{
		Message:   grpcFraming.ReplaceAllString(value.Clean(err.Error()), "$1: "),
		Endpoint:  remote.Endpoint,
		Retryable: !remote.Permanent,
		Time:      time.Now(),
	}
	database, databaseIsBlamed := errors.AsType[*pg.Error](err)
	switch {
	case is[*store.InvalidRecord](err):
		e.Phase = status.PhaseDecode
		e.Summary = "A record is invalid"
		e.Retryable = false
	case databaseIsBlamed:
		e.Phase = status.PhaseDatabase
		e.Summary = "The database " + symptom(e.Message, remote)
		e.Retryable = !database.Permanent
	case is[*config.Error](err):
		e.Phase = status.PhaseStart
		e.Summary = "The config has a mistake"
		e.Retryable = false
	case is[*store.WrongChain](err):
		e.Phase = status.PhaseStart
		e.Summary = "The node is on another chain"
		e.Retryable = false
	case is[*source.Panic](err):
		e.Phase = status.PhaseSupervisor
		e.Summary = "A bug in indexerd stopped the job"
		e.Retryable = false
	case errors.Is(err, errStale):
		e.Phase = status.PhaseSupervisor
		e.Summary = "Nothing has advanced for too long"
	case kind == status.KindWebhook:
		e.Phase = status.PhaseDeliver
		e.Summary = "The receiver " + symptom(e.Message, remote)
	case kind == status.KindSink:
		e.Phase = status.PhaseDeliver
		e.Summary = "The destination " + symptom(e.Message, remote)
	case kind == status.KindRollup, kind == status.KindProjection:
		e.Phase = status.PhaseDatabase
		e.Summary = "The " + string(kind) + " cannot go on"
	default:
		e.Phase = status.PhaseFetch
		e.Summary = "The node " + symptom(e.Message, remote)
	}
	return e
}

// symptoms go by an error's words, since gRPC and a plugin pass on nothing else of the network's errors.
var symptoms = []struct {
	words *regexp.Regexp
	plain string
}{
	{regexp.MustCompile(`connection refused|no route to host|network is unreachable`), "cannot be reached"},
	{regexp.MustCompile(`no such host|produced zero addresses`), "has a host name that cannot be found"},
	{regexp.MustCompile(`x509: |tls: `), "cannot make a secure connection"},
	{regexp.MustCompile(`no (complete )?answer|i/o timeout|deadline exceeded`), "does not answer in time"},
	{regexp.MustCompile(`connection reset|broken pipe|\bEOF\b`), "has dropped the connection"},
	{regexp.MustCompile(`no longer has the final checkpoint`), "no longer has the stored chain"},
	{regexp.MustCompile(`behind the checkpoint`), "is behind what is stored"},
	{regexp.MustCompile(`HTTP 40[13]\b|\b(Unauthenticated|PermissionDenied): `), "refuses access"},
	{regexp.MustCompile(`HTTP 404\b`), "does not know the URL"},
	{regexp.MustCompile(`HTTP 5\d\d\b|\b(Unavailable|Internal): `), "reports a failure of its own"},
}

// symptom completes a sentence that begins with whoever is to blame for an error.
func symptom(message string, remote source.Error) string {
	if remote.Wait > 0 {
		return "limits the rate of requests"
	}
	for _, s := range symptoms {
		if s.words.MatchString(message) {
			return s.plain
		}
	}
	return "did not do what was asked"
}
