// Package calls counts what the built program asks of each kind of node, for one stream and for many.
package calls

import (
	"fmt"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	manyStreams = 16
	tipBlocks   = 10
)

// A chain has records for each of manyStreams different streams.
type chain struct {
	// source holds the keys of the source, and events gives those of a stream's `events`.
	source string
	events func(stream int) string
	// grow adds a block with one record for each stream, and history is how many records each has at first.
	grow    func()
	history int
	// calls counts all but the polls, whose number depends on the clock.
	calls func() int
}

// A cost is the calls of a backfill, and those of some blocks at the tip with a poll for each.
type cost struct{ backfill, tip int }

func TestSixteenStreamsCostLittleMoreThanOne(t *testing.T) {
	for name, start := range map[string]func(*testing.T, *testkit.Project) chain{
		"evm":               evmChain,
		"thru events":       thruChain("event"),
		"thru transactions": thruChain("transaction"),
		"aleo":              aleoChain,
		"xl1":               xl1Chain,
		"http":              httpChain(true),
		"http, unlinked":    httpChain(false),
		"plugin":            pluginChain,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			one, many := measure(t, start, 1), measure(t, start, manyStreams)
			t.Logf("one stream: %+v; sixteen: %+v", one, many)
			if 2*many.backfill > 3*one.backfill || 2*many.tip > 3*one.tip {
				t.Errorf("one stream took %+v calls, and sixteen %+v", one, many)
			}
		})
	}
}

func measure(t *testing.T, start func(*testing.T, *testkit.Project) chain, streams int) cost {
	p := testkit.NewProject(t, "")
	c := start(t, p)
	config := fmt.Sprintf("sources:\n  chain: {poll_interval: 50ms, %s}\nstreams:\n", c.source)
	var counts []string
	for i := range streams {
		config += fmt.Sprintf("  s%d: {source: chain, start: 0, events: {%s}}\n", i, c.events(i))
		counts = append(counts, fmt.Sprintf("SELECT count(*) FROM s%d", i))
	}
	p.WriteFile("indexerd.yaml", config)
	awaitRows := func(rows int) {
		testkit.Eventually(t, fmt.Sprint(rows, " rows in each table"), func() bool {
			found := p.TryRows(strings.Join(counts, " UNION "))
			return len(found) == 1 && found[0] == fmt.Sprint(rows)
		})
	}

	daemon := p.Start()
	defer daemon.Stop()
	daemon.WaitSynced()
	awaitRows(c.history)
	backfill := c.calls()
	for block := 1; block <= tipBlocks; block++ {
		c.grow()
		awaitRows(c.history + block)
	}
	return cost{backfill, c.calls() - backfill + tipBlocks}
}
