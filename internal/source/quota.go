package source

import (
	"sync"
	"time"
)

// A quota keeps a source to its `rate_limit` and `call_limit`, over all its URLs. A limit of 0 is none.
type quota struct {
	requestsPerSecond, callsPerSecond float64

	mu    sync.Mutex // guards the rest
	next  time.Time
	calls lastSecond
}

// reserve returns when a request of some calls may be sent.
func (q *quota) reserve(calls int) time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	at := later(time.Now(), q.next)
	var gap time.Duration
	if q.requestsPerSecond > 0 {
		gap = seconds(1 / q.requestsPerSecond)
	}
	if q.callsPerSecond > 0 {
		// Even spacing keeps the average, but a large batch after small ones could still overfill one second.
		at = q.calls.fallsTo(int(q.callsPerSecond)-calls, at)
		q.calls.add(at, calls)
		gap = max(gap, seconds(float64(calls)/q.callsPerSecond))
	}
	q.next = at.Add(gap)
	return at
}

// lastSecond counts what was sent in the second before a moment. The moments that it is given must not go back.
type lastSecond struct {
	entries []sending
	total   int
}

type sending struct {
	at    time.Time
	count int
}

func (s *lastSecond) add(at time.Time, count int) {
	s.total = s.count(at) + count
	s.entries = append(s.entries, sending{at, count})
}

func (s *lastSecond) count(at time.Time) int {
	for len(s.entries) > 0 && at.Sub(s.entries[0].at) >= time.Second {
		s.total -= s.entries[0].count
		s.entries = s.entries[1:]
	}
	return s.total
}

// fallsTo returns the first moment, no earlier than from, at which the count is at most most, or is 0.
func (s *lastSecond) fallsTo(most int, from time.Time) time.Time {
	for s.count(from) > max(most, 0) {
		from = s.entries[0].at.Add(time.Second)
	}
	return from
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
