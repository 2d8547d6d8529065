package status

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// behindAfter is the delay at which a stream that had caught up no longer counts as such.
const behindAfter = 30 * time.Second

// A Tracker holds the status of a job that this replica runs. It is safe for concurrent use.
type Tracker struct {
	// OnCaughtUp, if set before the tracker is used, is called when the job says that it has caught up. It must not block.
	OnCaughtUp func()

	mu         sync.Mutex // guards the rest
	stream     Stream
	advancedAt time.Time
	// busyWith names the long step under way, if busy.
	busy     bool
	busyWith string
	// held, unless empty, is the state to show while other work of the job advances.
	held State
	// targets are those not reached yet, oldest first.
	targets []target
}

type target struct {
	height int64
	seen   time.Time
}

// NewTracker starts from a status.
func NewTracker(stream Stream) *Tracker { return &Tracker{stream: stream, advancedAt: time.Now()} }

// Update changes the status.
func (t *Tracker) Update(change func(*Stream)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &t.stream
	wasWorking, wasCaughtUp := t.isWorking(), s.CaughtUp
	change(s)
	if t.isWorking() && !wasWorking {
		s.Recover()
	}
	if s.CaughtUp && !wasCaughtUp && t.OnCaughtUp != nil {
		t.OnCaughtUp()
	}
	s.BehindSince = t.behindSince()
}

func (t *Tracker) isWorking() bool {
	state := cmp.Or(t.held, t.stream.State)
	return state == Running || state == Done
}

// behindSince notes the present target, and returns when the oldest that has not been reached was first seen.
func (t *Tracker) behindSince() time.Time {
	const remembered = 1024
	s := t.stream
	if s.Lag() == 0 {
		t.targets = nil
		return time.Time{}
	}
	for len(t.targets) > 0 && t.targets[0].height <= s.LastProcessedHeight {
		t.targets = t.targets[1:]
	}
	n := len(t.targets)
	if n == 0 || n < remembered && t.targets[n-1].height < s.TargetHeight {
		t.targets = append(t.targets, target{s.TargetHeight, time.Now()})
	}
	return t.targets[0].seen
}

// Start shows that the job begins afresh, with all its time to make progress.
func (t *Tracker) Start() {
	t.Update(func(s *Stream) {
		t.advancedAt = time.Now()
		s.State = Starting
		s.Stale = false
		s.CaughtUp = false
		s.Problems = nil
	})
}

// Advanced notes progress, which keeps a job from going stale, and shows that the job is running.
func (t *Tracker) Advanced() {
	t.Update(func(s *Stream) {
		t.advancedAt = time.Now()
		s.State = Running
		s.Stale = false
	})
}

// SetProblem replaces the problems of some causes with one, or with none if its message is empty. It reports whether the problem is new.
func (t *Tracker) SetProblem(problem Problem, replaced ...Cause) (isNew bool) {
	t.Update(func(s *Stream) {
		if slices.Contains(s.Problems, problem) {
			return
		}
		// Snapshots share the old slice.
		s.Problems = slices.DeleteFunc(slices.Clone(s.Problems), func(p Problem) bool {
			return p.Cause == problem.Cause || slices.Contains(replaced, p.Cause)
		})
		isNew = problem.Message != ""
		if isNew {
			s.Problems = append(s.Problems, problem)
		}
	})
	return isNew
}

// Busy notes a long step that shows no progress, such as building an index, until the returned function is called.
// It only stops the clock: every attempt begins with such steps, and one that then fails has not advanced.
func (t *Tracker) Busy(detail string) (done func()) {
	began := time.Now()
	t.Update(func(*Stream) {
		t.busy = true
		t.busyWith = detail
	})
	return func() {
		t.Update(func(*Stream) {
			quiet := max(began.Sub(t.advancedAt), 0)
			t.busy = false
			t.advancedAt = time.Now().Add(-quiet)
		})
	}
}

// Hold keeps a state on show until the returned function is called, although other work of the job advances.
func (t *Tracker) Hold(state State) (release func()) {
	t.Update(func(*Stream) { t.held = state })
	return func() { t.Update(func(*Stream) { t.held = "" }) }
}

// Quiet returns how long there has been no progress.
func (t *Tracker) Quiet() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.busy {
		return 0
	}
	return time.Since(t.advancedAt)
}

// Snapshot returns the status. A job that has once caught up counts as such only while it is known to be current.
func (t *Tracker) Snapshot() Stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.stream
	s.State = cmp.Or(t.held, s.State)
	if t.busy {
		s.Detail = cmp.Or(t.busyWith, s.Detail)
	}
	if s.AwaitsStart() && s.State == Running {
		s.Detail = "waiting for the chain to reach the start"
	}
	outOfTouch := s.Stale || s.State == Retrying || s.State == Failed || s.Has(CauseSilentNode)
	if outOfTouch || s.AwaitsStart() || s.Delay() >= behindAfter {
		s.CaughtUp = false
	}
	return s
}
