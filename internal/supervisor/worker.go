package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/indexerd/indexerd/internal/backoff"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
)

const (
	// abandonAfter is how long a cancelled attempt may take to end. The fence stops an attempt that takes longer.
	abandonAfter = 5 * time.Second
	// conflictPause comes before a job starts again from what is stored.
	conflictPause = 50 * time.Millisecond
)

var errStale = errors.New("stale")

// A host is what a worker needs of its supervisor.
type host interface {
	pace() config.Supervisor
	// observe is told of every error that stops an attempt.
	observe(job string, phase status.Phase)
	Nudge()
}

// A worker runs one job, again and again, until the job is done or the worker is stopped. A paused job is only watched.
type worker struct {
	job     Job
	tracker *status.Tracker
	host    host
	// epoch and paused are those of the lease when the worker started.
	epoch  int64
	paused bool

	stop  context.CancelFunc
	ended chan struct{}
}

// start runs the worker in the background.
func (w *worker) start(ctx context.Context) {
	ctx, w.stop = context.WithCancel(ctx)
	w.ended = make(chan struct{})
	w.tracker.Start()
	go func() {
		defer w.host.Nudge()
		defer close(w.ended)
		if w.paused {
			w.show(status.Paused)
			w.watch(ctx, w.job.Watch)
		} else {
			w.keepRunning(ctx)
		}
		<-ctx.Done()
		w.show(status.Stopped)
	}()
}

func (w *worker) hasEnded() bool {
	select {
	case <-w.ended:
		return true
	default:
		return false
	}
}

// show puts the job in a state in which the job does nothing.
func (w *worker) show(state status.State) {
	w.tracker.Update(func(st *status.Stream) {
		st.State = state
		st.Detail = ""
		st.Stale = false
	})
}

// keepRunning returns when the job is done, or ctx has ended.
func (w *worker) keepRunning(ctx context.Context) {
	var failures streak
	for ctx.Err() == nil {
		failures.began = time.Now()
		err := w.attempt(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			w.show(status.Done)
			w.host.Nudge()
			return
		case IsConflict(err):
			w.host.Nudge()
			_ = source.Sleep(ctx, conflictPause) // the loop sees that ctx has ended
		default:
			w.backOff(ctx, w.fail(err, &failures))
		}
	}
}

// attempt runs the job once, and cancels the job if it goes stale.
func (w *worker) attempt(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	result := make(chan error, 1)
	go func() {
		result <- source.Guard(func() error { return w.job.Run(ctx, w.newAttempt()) })
	}()

	// A job that was stale before this attempt gets the whole time again.
	staleAfter := w.host.pace().StaleAfter
	patience := staleAfter
	for patience > 0 && ctx.Err() == nil {
		select {
		case err := <-result:
			return err
		case <-time.After(patience):
		case <-ctx.Done():
		}
		patience = staleAfter - w.tracker.Quiet()
	}
	cancel(fmt.Errorf("%w: for %s it has neither advanced nor seen the node's head move", errStale, staleAfter))
	select {
	case <-result:
	case <-time.After(abandonAfter):
	}
	return context.Cause(ctx)
}

func (w *worker) newAttempt() *Attempt {
	failures := streak{began: time.Now()}
	retry := func(ctx context.Context, err error) error {
		failure := w.fail(err, &failures)
		release := w.tracker.Hold(stateAfter(failure))
		defer release()
		err = source.Sleep(ctx, time.Until(failure.RetryAt))
		failures.began = time.Now()
		return err
	}
	return &Attempt{Tracker: w.tracker, Retry: retry}
}

// A streak counts the failures in a row between which a job made no progress.
type streak struct {
	failures uint64
	// began is when the try that is under way did.
	began time.Time
}

// fail shows and logs an error, and returns the error with the time of the next try.
func (w *worker) fail(err error, streak *streak) status.Error {
	pace := w.host.pace()
	quiet, lasted := w.tracker.Quiet(), time.Since(streak.began)
	// A job that advances a little and at once fails again would otherwise never slow down.
	if quiet < lasted && lasted >= pace.InitialBackoff {
		streak.failures = 0
	}
	failure := Describe(err, w.job.Kind)
	first := pace.InitialBackoff
	if !failure.Retryable {
		first = pace.MaxBackoff
	}
	wait, _ := backoff.Doubling(first, pace.MaxBackoff)(streak.failures)
	streak.failures++
	// A source's transport keeps a node's Retry-After itself, for each endpoint.
	if !w.job.fillsTable() {
		wait = max(wait, source.Classify(err).Wait)
	}
	failure.RetryAt = failure.Time.Add(wait)

	// The error is counted and logged first, so that whoever sees it in status finds it in the metrics and the log.
	state := stateAfter(failure)
	w.host.observe(w.job.Name, failure.Phase)
	slog.Error(string(state), w.job.noun(), w.job.Name,
		"phase", failure.Phase, "endpoint", failure.Endpoint, "error", failure.Message, "wait", wait.Round(time.Millisecond).String())
	w.tracker.Update(func(st *status.Stream) {
		st.State = state
		st.LastError = &failure
		st.Detail = ""
		st.Stale = errors.Is(err, errStale) || quiet >= pace.StaleAfter
		st.RestartCount++
	})
	w.host.Nudge()
	return failure
}

func stateAfter(failure status.Error) status.State {
	if failure.Retryable {
		return status.Retrying
	}
	return status.Failed
}

// backOff waits for the next try. While the database is at fault, the node may be asked how far the job is falling behind.
func (w *worker) backOff(ctx context.Context, failure status.Error) {
	ctx, cancel := context.WithDeadline(ctx, failure.RetryAt)
	defer cancel()
	if failure.Phase == status.PhaseDatabase {
		w.watch(ctx, w.job.WatchHead)
	}
	<-ctx.Done()
}

// watch runs a watcher, which may be nil, until ctx ends. A failure to watch is no failure of the job.
func (w *worker) watch(ctx context.Context, watcher Watcher) {
	if watcher == nil {
		return
	}
	pace := w.host.pace()
	waits := backoff.Doubling(pace.InitialBackoff, pace.MaxBackoff)
	for failures := uint64(0); ; failures++ {
		err := source.Guard(func() error { return watcher(ctx, w.tracker) })
		if ctx.Err() != nil {
			return
		}
		slog.Warn("the lag of a job that is not running cannot be told", w.job.noun(), w.job.Name, "error", err)
		wait, _ := waits(failures)
		if source.Sleep(ctx, wait) != nil {
			return
		}
	}
}
