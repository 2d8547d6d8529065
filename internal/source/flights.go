package source

import "context"

// Flights lets callers that ask the same thing at the same moment share one answer, or its error. It keeps nothing.
type Flights[K comparable, V any] struct{ underWay *Cache[K, V] }

// NewFlights returns Flights with nothing under way.
func NewFlights[K comparable, V any]() Flights[K, V] { return Flights[K, V]{NewCache[K, V](0)} }

// Do returns the answer of ask, or of the call for the same key that is under way.
func (f Flights[K, V]) Do(ctx context.Context, key K, ask func() (V, error)) (V, error) {
	return f.underWay.Get(ctx, key, func() (V, int, error) {
		answer, err := ask()
		return answer, 0, err
	})
}
