package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/value"
)

// abandonAfter is how long a cancelled attempt may take to end. The fence stops one that outstays it.
const abandonAfter = 5 * time.Second

// A worker runs one job, again and again, until it is done or stopped.
type worker struct {
	job     Job
	epoch   int64
	tracker *status.Tracker
	stop    context.CancelFunc
	ended   chan struct{}
}

func (w *worker) hasEnded() bool {
	select {
	case <-w.ended:
		return true
	default:
		return false
	}
}

func (s *Supervisor) start(ctx context.Context, job Job, epoch int64, tracker *status.Tracker) *worker {
	ctx, stop := context.WithCancel(ctx)
	w := &worker{job: job, epoch: epoch, tracker: tracker, stop: stop, ended: make(chan struct{})}
	tracker.Advanced()
	tracker.Update(func(st *status.Stream) { st.State, st.CaughtUp = status.Starting, false })
	go func() {
		defer s.Nudge()
		defer close(w.ended)
		s.keepRunning(ctx, w)
		<-ctx.Done()
		tracker.Update(func(st *status.Stream) { st.State, st.Detail = status.Stopped, "" })
	}()
	return w
}

func (s *Supervisor) keepRunning(ctx context.Context, w *worker) {
	for failures := uint64(0); ; {
		pace, began := s.pace(), time.Now()
		err := attempt(ctx, w, pace.StaleAfter)
		wait := tickInterval / 10
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			w.tracker.Update(func(st *status.Stream) { st.State, st.Detail, st.Stale = status.Done, "", false })
			s.Nudge()
			return
		case errors.Is(err, store.ErrConflict), errors.Is(err, store.ErrNotOwner):
			s.Nudge()
		default:
			if w.tracker.Quiet() < time.Since(began) && time.Since(began) >= pace.InitialBackoff {
				failures = 0
			}
			wait = s.fail(w, err, pace, failures)
			failures++
		}
		if source.Sleep(ctx, wait) != nil {
			return
		}
	}
}

// fail shows an error, and returns how long to wait.
func (s *Supervisor) fail(w *worker, err error, pace config.Supervisor, failures uint64) time.Duration {
	failure := Describe(err, w.job.Kind)
	state, backoff := status.Retrying, retry.WithCappedDuration(pace.MaxBackoff, retry.NewExponential(pace.InitialBackoff))
	if !failure.Retryable {
		state, backoff = status.Failed, retry.NewConstant(pace.MaxBackoff)
	}
	wait, _ := retry.WithJitterPercent(20, backoff)(min(failures, 30))
	if w.job.Kind == status.KindWebhook { // a source's transport keeps such waits itself, for each endpoint
		wait = max(wait, source.Classify(err).Wait)
	}
	stale := errors.Is(err, errStale) || w.tracker.Quiet() >= pace.StaleAfter
	w.tracker.Update(func(st *status.Stream) {
		st.State, st.LastError, st.Detail, st.Stale = state, &failure, "", stale
		st.RestartCount++
	})
	s.observe(w.job.Name, failure.Phase)
	slog.Error(string(state), w.job.noun(), w.job.Name, "phase", failure.Phase, "endpoint", failure.Endpoint, "error", failure.Message, "wait", wait.Round(time.Millisecond).String())
	s.Nudge()
	return wait
}

var errStale = errors.New("stale")

// attempt runs a job once, and cancels it if it goes stale.
func attempt(ctx context.Context, w *worker, staleAfter time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	result := make(chan error, 1)
	go func() { result <- Guard(func() error { return w.job.Run(ctx, w.tracker) })() }()
	for wait := staleAfter; ctx.Err() == nil; wait = staleAfter - w.tracker.Quiet() {
		if wait <= 0 {
			cancel(fmt.Errorf("%w: for %s it has neither advanced nor seen the node's head move", errStale, staleAfter))
			break
		}
		select {
		case err := <-result:
			return err
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	select {
	case <-result:
	case <-time.After(abandonAfter):
	}
	return context.Cause(ctx)
}

type panicked struct{ message string }

func (p *panicked) Error() string {
	return "a bug in indexerd, whose trace is in the log: " + p.message
}

// Guard turns a panic in work into an error, so that it stays within its job. Every goroutine of a job needs it.
func Guard(work func() error) func() error {
	return func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = &panicked{fmt.Sprint(cause)}
				slog.Error("panic", "error", err, "stack", string(debug.Stack()))
			}
		}()
		return work()
	}
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Describe normalizes the error of a job.
func Describe(err error, kind status.Kind) status.Error {
	remote := source.Classify(err)
	e := status.Error{Message: value.Clean(err.Error()), Phase: status.PhaseFetch, Retryable: !remote.Permanent, Endpoint: remote.Endpoint, Time: time.Now()}
	database, blamed := errors.AsType[*store.Error](err)
	switch {
	case is[*store.InvalidRecord](err):
		e.Phase, e.Retryable = status.PhaseDecode, false
	case blamed:
		e.Phase, e.Retryable = status.PhaseDatabase, !database.Permanent
	case is[*config.Error](err), is[*store.WrongChain](err):
		e.Phase, e.Retryable = status.PhaseStart, false
	case is[*panicked](err):
		e.Phase, e.Retryable = status.PhaseSupervisor, false
	case errors.Is(err, errStale):
		e.Phase = status.PhaseSupervisor
	case kind == status.KindWebhook:
		e.Phase = status.PhaseDeliver
	}
	return e
}
