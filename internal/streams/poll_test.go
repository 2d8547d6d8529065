package streams

import (
	"context"
	"math/rand/v2"
	"sort"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

func TestSlowFinalityIsPolledSlowlyFromTheStart(t *testing.T) {
	head := source.Head{Latest: 164, Final: 100, FinalLag: 13 * time.Minute}
	for tip, want := range map[bool]time.Duration{false: longestPollPause, true: time.Second} {
		p := &poller{cfg: config.Source{Follow: config.Follow{Tip: tip}}, interval: time.Second}
		if pause := p.pause(head, time.Now()); pause != want {
			t.Errorf("following the tip: %t; the pause is %s, want %s", tip, pause, want)
		}
	}
}

func TestPollsFollowTheChainsPace(t *testing.T) {
	const blocks, streams, interval = 400, 10, time.Second
	every := func(gap time.Duration) func(int) time.Duration { return func(int) time.Duration { return gap } }
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		cfg config.Source
		gap func(block int) time.Duration
		// step is how many heights each gap adds.
		step                    int64
		leastPolls, mostPolls   float64 // for each gap
		mostMeanLag, longestLag time.Duration
	}{
		"3 s":   {gap: every(3 * time.Second), step: 1, mostPolls: 1.3, mostMeanLag: interval, longestLag: 2 * interval},
		"2.9 s": {gap: every(2900 * time.Millisecond), step: 1, mostPolls: 1.3, mostMeanLag: interval, longestLag: 2 * interval},
		"2 s, some late": {gap: func(block int) time.Duration {
			return []time.Duration{4, 0, 2, 2, 2, 2, 2, 2, 2, 2}[block%10] * time.Second
		}, step: 1, mostPolls: 1.5, mostMeanLag: interval, longestLag: 2 * interval},
		"fast":        {gap: every(200 * time.Millisecond), step: 1, mostPolls: 0.21, mostMeanLag: interval, longestLag: interval},
		"about 3 s":   {gap: func(int) time.Duration { return time.Duration(2700+random.IntN(600)) * time.Millisecond }, step: 1, mostPolls: 1.5, mostMeanLag: interval, longestLag: 3 * interval},
		"uneven":      {gap: func(block int) time.Duration { return time.Duration(1+block%2*8) * time.Second }, step: 1, mostPolls: 5.1, mostMeanLag: interval, longestLag: interval},
		"speeding up": {gap: func(block int) time.Duration { return time.Duration(12-min(block/20, 1)*11) * time.Second }, step: 1, mostPolls: 1.2, mostMeanLag: interval, longestLag: 12 * time.Second},
		"epochs":      {gap: every(384 * time.Second), step: 32, leastPolls: 384 / 15, mostPolls: 32, mostMeanLag: interval, longestLag: 2 * interval},
		"poll_interval is set": {
			cfg: config.Source{PollInterval: interval}, gap: every(3 * time.Second), step: 1, leastPolls: 2.9, mostPolls: 3.1, mostMeanLag: interval, longestLag: interval,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			times := []time.Time{time.Now().Add(-time.Second / 3)}
			for block := range blocks {
				times = append(times, times[block].Add(c.gap(block)))
			}
			transport, _ := source.NewTransport(c.cfg, nil)
			var polls, seen int
			var totalLag, longestLag time.Duration
			p := &poller{transport: transport, cfg: c.cfg, interval: interval, ask: func(context.Context) (source.Head, error) {
				polls++
				newest := sort.Search(len(times), func(i int) bool { return times[i].After(time.Now()) }) - 1
				for ; seen < newest; seen++ {
					lag := time.Since(times[seen+1])
					totalLag, longestLag = totalLag+lag, max(longestLag, lag)
				}
				time.Sleep(20 * time.Millisecond)
				return source.Head{Latest: int64(newest) * c.step, Final: int64(newest) * c.step}, nil
			}}
			var wg sync.WaitGroup
			for range streams {
				wg.Go(func() {
					for {
						head, _ := p.head(t.Context())
						if head.Final == blocks*c.step {
							return
						}
						time.Sleep(time.Until(head.next))
					}
				})
			}
			wg.Wait()
			each, meanLag := float64(polls)/blocks, totalLag/blocks
			if each < c.leastPolls || each > c.mostPolls || meanLag > c.mostMeanLag || longestLag > c.longestLag {
				t.Errorf("%s: %.2f polls a block; blocks were seen after %s, and at worst %s", name, each, meanLag, longestLag)
			}
		})
	}
}

func TestPollsGiveWayToABackfillUnderARateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := config.Source{URL: []string{"http://127.0.0.1"}, RateLimit: 10, Concurrency: 8, Timeout: time.Minute}
		transport, _ := source.NewTransport(cfg, nil)
		polls := 0
		p := &poller{transport: transport, cfg: cfg, interval: 250 * time.Millisecond, ask: func(context.Context) (source.Head, error) {
			polls++
			return source.Head{}, nil
		}}
		pollFor := func(length time.Duration) int {
			polls = 0
			for end := time.Now().Add(length); time.Now().Before(end); {
				head, _ := p.head(t.Context())
				time.Sleep(time.Until(head.next))
			}
			return polls
		}
		var backfill sync.WaitGroup
		for range 600 {
			backfill.Go(func() {
				// The path is malformed, so the request takes its turn and is never sent.
				_ = transport.Try(t.Context(), func(e *source.Endpoint) error {
					return source.Refused(e.HTTP(t.Context(), source.HTTPRequest{Path: "/%"}, nil))
				})
			})
		}
		during := pollFor(time.Minute)
		backfill.Wait()
		if after := pollFor(time.Minute); during < 10 || during > 14 || after < 230 {
			t.Errorf("%d polls in the minute of a backfill, and %d in the next", during, after)
		}
	})
}
