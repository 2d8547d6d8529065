package graphql

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

// A budget bounds the bytes that all clients together hold at one stage of their requests.
// Small amounts have a reserve, so that they pass while large ones wait.
type budget struct {
	shared, reserve *semaphore.Weighted
	small           int64
}

func newBudget(bytes, small int64) budget {
	return budget{shared: semaphore.NewWeighted(bytes), reserve: semaphore.NewWeighted(reserveBytes), small: small}
}

// take waits up to patience for room, and otherwise fails with errBusy. The caller calls release once.
func (b budget) take(ctx context.Context, bytes int, patience time.Duration) (release func(), err error) {
	n := int64(bytes)
	if n <= b.small && b.reserve.TryAcquire(n) {
		return func() { b.reserve.Release(n) }, nil
	}
	if err := await(ctx, b.shared, n, patience); err != nil {
		return nil, err
	}
	return func() { b.shared.Release(n) }, nil
}

// await acquires part of a semaphore within patience, or fails with errBusy.
func await(ctx context.Context, s *semaphore.Weighted, n int64, patience time.Duration) error {
	if s.TryAcquire(n) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.Acquire(ctx, n) != nil {
		return errBusy
	}
	return nil
}
