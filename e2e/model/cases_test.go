package model_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const trades = `
streams:
  trades: {source: a, events: {kind: trade}}
`

const tradesOfBoth = trades + "  trades_b: {source: b, events: {kind: trade}}\n"

func trade(from, to string, amount int64) []event {
	return []event{{Kind: "trade", Other: from, Account: to, Amount: amount}}
}

func emptyBlocks(n int) [][]event { return make([][]event, n) }

// takeAsked returns the lowest height fetched for each fetch key since the last call.
func (c *chain) takeAsked() (asked string) {
	c.with(func() {
		asked = fmt.Sprint(c.asked)
		clear(c.asked)
	})
	return asked
}

func TestAnEventInTheHeadBlockSurvivesARestartOnce(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(trade("A", "B", 1))
	for range 2 {
		w.once("public", trades)
		w.want("SELECT _height, amount FROM trades", "1|1")
	}
}

func TestABlockAddedDuringABackfillIsIndexed(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(emptyBlocks(1000)...)
	grow := sync.OnceFunc(func() { w.a.add(trade("A", "B", 1)) })
	w.a.onFetch = func(request source.Request) {
		if request.To > 500 {
			grow()
		}
	}
	w.start(trades)
	testkit.Eventually(t, "the new block", func() bool { return w.a.view().head() == 1001 })
	w.reach("trades", w.a)
	w.want("SELECT _height FROM trades", "1001")
}

func TestEmptyBlocksAreNotReadAgain(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(slices.Concat(emptyBlocks(4), [][]event{trade("A", "B", 1)}, emptyBlocks(10_000))...)
	w.a.finalize(0)
	w.once("public", trades)
	w.want("SELECT checkpoint_height FROM public_indexerd.heights", "10005")
	w.a.takeAsked()
	w.once("public", trades)
	if asked := w.a.takeAsked(); asked != "map[]" {
		t.Errorf("a restart fetched %s", asked)
	}
	w.want("SELECT _height FROM trades", "5")
}

func TestADeadSourceFailsAlone(t *testing.T) {
	w := newWorld(t, 0)
	w.a.down = true
	w.b.add(trade("A", "B", 1))
	w.start(tradesOfBoth + "rollups: {total: [{from: trades, count: n}, {from: trades_b, count: n}]}")
	w.reach("trades_b", w.b)
	testkit.Eventually(t, "status to name the dead source's stream", func() bool {
		dead := w.stream("trades")
		return dead.State == status.Retrying && strings.Contains(dead.LastError.Message, errFault.Error()) && w.stream("trades_b").Healthy()
	})
	testkit.Eventually(t, "the rollup", func() bool { return w.daemon.Ready(t.Context()) == nil })
	testkit.Eventually(t, "the other source's row", func() bool { return slices.Equal(w.rows("SELECT n FROM total"), []string{"1"}) })
}

// With a commit for each block, a database this far away could never keep up.
func TestLagStaysBoundedWithASlowDatabase(t *testing.T) {
	w := newWorld(t, 0)
	w.start(trades)
	w.reach("trades", w.a)
	w.proxy.with(func() { w.proxy.latency = 150 * time.Millisecond })
	const blocks = 40
	before := w.stream("trades").Counters.Commits
	for range blocks {
		w.a.add(nil)
		w.a.finalize(0)
		time.Sleep(100 * time.Millisecond)
	}
	w.reach("trades", w.a)
	if commits := w.stream("trades").Counters.Commits - before; commits > blocks/2 {
		t.Errorf("%d blocks took %d commits", blocks, commits)
	}
}

func TestASuddenlyDenseChainIsNotReadFarAhead(t *testing.T) {
	const empty, dense = 100_000, 2000 // some 900 MB of records
	w := newWorld(t, 0)
	w.a.add(emptyBlocks(empty)...)
	w.start(trades)
	w.reach("trades", w.a)

	// While the table is locked nothing commits, so all that is fetched stays in memory.
	release := w.hold("LOCK TABLE trades")
	defer release()
	fetches, before := 0, heapBytes()
	w.a.with(func() { w.a.onFetch = func(source.Request) { w.a.with(func() { fetches++ }) } })
	w.a.add(slices.Repeat([][]event{slices.Repeat(trade("A", "B", 1), 5000)}, dense)...)
	testkit.Eventually(t, "fetching to stop", func() (quiet bool) {
		var seen int
		w.a.with(func() { seen = fetches })
		time.Sleep(2 * time.Second)
		w.a.with(func() { quiet = fetches == seen && seen > 0 })
		return quiet
	})
	if grown := (heapBytes() - before) >> 20; grown > 100 {
		t.Errorf("the heap grew by %d MiB", grown)
	}
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestReplacingTheLastBlockOfABatch(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(emptyBlocks(151)...)
	w.a.finalize(0)
	w.start(trades)
	w.reach("trades", w.a)
	w.a.add(slices.Repeat([][]event{trade("A", "B", 1)}, 6)...)
	w.reach("trades", w.a)
	w.want("SELECT height FROM public_indexerd.seals", "157")

	// The node fails as soon as it is asked for blocks again, which leaves the rewind to be seen.
	w.a.with(func() { w.a.onFetch = func(source.Request) { w.a.with(func() { w.a.down = true }) } })
	w.a.replace(1, trade("A", "B", 2))
	testkit.Eventually(t, "the rewind", func() bool { return w.stream("trades").Counters.Rewinds > 0 })
	w.want("SELECT checkpoint_height, (SELECT count(*) FROM trades) FROM public_indexerd.heights", "151|0")

	w.a.with(func() { w.a.onFetch, w.a.down = nil, false })
	w.a.add(trade("A", "B", 3))
	w.reach("trades", w.a)
	w.want("SELECT _height, amount FROM trades ORDER BY 1", "152|1", "153|1", "154|1", "155|1", "156|1", "157|2", "158|3")
}

func TestAPreviewDoesNotStandInForAPendingRecord(t *testing.T) {
	w := newWorld(t, 0)
	w.a.finalize(0)
	w.start("streams: {trades: {source: a, events: {kind: trade, by: preview}}}")
	w.reach("trades", w.a)
	w.a.add(trade("A", "B", 1))
	testkit.Eventually(t, "the preview", func() bool { return len(w.rows("TABLE trades")) == 1 })

	w.stop()
	w.a.replace(1, []event{{Kind: "trade", Amount: 2, Late: true}})
	w.a.finalize(0)
	w.once("public", "streams: {trades: {source: a, events: {kind: trade, by: preview}}}")
	w.want("SELECT (SELECT count(*) FROM trades), count(*) FROM public_indexerd.pending", "0|1")
}

func TestBalancesDoNotDependOnBatches(t *testing.T) {
	for _, size := range []int{3, 1} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			w := newWorld(t, 0)
			w.start(trades + `rollups:
  balances:
    - {from: trades, by: {holder: account}, sum: {balance: amount}}
    - {from: trades, by: {holder: other}, sum: {balance: -amount}}`)
			for batch := range slices.Chunk([][]event{trade("A", "B", 1000), trade("A", "B", 3000), trade("B", "B", 5)}, size) {
				w.a.add(batch...)
				w.reachWithRollups("trades", w.a)
			}
			w.want("SELECT holder, balance FROM balances ORDER BY 1", "A|-4000", "B|4000")
		})
	}
}

