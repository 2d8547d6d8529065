package streams

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// silenceInterval is how often a stream looks whether its node has fallen silent.
const silenceInterval = 250 * time.Millisecond

// watch keeps the status of a paused stream true: what is stored, and how far the chain has moved on.
func (s *Stream) watch(ctx context.Context, db *store.Store, tracker *status.Tracker) error {
	st, err := db.CountedState(ctx, s.Config.Name)
	if err != nil {
		return err
	}
	tracker.Update(func(shown *status.Stream) { s.showStored(shown, st) })
	return s.watchTarget(ctx, tracker)
}

func (s *Stream) showStored(shown *status.Stream, st store.State) {
	switch {
	case st.Active().ID != 0:
		showBuild(shown, st.Active())
		shown.Rebuilding = st.Rebuilding()
	case s.planned != nil:
		shown.StartHeight = s.planned.Plan.Start
	}
}

func (s *Stream) watchTarget(ctx context.Context, tracker *status.Tracker) error {
	var info source.Info // a feed that has not been opened is taken to follow finality
	if s.planned != nil {
		info = s.planned.Info
	}
	for {
		head, err := s.node.head(ctx)
		if err != nil {
			return fmt.Errorf("reading the head: %w", err)
		}
		target := s.node.target(head.Head, info)
		tracker.Update(func(st *status.Stream) {
			st.HeadHeight = head.Latest
			st.FinalHeight = head.Final
			st.TargetHeight = min(target, s.end())
		})
		if err := source.Sleep(ctx, max(time.Until(head.next), time.Millisecond)); err != nil {
			return err
		}
	}
}

// timeouts remembers the last request of a source that timed out.
type timeouts struct {
	mu     sync.Mutex // guards the rest
	at     time.Time
	method string
	// answered says that some request has been answered since.
	answered bool
}

// observing returns an observer that notes timeouts, and passes every request on to next, which may be nil.
func (t *timeouts) observing(next source.Observer) source.Observer {
	return func(name, method string, took time.Duration, err error) {
		t.note(method, err)
		if next != nil {
			next(name, method, took, err)
		}
	}
}

func (t *timeouts) note(method string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err == nil:
		t.answered = true
	case errors.Is(err, source.ErrTimeout):
		t.at = time.Now()
		t.method = method
		t.answered = false
	}
}

// holdingUp returns the method of a request that has timed out and so holds a stream up, or "".
// quiet is how long the stream has not advanced, and lags says that the stream has heights to fetch.
func (t *timeouts) holdingUp(quiet time.Duration, lags bool, timeout time.Duration) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Early in the request's wait, the stream may still have committed what it had fetched before.
	advanced := quiet < time.Since(t.at)+timeout/2
	// On a chain that makes no blocks, a stream does not advance even though its node answers again.
	if t.at.IsZero() || advanced || t.answered && !lags {
		return ""
	}
	return t.method
}

// watchSilence makes a stream unhealthy from the first request that times out, since the transport goes on trying for minutes.
func (s *Stream) watchSilence(ctx context.Context, tracker *status.Tracker) error {
	defer tracker.SetProblem(status.Problem{Cause: status.CauseSilentNode})
	timeout := s.node.cfg.Timeout
	for {
		problem := status.Problem{Cause: status.CauseSilentNode}
		method := s.node.timeouts.holdingUp(tracker.Quiet(), tracker.Snapshot().Lag() > 0, timeout)
		if method != "" {
			problem.Message = fmt.Sprintf("the node has not answered %s within %s, and nothing has advanced since", method, timeout)
		}
		s.reportProblem(tracker, problem)
		if err := source.Sleep(ctx, silenceInterval); err != nil {
			return err
		}
	}
}
