package streams

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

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
		cutter: newCutter(0, 2*leastTargetBytes), workers: workers, budget: budget, room: newRoom(),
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
	if err == nil && w.held != 0 {
		t.Errorf("seed %d: %d bytes stay reserved", seed, w.held)
	}
	if w.room.walks.Load() != 0 {
		t.Errorf("seed %d: it keeps its share of the budget", seed)
	}
}

// Ten streams share one budget evenly, and use all of their shares.
func TestStreamsKeepPace(t *testing.T) {
	const streams, workers, page, pages, latency, budget = 10, 8, 50, 400, time.Second, 10 * leastTargetBytes
	for pageBytes, atOnce := range map[int]time.Duration{0: workers, leastTargetBytes / 4: 4, leastTargetBytes / 2: 2} {
		synctest.Test(t, func(t *testing.T) {
			var wg sync.WaitGroup
			shared, began := newRoom(), time.Now()
			for i := range streams {
				w := walk{
					cutter: newCutter(page, leastTargetBytes), workers: workers, budget: budget, room: shared,
					load: func(_ context.Context, asked span) (*piece, error) {
						time.Sleep(latency)
						return &piece{span: asked, rawBytes: pageBytes * int(asked.length()) / page}, nil
					},
					commit: func(context.Context, []*piece) error { return nil },
				}
				wg.Go(func() {
					err := w.run(t.Context(), span{0, page*pages - 1})
					if rounds, even := time.Since(began)/latency, pages/atOnce; err != nil || (rounds-even).Abs() > even/10 {
						t.Errorf("with pages of %d bytes, stream %d took %d rounds and not about %d: %v", pageBytes, i, rounds, even, err)
					}
				})
			}
			wg.Wait()
		})
	}
}

// Heights that are each larger than the room are all committed, and no more than one is ever held beside the room's worth.
func TestLargeHeightsAreBoundedInTotal(t *testing.T) {
	const streams, workers, roomSize, ordinary, step, last = 3, 8, 64 << 20, 4 << 20, 1 << 20, 60
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			shared := newRoom()
			var wg sync.WaitGroup
			for stream := range uint64(streams) {
				var next int64
				w := walk{cutter: newCutter(1, leastTargetBytes), workers: workers, budget: 32 << 20, room: shared, roomSize: roomSize}
				w.load = func(ctx context.Context, asked span) (*piece, error) {
					random := rand.New(rand.NewPCG(seed*streams+stream, uint64(asked.from)))
					for range []int{0, 1, 20, 100}[random.IntN(4)] {
						time.Sleep(time.Duration(random.IntN(5)) * time.Millisecond)
						if err := source.Hold(ctx, step); err != nil {
							return nil, err
						}
						if used := shared.used.Load(); used > roomSize+100*step+streams*workers*(ordinary+step) {
							t.Errorf("seed %d: %d MiB are held", seed, used>>20)
						}
					}
					return &piece{span: asked}, nil
				}
				w.commit = func(_ context.Context, pieces []*piece) error {
					time.Sleep(time.Second)
					next += int64(len(pieces))
					return nil
				}
				wg.Go(func() {
					if err := w.run(t.Context(), span{0, last}); err != nil || next != last+1 {
						t.Errorf("seed %d: it committed %d heights: %v", seed, next, err)
					}
				})
			}
			wg.Wait()
			if shared.used.Load() != 0 || !shared.overfill.TryAcquire(1) {
				t.Errorf("seed %d: the room is not given back", seed)
			}
		})
	}
}

// However long a range waits for its turn or for the network, the next one is longer, and few short ones are asked for.
func TestWaitingDoesNotShortenRanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loads atomic.Int32
		w := walk{
			cutter: newCutter(0, source.MaxBatchBytes), workers: 11, budget: 32 << 20, room: newRoom(),
			load: func(_ context.Context, asked span) (*piece, error) {
				loads.Add(1)
				time.Sleep(time.Minute)
				return &piece{span: asked, rawBytes: int(asked.length()) * 100}, nil
			},
			commit: func(context.Context, []*piece) error { return nil },
		}
		if err := w.run(t.Context(), span{0, 200_000}); err != nil || loads.Load() > 14 {
			t.Errorf("ten ranges' worth of heights took %d: %v", loads.Load(), err)
		}
	})
}
