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

	mu   sync.Mutex // guards cost
	cost Cost
}

// A Cost is what a fetch has taken.
type Cost struct {
	Requests int
	// Slowest is the longest time that the node worked on one request.
	Slowest time.Duration
	// Bytes is the size of a shared answer, and Takers how many streams it was for. Both are 0 unless they were charged.
	Bytes, Takers int
}

type meterKey struct{}

// WithMeter lets a meter measure the work done under a context.
func WithMeter(ctx context.Context, meter *Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, meter)
}

// Spent returns what the meter of a context has measured.
func Spent(ctx context.Context) Cost {
	m, ok := ctx.Value(meterKey{}).(*Meter)
	if !ok {
		return Cost{}
	}
	return m.Cost()
}

// Cost returns what the meter has measured.
func (m *Meter) Cost() Cost {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.cost
}

// Charge sets the meter of a context to the cost of a shared answer, whichever stream has asked for it.
func Charge(ctx context.Context, cost Cost) {
	m, ok := ctx.Value(meterKey{}).(*Meter)
	if !ok {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cost = cost
}

func meterRequest(ctx context.Context, work time.Duration) {
	m, ok := ctx.Value(meterKey{}).(*Meter)
	if !ok {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cost.Requests++
	m.cost.Slowest = max(m.cost.Slowest, work)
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
