package model_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const poolsAndSwaps = `
streams:
  pools: {source: a, events: {kind: pool}}
  swaps: {source: a, events: {kind: swap, factory: pools}}
`

func TestAStreamThatOutlivesAReloadKeepsTheNewViews(t *testing.T) {
	w := newWorld(t, 0)
	const views = tradesOfBoth + "views: {answer: SELECT %d AS n FROM trades_b}"
	w.b.add(trade("A", "B", 1))
	w.start(fmt.Sprintf(views, 1))
	w.reach("trades", w.a)
	w.reach("trades_b", w.b)
	w.daemon.Reload(t.Context(), w.parse(w.proxy.url, "public", fmt.Sprintf(views, 2)))
	testkit.Eventually(t, "the new view", func() bool {
		return slices.Equal(w.rows("SELECT sql LIKE '%2%' FROM public_indexerd.views"), []string{"t"})
	})

	w.a.with(func() { w.a.down = true })
	testkit.Eventually(t, "further attempts", func() bool { return w.stream("trades").RestartCount > 2 })
	w.want("TABLE answer", "2")
}

func TestOnceEndsAChildAtTheSameHeadAsItsFactory(t *testing.T) {
	w := newWorld(t, 0)
	w.once("public", poolsAndSwaps)
	w.a.add(emptyBlocks(5)...)
	// The child cannot start until the factory is done, and the chain has moved on.
	release := w.hold("SELECT FROM public_indexerd.streams WHERE name = 'swaps' FOR UPDATE")
	go func() {
		defer release()
		for t.Context().Err() == nil {
			if st, _ := w.admin.State(t.Context(), "pools"); st.Active().Height == 5 {
				w.a.add(nil)
				time.Sleep(100 * time.Millisecond) // for the shared head to expire
				return
			}
		}
	}()
	w.once("public", poolsAndSwaps)
	w.want("SELECT checkpoint_height FROM public_indexerd.heights", "5", "5")
}

func TestAChildCatchesUpOnAChainThatNeverRests(t *testing.T) {
	w := newWorld(t, 0)
	w.a.onFetch = func(request source.Request) {
		if request.Children == nil { // the factory is slower than the chain
			w.a.add(nil)
			time.Sleep(500 * time.Millisecond)
		}
	}
	w.start(poolsAndSwaps)
	testkit.Eventually(t, "the child to catch up", func() bool { return w.stream("swaps").CaughtUp })
}

func TestOnceWaitsForALaggingNodeToReplaceATable(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(slices.Repeat([][]event{trade("A", "B", 1)}, 10)...)
	w.once("public", trades)
	w.a.replace(5)
	w.a.onFetch = func(source.Request) { w.a.add(slices.Repeat([][]event{trade("A", "B", 1)}, 5)...) }
	w.once("public", strings.Replace(trades, "kind: trade", "kind: trade, least: 0", 1))
	w.want("SELECT count(*) >= 10 FROM trades", "t")
}

func TestAnUnfinishedListingIsNotContinuedOnAnotherChain(t *testing.T) {
	w := newWorld(t, 0)
	const accounts = "streams: {accounts: {source: %s, state: {kind: set, by: mirror}}}"
	w.a.add([]event{{Kind: "set", Account: "A", Amount: 1}})
	w.a.finalize(0)
	w.once("public", fmt.Sprintf(accounts, "a"))
	w.rows("UPDATE public_indexerd.datasets SET height = -1, hash = '', final_height = -1, final_hash = '', tip = -1")
	w.start(fmt.Sprintf(accounts, "b"))
	testkit.Eventually(t, "a verdict", func() bool { return w.stream("accounts").State == status.Failed || w.stream("accounts").CaughtUp })
	if failure := w.stream("accounts").LastError; failure == nil || !strings.Contains(failure.Message, "data is from a") {
		t.Errorf("got %v", failure)
	}
}

func TestANodesFailureDoesNotCutAnIndexShort(t *testing.T) {
	w := newWorld(t, 0)
	w.once("public", trades)
	release := w.hold("LOCK TABLE trades IN ROW EXCLUSIVE MODE")
	defer release()
	w.start(strings.Replace(trades, "source: a", "source: a, indexes: [[amount]]", 1))
	const building = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'CREATE INDEX CONCURRENTLY%' AND wait_event_type = 'Lock'"
	testkit.Eventually(t, "the index to wait", func() bool { return len(w.rows(building)) == 1 })
	backend := w.rows(building)
	w.a.with(func() { w.a.down = true })
	time.Sleep(time.Second)
	w.want(building, backend...)
}
