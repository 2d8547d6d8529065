package source

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indexerd/indexerd/internal/config"
)

// A limiter says whether a simulated node accepts a request now.
type limiter func() bool

func bucket(rate, burst float64) limiter {
	tokens, last := burst, time.Now()
	return func() bool {
		tokens = min(burst, tokens+time.Since(last).Seconds()*rate)
		last = time.Now()
		if tokens < 1 {
			return false
		}
		tokens--
		return true
	}
}

func window(most int, length time.Duration) limiter {
	var count int
	var began time.Time
	return func() bool {
		if now := time.Now().Truncate(length); now != began {
			count, began = 0, now
		}
		count++
		return count <= most
	}
}

// A limitedNode answers in fake time.
type limitedNode struct {
	latency, retryAfter time.Duration

	mu      sync.Mutex
	accepts limiter
	refused int
}

func (n *limitedNode) answer(context.Context) error {
	time.Sleep(n.latency / 2)
	defer time.Sleep(n.latency / 2)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.accepts() {
		return nil
	}
	n.refused++
	return Throttled(errors.New("rate limit"), n.retryAfter)
}

func fakeTransport(t *testing.T, cfg config.Source, urls int) *Transport {
	cfg.Concurrency, cfg.Timeout = 8, 30*time.Second
	for i := range urls {
		cfg.URL = append(cfg.URL, fmt.Sprint("http://127.0.0.1:", i+1))
	}
	transport, err := NewTransport(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	return transport
}

// load makes a number of requests from 20 goroutines, and returns how long that took.
func load(t *testing.T, transport *Transport, requests int64, answer func(context.Context, *Endpoint) error) time.Duration {
	began := time.Now()
	var made atomic.Int64
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			for made.Add(1) <= requests {
				err := transport.Try(t.Context(), func(e *Endpoint) error {
					return e.call(t.Context(), "get", 1, func(ctx context.Context) error { return answer(ctx, e) })
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	return time.Since(began)
}

func (n *limitedNode) load(t *testing.T, transport *Transport, requests int64) time.Duration {
	return load(t, transport, requests, func(ctx context.Context, _ *Endpoint) error { return n.answer(ctx) })
}

func TestTheRateComesCloseToWhatIsAllowed(t *testing.T) {
	for name, c := range map[string]struct {
		rate    float64
		limiter func() limiter
	}{
		"a burst of a second": {10, func() limiter { return bucket(10, 10) }},
		"a burst of two":      {10, func() limiter { return bucket(10, 2) }},
		"no burst":            {10, func() limiter { return bucket(10, 1) }},
		"a long burst":        {10, func() limiter { return bucket(10, 100) }},
		"a low rate":          {2, func() limiter { return bucket(2, 2) }},
		"a high rate":         {50, func() limiter { return bucket(50, 50) }},
		"counted by seconds":  {10, func() limiter { return window(10, time.Second) }},
		"counted by minutes":  {200.0 / 60, func() limiter { return window(200, time.Minute) }},
	} {
		for _, latency := range []time.Duration{2 * time.Millisecond, 100 * time.Millisecond} {
			for _, retryAfter := range []time.Duration{0, time.Second} {
				for _, least := range []time.Duration{20 * time.Second, 3 * time.Minute} {
					synctest.Test(t, func(t *testing.T) {
						node := &limitedNode{latency: latency, retryAfter: retryAfter, accepts: c.limiter()}
						transport := fakeTransport(t, config.Source{}, 1)
						var probes atomic.Int32
						transport.Admit = func(context.Context, *Endpoint) error { probes.Add(1); return nil }
						requests := int64(c.rate * least.Seconds())
						took := node.load(t, transport, requests)
						result := fmt.Sprintf("%s, latency %s, Retry-After %s: %d requests took %.2f times the least, with %d refusals and %d probes",
							name, latency, retryAfter, requests, took.Seconds()/least.Seconds(), node.refused, probes.Load())
						t.Log(result)
						if took > least*3/2 || int64(node.refused) > 20+requests/4 || probes.Load() != 1 {
							t.Error(result)
						}
					})
				}
			}
		}
	}
}

func TestTheRateRisesWhenRefusalsStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &limitedNode{latency: 10 * time.Millisecond, accepts: bucket(10, 10)}
		transport := fakeTransport(t, config.Source{}, 1)
		node.load(t, transport, 600)
		if rate := transport.Rate(); rate < 7 || rate > 20 {
			t.Errorf("it learned a rate of %.1f, for a limit of 10", rate)
		}
		node.accepts = func() bool { return true }
		if took := node.load(t, transport, 10_000); took > 40*time.Second {
			t.Errorf("without the limit, 10,000 requests took %s", took)
		}
	})
}

func TestRefusalsThatIgnoreTheRateDoNotBringItToACrawl(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		node := &limitedNode{latency: 2 * time.Millisecond, accepts: func() bool { return random.IntN(10) > 0 }}
		if took := node.load(t, fakeTransport(t, config.Source{}, 1), 1000); took > 100*time.Second {
			t.Errorf("1,000 requests took %s", took)
		}
	})
}

