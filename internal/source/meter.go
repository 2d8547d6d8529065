package source

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Usage counts what providers bill by, over the life of a source.
type Usage struct {
	// Calls counts each call of a batch.
	Calls atomic.Int64
	// Bytes counts answers after decompression.
	Bytes atomic.Int64
}

// A Meter measures what one fetch costs, apart from all waiting: for a rate limit, for a slot, or for the network.
type Meter struct {
	// OnHold, if set, is told when the fetch takes memory, or with a negative number gives it back.
	// OnHold stops a fetch for which there is no room by cancelling the fetch's context.
	OnHold func(bytes int64)

	mu       sync.Mutex // guards the rest
	requests int
	slowest  time.Duration
}

type meterKey struct{}

// WithMeter lets a meter measure the work done under a context.
func WithMeter(ctx context.Context, meter *Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, meter)
}

// Cost returns how many requests were made, and the longest time that the node worked on one.
func (m *Meter) Cost() (requests int, slowest time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests, m.slowest
}

func meterRequest(ctx context.Context, work time.Duration) {
	m, ok := ctx.Value(meterKey{}).(*Meter)
	if !ok {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests++
	m.slowest = max(m.slowest, work)
}

// Hold says that a fetch takes more memory, or with a negative number that it gives some back. A source calls Hold where
// one height may take far more than MaxBatchBytes. After an error the fetch must end; it is made again when there is room.
func Hold(ctx context.Context, bytes int) error {
	m, ok := ctx.Value(meterKey{}).(*Meter)
	if ok && m.OnHold != nil {
		m.OnHold(int64(bytes))
	}
	return ctx.Err()
}
