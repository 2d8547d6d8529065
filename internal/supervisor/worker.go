package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/indexerd/indexerd/internal/backoff"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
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
	var failures streak
	for {
		failures.restart()
		err := s.attempt(ctx, w)
		wait := tickInterval / 10
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			w.tracker.Update(func(st *status.Stream) { st.State, st.Detail, st.Stale = status.Done, "", false })
			s.Nudge()
			return
		case IsConflict(err):
			s.Nudge()
		default:
			_, wait = s.fail(w, err, &failures)
		}
		if source.Sleep(ctx, wait) != nil {
			return
		}
	}
}

// IsConflict reports whether an error only means that the job has to start again from what is stored.
func IsConflict(err error) bool {
	return errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotOwner)
}

// A streak counts the failures in a row between which a job made no progress.
type streak struct {
	failures uint64
	began    time.Time
}

func (s *streak) restart() { s.began = time.Now() }

// fail shows an error, and returns the job's state and how long it should wait.
func (s *Supervisor) fail(w *worker, err error, streak *streak) (status.State, time.Duration) {
	const longestStreak = 30
	pace := s.pace()
	lasted := time.Since(streak.began)
	if w.tracker.Quiet() < lasted && lasted >= pace.InitialBackoff {
		streak.failures = 0
	}
	failure := Describe(err, w.job.Kind)
	state := status.Retrying
	first := pace.InitialBackoff
	if !failure.Retryable {
		state = status.Failed
		first = pace.MaxBackoff
	}
	wait, _ := backoff.Doubling(first, pace.MaxBackoff)(streak.failures)
	streak.failures = min(streak.failures+1, longestStreak)
	if w.job.Kind == status.KindWebhook { // a source's transport keeps such waits itself, for each endpoint
		wait = max(wait, source.Classify(err).Wait)
	}
	stale := errors.Is(err, errStale) || w.tracker.Quiet() >= pace.StaleAfter
	w.tracker.Update(func(st *status.Stream) {
		st.State = state
		st.LastError = &failure
		st.Detail = ""
		st.Stale = stale
		st.RestartCount++
	})
	s.observe(w.job.Name, failure.Phase)
	slog.Error(string(state), w.job.noun(), w.job.Name, "phase", failure.Phase, "endpoint", failure.Endpoint, "error", failure.Message, "wait", wait.Round(time.Millisecond).String())
	s.Nudge()
	return state, wait
}

// An Attempt is one run of a job.
type Attempt struct {
	*status.Tracker
	// Retry shows an error as if it had ended the attempt, and waits out the backoff.
	// It is for a job that has other work under way, which a new attempt would cut short.
	Retry func(ctx context.Context, err error) error
}

func (s *Supervisor) newAttempt(w *worker) *Attempt {
	failures := streak{began: time.Now()}
	return &Attempt{Tracker: w.tracker, Retry: func(ctx context.Context, err error) error {
		defer failures.restart()
		state, wait := s.fail(w, err, &failures)
		defer w.tracker.Hold(state)()
		return source.Sleep(ctx, wait)
	}}
}

var errStale = errors.New("stale")

// attempt runs a job once, and cancels it if it goes stale.
func (s *Supervisor) attempt(ctx context.Context, w *worker) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	staleAfter := s.pace().StaleAfter
	result := make(chan error, 1)
	go func() { result <- source.Guard(func() error { return w.job.Run(ctx, s.newAttempt(w)) }) }()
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
