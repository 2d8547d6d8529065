package supervisor

import (
	"errors"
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

// Describe normalizes the error of a job.
func Describe(err error, kind status.Kind) status.Error {
	remote := source.Classify(err)
	e := status.Error{Message: value.Clean(err.Error()), Phase: status.PhaseFetch, Retryable: !remote.Permanent, Endpoint: remote.Endpoint, Time: time.Now()}
	database, blamed := errors.AsType[*pg.Error](err)
	switch {
	case is[*store.InvalidRecord](err):
		e.Phase, e.Retryable = status.PhaseDecode, false
	case blamed:
		e.Phase, e.Retryable = status.PhaseDatabase, !database.Permanent
	case is[*config.Error](err), is[*store.WrongChain](err):
		e.Phase, e.Retryable = status.PhaseStart, false
	case is[*source.Panic](err):
		e.Phase, e.Retryable = status.PhaseSupervisor, false
	case errors.Is(err, errStale):
		e.Phase = status.PhaseSupervisor
	case kind == status.KindWebhook:
		e.Phase = status.PhaseDeliver
	}
	return e
}
