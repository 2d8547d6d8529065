package status

import (
	"cmp"
	"sync"
	"time"
)

// behindAfter is the delay at which a stream that had caught up no longer counts as such.
const behindAfter = 30 * time.Second

// A Tracker holds the status of a stream or webhook that this replica runs. It is safe for concurrent use.
type Tracker struct {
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

// Blank returns the status of a stream that nobody has run.
func Blank(name string, kind Kind) Stream {
	return Stream{Name: name, Kind: kind, State: Idle, CheckpointHeight: -1, LastProcessedHeight: -1, FinalHeight: -1, HeadHeight: -1, TargetHeight: -1}
}

// NewTracker starts from a status.
func NewTracker(stream Stream) *Tracker { return &Tracker{stream: stream, advancedAt: time.Now()} }

// Update changes the status.
func (t *Tracker) Update(change func(*Stream)) {
	const remembered = 1024
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &t.stream
	change(s)
	if n := len(t.targets); n < remembered && (n == 0 || t.targets[n-1].height < s.TargetHeight) {
		t.targets = append(t.targets, target{s.TargetHeight, time.Now()})
	}
	for len(t.targets) > 0 && (t.targets[0].height <= s.LastProcessedHeight || s.Lag() == 0) {
		t.targets = t.targets[1:]
	}
	if s.BehindSince = (time.Time{}); len(t.targets) > 0 {
		s.BehindSince = t.targets[0].seen
	}
}

// Advanced notes progress, which keeps a stream from going stale, and shows that it is running.
func (t *Tracker) Advanced() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.advancedAt, t.stream.Stale, t.stream.State = time.Now(), false, Running
}

// Busy notes a long step that shows no progress, such as building an index, until the returned function is called.
// It only stops the clock: every attempt begins with such steps, and one that then fails has not advanced.
func (t *Tracker) Busy(detail string) (done func()) {
	began := time.Now()
	t.Update(func(*Stream) { t.busy, t.busyWith = true, detail })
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

// Snapshot returns the status.
func (t *Tracker) Snapshot() Stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.stream
	s.State = cmp.Or(t.held, s.State)
	if t.busy {
		s.Detail = cmp.Or(t.busyWith, s.Detail)
	}
	s.CaughtUp = s.CaughtUp && s.Delay() < behindAfter
	return s
}