func TestAQuotaThatIsUsedUpFailsWithTheNodesWords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &limitedNode{latency: time.Millisecond, accepts: func() bool { return false }}
		err := fakeTransport(t, config.Source{}, 1).Try(t.Context(), func(e *Endpoint) error { return e.call(t.Context(), "get", 1, node.answer) })
		if fmt.Sprint(err) != "get: rate limit" || Classify(err).Permanent || node.refused > 70 {
			t.Errorf("after %d refusals: %v", node.refused, err)
		}
	})
}

func TestStreamsShareTheRateEvenly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := &limitedNode{latency: 10 * time.Millisecond, accepts: bucket(10, 10)}
		transport := fakeTransport(t, config.Source{}, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		var served [3]atomic.Int64
		var wg sync.WaitGroup
		for stream, goroutines := range []int{1, 4, 30} {
			ctx := ForStream(ctx, fmt.Sprint(stream))
			for range goroutines {
				wg.Go(func() {
					for transport.Try(ctx, func(e *Endpoint) error { return e.call(ctx, "get", 1, node.answer) }) == nil {
						served[stream].Add(1)
					}
				})
			}
		}
		wg.Wait()
		counts := []int64{served[0].Load(), served[1].Load(), served[2].Load()}
		if slices.Min(counts) < 125 {
			t.Errorf("of about 600 requests, the streams got %v", counts)
		}
	})
}

func TestARestingURLHoldsUpNothing(t *testing.T) {
	for name, outage := range map[string]time.Duration{"the other works": 0, "the other comes back": 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			transport := fakeTransport(t, config.Source{}, 2)
			began := time.Now()
			var refusals atomic.Int32
			took := load(t, transport, 200, func(_ context.Context, e *Endpoint) error {
				time.Sleep(10 * time.Millisecond)
				switch {
				case e == transport.endpoints[0]:
					refusals.Add(1)
					return Throttled(errors.New("rate limit"), 40*time.Second)
				case time.Since(began) < outage:
					return errors.New("down")
				}
				return nil
			})
			if took > time.Second+2*outage || refusals.Load() > 8 {
				t.Errorf("%s: it took %s, and asked the resting URL %d times", name, took, refusals.Load())
			}
		})
	}
}

func TestABrokenSecondURLCostsALimitedSourceLittle(t *testing.T) {
	for name, fault := range map[string]func(context.Context) error{
		"down":      func(context.Context) error { return errors.New("down") },
		"wrong key": func(context.Context) error { return Permanent(errors.New("forbidden")) },
		"hanging":   func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		synctest.Test(t, func(t *testing.T) {
			node := &limitedNode{latency: 10 * time.Millisecond, accepts: bucket(10, 10)}
			transport := fakeTransport(t, config.Source{}, 2)
			took := load(t, transport, 6000, func(ctx context.Context, e *Endpoint) error {
				if e == transport.endpoints[0] {
					return node.answer(ctx)
				}
				return fault(ctx)
			})
			if took > 15*time.Minute {
				t.Errorf("%s: ten minutes' worth of requests took %s", name, took)
			}
		})
	}
}

func TestNoSecondHoldsMoreThanTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requestLimit, callLimit = 20, 100
		transport := fakeTransport(t, config.Source{RateLimit: requestLimit, CallLimit: callLimit}, 1)
		random := rand.New(rand.NewPCG(3, 4))
		var requests, calls lastSecond
		var total int64
		began := time.Now()
		for range 2000 {
			batch := []int{1, 1, 1, 1, 10, 50}[random.IntN(6)]
			total += int64(batch)
			err := transport.endpoints[0].call(t.Context(), "batch", batch, func(context.Context) error {
				requests.add(time.Now(), 1)
				calls.add(time.Now(), batch)
				return nil
			})
			if err != nil || requests.total > requestLimit || calls.total > callLimit {
				t.Fatalf("one second held %d requests and %d calls: %v", requests.total, calls.total, err)
			}
		}
		if rate := float64(total) / time.Since(began).Seconds(); rate < callLimit/2 || transport.Usage().Calls.Load() != total {
			t.Errorf("it made %.0f calls a second, and counted %d of %d", rate, transport.Usage().Calls.Load(), total)
		}
	})
}

func TestWaitingIsNoCost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := fakeTransport(t, config.Source{RateLimit: 0.1}, 1)
		var meter Meter
		ctx := WithMeter(t.Context(), &meter)
		for _, work := range []time.Duration{0, 200 * time.Millisecond, 0} {
			err := transport.endpoints[0].call(ctx, "get", 1, func(ctx context.Context) error { return Sleep(ctx, 6*time.Second+work) })
			if err != nil {
				t.Fatal(err)
			}
		}
		if cost := Spent(ctx); cost.Requests != 3 || cost.Slowest != 200*time.Millisecond {
			t.Errorf("it measured %d requests, the slowest of %s", cost.Requests, cost.Slowest)
		}
	})
}

func TestAPanicInAGroupIsAnErrorThatIsNotRetried(t *testing.T) {
	attempts := 0
	err := fakeTransport(t, config.Source{}, 2).Try(t.Context(), func(*Endpoint) error {
		attempts++
		var group Group
		group.Go(func() error { panic("boom") })
		return group.Wait()
	})
	if _, caught := errors.AsType[*Panic](err); !caught || attempts != 1 {
		t.Errorf("after %d attempts: %v", attempts, err)
	}
}