func TestAReorgSparesTheOtherChainsShare(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(trade("A", "K", 10))
	w.start(tradesOfBoth + `rollups:
  totals:
    - &total {from: trades, by: {account: account}, sum: {total: amount}, max: {largest: amount}}
    - {<<: *total, from: trades_b}`)
	w.reachWithRollups("trades", w.a)
	w.b.add(trade("A", "K", 7))
	w.reachWithRollups("trades_b", w.b)
	const checkpoint = "SELECT height, hash FROM public_indexerd.datasets WHERE stream = 'trades_b'"
	w.want("SELECT total, largest FROM totals", "17|10")

	w.a.replace(1, trade("A", "K", 1))
	w.reachWithRollups("trades", w.a)
	w.want("SELECT total, largest FROM totals", "8|7")
	w.want(checkpoint, "1|b-1-0")
	if rewinds := w.stream("trades_b").Counters.Rewinds; rewinds > 0 {
		t.Errorf("the other chain was rewound %d times", rewinds)
	}
}

func TestLastGoesBackThroughTwoReorgs(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(emptyBlocks(7)...)
	w.start(trades + "rollups: {prices: [{from: trades, by: {account: account}, last: {price: amount}}]}")
	for _, events := range [][]event{trade("A", "K", 8), nil, trade("A", "K", 10)} {
		w.a.add(events)
		w.reachWithRollups("trades", w.a)
	}
	w.want("SELECT price FROM prices", "10")

	second := sync.OnceFunc(func() { w.a.replace(2, nil, nil) })
	w.a.with(func() { w.a.onFetch = func(source.Request) { second() } })
	w.a.replace(1, trade("A", "K", 11))
	testkit.Eventually(t, "the second reorg", func() bool { return w.a.view().seal(10).Hash == "a-10-2" })
	w.reachWithRollups("trades", w.a)
	w.want("SELECT price FROM prices", "8")
}

func TestOnlyANewStreamReadsHistory(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(slices.Repeat([][]event{append(trade("A", "B", 2), event{Kind: "pool"})}, 1000)...)
	w.a.finalize(0)
	w.once("public", trades)
	w.a.takeAsked()
	w.once("public", `
streams:
  trades: {source: a, events: {kind: trade}, extra_columns: {doubled: {sql: amount * 2, type: bigint}}}
  pools: {source: a, events: {kind: pool}}`)
	if asked := w.a.takeAsked(); asked != "map[pool -100:0]" {
		t.Errorf("fetched %s", asked)
	}
	w.want("SELECT sum(doubled), (SELECT count(*) FROM pools) FROM trades", "4000|1000")
}

func TestTwoSchemasShareNothing(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(trade("A", "B", 1))
	w.b.add(trade("A", "B", 2))
	other := strings.Replace(trades, "source: a", "source: b", 1)
	w.once("other", other)
	// One deployment is stuck in mid-commit, with all its locks, while the other restarts, rebuilds and swaps.
	w.start(trades)
	w.reach("trades", w.a)
	release := w.hold("LOCK TABLE trades")
	w.a.add(trade("A", "B", 3))
	const waiting = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = 'trades'::regclass"
	testkit.Eventually(t, "a commit to wait", func() bool { return len(w.rows(waiting)) == 1 })
	backend := w.rows(waiting)
	w.once("other", strings.Replace(other, "kind: trade", "kind: trade, scale: 10", 1))
	w.want(waiting, backend...)

	release()
	w.reach("trades", w.a)
	w.once("other", other)
	w.want("SELECT (SELECT sum(amount) FROM trades), (SELECT sum(amount) FROM other.trades)", "4|2")
}
