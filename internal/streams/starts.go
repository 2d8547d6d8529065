package streams

import (
	"context"
	"sync"
	"time"
)

// startPatience is how long a backfill waits for the next of its source's streams to open.
const startPatience = 2 * time.Second

// starts counts the streams of a source that are opening. A backfill that began without them would have to be asked for again.
type starts struct {
	mu      sync.Mutex // guards the rest
	opening int
	// opened is closed, and replaced, whenever a stream has opened.
	opened chan struct{}
}

// begin counts a stream until the function that it returns is first called.
func (s *starts) begin() (opened func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opening++
	if s.opened == nil {
		s.opened = make(chan struct{})
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.opening--
		close(s.opened)
		s.opened = make(chan struct{})
	})
}

// await returns when no stream is opening, or none has opened for a while.
func (s *starts) await(ctx context.Context) error {
	for {
		s.mu.Lock()
		opening, opened := s.opening, s.opened
		s.mu.Unlock()
		if opening == 0 {
			return nil
		}
		select {
		case <-opened:
		case <-time.After(startPatience):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
