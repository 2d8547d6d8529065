package source

import (
	"context"
	"time"

	"github.com/sethvargo/go-retry"
)

// Backoff gives pauses that double from first up to longest. Each is off by up to a fifth, so that retries spread out.
func Backoff(first, longest time.Duration) retry.Backoff {
	return retry.WithJitterPercent(20, retry.WithCappedDuration(longest, retry.NewExponential(first)))
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
