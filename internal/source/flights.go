package source

import (
	"context"
	"sync"
)

// Flights lets callers that ask the same thing at the same moment share one answer, or its error. It keeps nothing.
// The zero value is ready for use.
type Flights[K comparable, V any] struct {
	mu       sync.Mutex // guards underWay
	underWay map[K]*flight[V]
}

type flight[V any] struct {
	done   chan struct{}
	answer V
	err    error
	// answered is false if the caller who asked was cancelled or panicked. A waiting caller then asks in its place.
	answered bool
}

// Do returns the answer of ask, or of the call for the same key that is under way.
// A panic in ask is an error for all callers, since the first may be a goroutine that belongs to no stream.
func (f *Flights[K, V]) Do(ctx context.Context, key K, ask func() (V, error)) (V, error) {
	for {
		current, first := f.join(key)
		if first {
			defer f.finish(key, current)
			current.err = Guard(func() (err error) {
				current.answer, err = ask()
				return err
			})
			current.answered = current.err == nil || ctx.Err() == nil
			return current.answer, current.err
		}
		select {
		case <-current.done:
			if current.answered {
				return current.answer, current.err
			}
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		}
	}
}

// join returns the flight for a key, and whether the caller is the first on it and so has to ask.
func (f *Flights[K, V]) join(key K) (current *flight[V], first bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	current = f.underWay[key]
	if current != nil {
		return current, false
	}
	if f.underWay == nil {
		f.underWay = map[K]*flight[V]{}
	}
	f.underWay[key] = &flight[V]{done: make(chan struct{})}
	return f.underWay[key], true
}

func (f *Flights[K, V]) finish(key K, current *flight[V]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.underWay, key)
	close(current.done)
}
