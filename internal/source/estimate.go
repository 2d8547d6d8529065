package source

import (
	"context"
	"time"
)

// An Estimator is a feed that can tell what a backfill will cost, for `indexerd init` and `indexerd check`.
type Estimator interface {
	// Estimate asks the node a few questions about an inclusive range of final heights.
	Estimate(ctx context.Context, from, to int64) (Estimate, error)
}

// An Estimate is rough. Streams that read the same heights pay it once together.
type Estimate struct {
	Requests, Bytes int64
	// Calls is 0 unless requests are batches, which providers bill by the call.
	Calls int64
	Time  time.Duration
	// Pace says what Time assumes, as in "at 5 requests a second".
	Pace string
	// Advice lists what would shorten the backfill, each as a sentence.
	Advice []string
}

// A Prober is a feed that needs what not every node has, such as traces. It is for `indexerd check`.
type Prober interface {
	// Probe tries the node near the beginning of an inclusive range. A permanent error says what the node lacks.
	Probe(ctx context.Context, from, to int64) error
}
