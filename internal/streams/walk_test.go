package streams

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// Whatever the latencies, prefixes and failures, a walk commits each height once and in order, within its memory.
func TestWalk(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) { testWalk(t, seed) })
	}
}

func testWalk(t *testing.T, seed uint64) {
	const workers, budget, heightBytes, emptyUntil, last = 8, 10 << 20, 400 << 10, 100_000, 101_000
	broken, brokenAt := errors.New("broken"), int64(last+1)
	if seed%2 == 1 {
		brokenAt = rand.New(rand.NewPCG(seed, 0)).Int64N(last)
	}
	var held, next atomic.Int64
	w := walk{
		cutter: newCutter(0, 2*leastAim), workers: workers, inFlight: new(atomic.Int64), budget: budget,
		load: func(_ context.Context, asked span) (*piece, error) {
			random := rand.New(rand.NewPCG(seed, uint64(asked.from)))
			time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
			if asked.from <= brokenAt && brokenAt <= asked.to {
				return nil, broken
			}
			got := span{asked.from, min(asked.to, max(asked.from, emptyUntil)+source.MaxBatchBytes/heightBytes)}
			if random.IntN(4) == 0 {
				got.to = got.from + random.Int64N(got.length())
			}
			bytes := max(0, got.to-max(got.from, emptyUntil)+1) * heightBytes
			if now := held.Add(bytes); now > 2*budget+(workers+1)*(source.MaxBatchBytes+heightBytes) {
				t.Errorf("seed %d: %d bytes are held", seed, now)
			}
			return &piece{span: got, out: table.Output{Bytes: int(bytes)}}, nil
		},
		commit: func(_ context.Context, pieces []*piece) error {
			time.Sleep(time.Second)
			for _, p := range pieces {
				if !next.CompareAndSwap(p.from, p.to+1) {
					t.Errorf("seed %d: %v follows %d", seed, p.span, next.Load())
				}
				held.Add(-int64(p.out.Bytes))
			}
			return nil
		},
	}
	err := w.run(t.Context(), span{0, last})
	if complete := brokenAt > last; complete != (err == nil) || complete != (next.Load() == last+1) || next.Load() > brokenAt {
		t.Errorf("seed %d: with a fault at %d it reached %d, and returned %v", seed, brokenAt, next.Load(), err)
	}
	if w.inFlight.Load() != 0 {
		t.Errorf("seed %d: %d bytes stay reserved", seed, w.inFlight.Load())
	}
}

// Ten streams share one budget. While their ranges hold little, each still keeps all its workers busy.
func TestSmallFetchesLeaveTheBudgetToOtherStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const streams, workers, page, pages, latency = 10, 8, 50, 400, time.Second
		inFlight, began := new(atomic.Int64), time.Now()
		var group errgroup.Group
		for range streams {
			w := walk{
				cutter: newCutter(page, leastAim), workers: workers, inFlight: inFlight, budget: budgetInFetches * leastAim,
				load: func(_ context.Context, asked span) (*piece, error) {
					time.Sleep(latency)
					return &piece{span: asked}, nil
				},
				commit: func(context.Context, []*piece) error { return nil },
			}
			group.Go(func() error { return w.run(t.Context(), span{0, page*pages - 1}) })
		}
		if err := group.Wait(); err != nil {
			t.Fatal(err)
		}
		if rounds := time.Since(began) / latency; rounds > pages/workers+5 {
			t.Errorf("%d pages took %d rounds of %d workers", pages, rounds, workers)
		}
	})
}
