// Package backoff has the one schedule by which anything is tried again.
package backoff

import (
	"time"

	"github.com/sethvargo/go-retry"
)

// Doubling gives pauses that double from first up to longest. Each is off by up to a fifth, so that retries spread out.
func Doubling(first, longest time.Duration) retry.Backoff {
	return retry.WithJitterPercent(20, retry.WithCappedDuration(longest, retry.NewExponential(first)))
}
