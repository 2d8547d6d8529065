package supervisor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

var (
	testPace = config.Supervisor{InitialBackoff: time.Second, MaxBackoff: 30 * time.Second, StaleAfter: 5 * time.Minute}
	errDown  = errors.New("down")
)

// A rig is the host of one worker, in fake time.
type rig struct {
	t *testing.T
	*worker

	mu     sync.Mutex // guards the rest
	starts []time.Time
	phases []status.Phase
}

func (*rig) pace() config.Supervisor { return testPace }
func (*rig) Nudge()                  {}

func (r *rig) observe(_ string, phase status.Phase) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.phases = append(r.phases, phase)
}

// A script is a job's Run that also knows which attempt it is, from 0.
type script func(ctx context.Context, attempt *Attempt, n int) error

func newRig(t *testing.T, kind status.Kind, run script) *rig {
	r := &rig{t: t}
	job := Job{Name: "job", Kind: kind, Run: func(ctx context.Context, attempt *Attempt) error {
		r.mu.Lock()
		n := len(r.starts)
		r.starts = append(r.starts, time.Now())
		r.mu.Unlock()
		return run(ctx, attempt, n)
	}}
	r.worker = &worker{job: job, tracker: status.NewTracker(status.Blank(job.Name, kind)), host: r}
	return r
}

// runFor starts the worker if need be, lets some time pass, and returns the status.
func (r *rig) runFor(d time.Duration) status.Stream {
	if r.ended == nil {
		r.start(r.t.Context())
		r.t.Cleanup(func() { <-r.ended })
	}
	time.Sleep(d)
	synctest.Wait()
	return r.tracker.Snapshot()
}

// expectGaps compares the seconds between the starts of the first attempts, allowing for the jitter of a fifth.
func (r *rig) expectGaps(want ...float64) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.starts) <= len(want) {
		r.t.Fatalf("there were only %d attempts", len(r.starts))
	}
	for i, seconds := range want {
		gap := r.starts[i+1].Sub(r.starts[i]).Seconds()
		if gap < 0.8*seconds || gap > 1.2*seconds {
			r.t.Errorf("attempt %d came after %.2f s, not about %g", i+1, gap, seconds)
		}
	}
}

func (r *rig) attempts() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.starts)
}

func failing(err error) script {
	return func(context.Context, *Attempt, int) error { return err }
}

func TestTheBackoffDoublesUpToItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, status.KindEvents, failing(errDown))
		st := r.runFor(time.Hour)
		r.expectGaps(1, 2, 4, 8, 16, 30, 30)
		untilRetry := time.Until(st.LastError.RetryAt)
		if st.State != status.Retrying || !st.Stale || st.RestartCount != int64(r.attempts()) || untilRetry <= 0 || untilRetry > 36*time.Second {
			t.Errorf("got %+v, with a retry in %s", st, untilRetry)
		}
		if r.attempts() > 150 {
			t.Errorf("a long streak has lost its backoff: %d attempts", r.attempts())
		}
	})
}

func TestLastingProgressEndsAStreak(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, status.KindEvents, func(_ context.Context, attempt *Attempt, n int) error {
			if n == 4 {
				time.Sleep(2 * time.Second)
			}
			attempt.Advanced()
			return errDown
		})
		r.runFor(time.Minute)
		r.expectGaps(1, 2, 4, 8, 2+1, 2)
	})
}

func TestAnErrorThatNeedsAPersonWaitsLongestAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, status.KindEvents, func(_ context.Context, _ *Attempt, n int) error {
			if n < 2 {
				return source.Permanent(errDown)
			}
			return nil
		})
		if st := r.runFor(time.Second); st.State != status.Failed || !st.LastError.RecoveredAt.IsZero() {
			t.Errorf("got %+v", st)
		}
		st := r.runFor(time.Hour)
		r.expectGaps(30, 30)
		if st.State != status.Done || !st.Healthy() || st.LastError.RecoveredAt.IsZero() || r.attempts() != 3 {
			t.Errorf("got %+v after %d attempts", st, r.attempts())
		}
	})
}

func TestOnlyAWebhookKeepsARetryAfterItself(t *testing.T) {
	for kind, seconds := range map[status.Kind]float64{status.KindWebhook: 120, status.KindEvents: 1} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, kind, failing(source.Throttled(errDown, 2*time.Minute)))
			r.runFor(3 * time.Minute)
			r.expectGaps(seconds)
		})
	}
}

func TestAConflictIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, status.KindEvents, failing(fmt.Errorf("writing: %w", store.ErrConflict)))
		st := r.runFor(time.Second)
		r.expectGaps(0.05, 0.05)
		if !st.Healthy() || st.RestartCount > 0 || len(r.phases) > 0 {
			t.Errorf("got %+v", st)
		}
	})
}

func TestAPanicFailsOnlyItsJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, status.KindRollup, func(context.Context, *Attempt, int) error { panic("oops") })
		st := r.runFor(time.Second)
		if st.State != status.Failed || r.phases[0] != status.PhaseSupervisor || !strings.Contains(st.LastError.Message, "oops") {
			t.Errorf("got %+v", st)
		}
	})
}

func TestAJobIsStaleOnlyWhenItNeitherAdvancesNorIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, status.KindEvents, func(ctx context.Context, attempt *Attempt, n int) error {
			if n == 0 {
				time.Sleep(4 * time.Minute)
				attempt.Advanced()
				done := attempt.Busy("building indexes")
				time.Sleep(time.Hour)
				done()
			}
			<-ctx.Done()
			return ctx.Err()
		})
		if st := r.runFor(69*time.Minute - time.Second); !st.Healthy() {
			t.Errorf("got %+v", st)
		}
		if st := r.runFor(4 * time.Second); !st.Stale || st.LastError.Phase != status.PhaseSupervisor || r.attempts() != 2 {
			t.Errorf("got %+v after %d attempts", st, r.attempts())
		}
		if st := r.runFor(4 * time.Minute); !st.Stale || r.attempts() != 2 {
			t.Errorf("the second attempt did not get its time: %+v", st)
		}
	})
}

func TestAnAttemptThatIgnoresItsContextIsAbandoned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		r := newRig(t, status.KindEvents, func(context.Context, *Attempt, int) error {
			<-release
			return nil
		})
		r.runFor(time.Second)
		r.stop()
		if r.runFor(abandonAfter - time.Second); r.hasEnded() {
			t.Error("the worker did not wait for its attempt")
		}
		if st := r.runFor(time.Second); !r.hasEnded() || st.State != status.Stopped {
			t.Errorf("got %+v", st)
		}
	})
}

func TestRetryBacksOffWithinAnAttemptAndOutweighsOtherProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waits []time.Duration
		r := newRig(t, status.KindEvents, func(ctx context.Context, attempt *Attempt, _ int) error {
			time.AfterFunc(100*time.Millisecond, attempt.Advanced)
			for range 3 {
				began := time.Now()
				if err := attempt.Retry(ctx, errDown); err != nil {
					return err
				}
				waits = append(waits, time.Since(began))
			}
			return nil
		})
		if st := r.runFor(500 * time.Millisecond); st.State != status.Retrying || !st.LastError.RecoveredAt.IsZero() {
			t.Errorf("got %+v", st)
		}
		st := r.runFor(time.Minute)
		if st.State != status.Done || st.RestartCount != 3 || r.attempts() != 1 || waits[2] < 3*time.Second {
			t.Errorf("got %+v after %d attempts and the waits %v", st, r.attempts(), waits)
		}
	})
}

func TestAJobIsWatchedWhilePausedOrWithoutItsDatabase(t *testing.T) {
	for name, c := range map[string]struct {
		paused, watched bool
		err             error
	}{
		"paused":               {paused: true, watched: true},
		"the database is down": {err: pg.Blame("writing", context.DeadlineExceeded), watched: true},
		"the node is down":     {err: errDown},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, status.KindEvents, failing(c.err))
			r.paused = c.paused
			tries := 0
			watcher := func(ctx context.Context, tracker *status.Tracker) error {
				tries++
				if tries == 1 {
					return errDown
				}
				tracker.Update(func(st *status.Stream) { st.HeadHeight = 7 })
				<-ctx.Done()
				return ctx.Err()
			}
			if c.paused {
				r.job.Watch = watcher
			} else {
				r.job.WatchHead = watcher
				r.job.Watch = func(context.Context, *status.Tracker) error {
					t.Errorf("%s: the watcher that reads the database has run", name)
					return errDown
				}
			}
			st := r.runFor(time.Minute)
			if (st.HeadHeight == 7) != c.watched || (r.attempts() == 0) != c.paused || st.Healthy() != c.paused {
				t.Errorf("%s: got %+v after %d attempts", name, st, r.attempts())
			}
		})
	}
}
