package model_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/testkit"
)

// tornCheckpoints lists the caught-up event streams of each source, if they are not all at one checkpoint.
const tornCheckpoints = `SELECT string_agg(format('%s at %s %s', h.stream, d.height, d.hash), ', ')
	FROM public_indexerd.heights h JOIN public_indexerd.streams s ON s.name = h.stream
	JOIN public_indexerd.builds b ON b.id = s.serving JOIN public_indexerd.datasets d ON d.id = b.dataset
	WHERE h.caught_up AND h.kind = 'events' GROUP BY d.chain HAVING count(DISTINCT (d.height, d.hash)) > 1`

// watchSnapshots runs a query again and again until it is stopped. The query must never give a row.
func (w *world) watchSnapshots(sql string) (stop func()) {
	pool, err := pgxpool.New(w.t.Context(), w.database)
	must(w.t, err)
	ctx, cancel := context.WithCancel(w.t.Context())
	var watcher sync.WaitGroup
	snapshots := 0
	watcher.Go(func() {
		for source.Sleep(ctx, 20*time.Millisecond) == nil {
			if !w.closed.TryLock() {
				continue
			}
			var torn string
			// Any other error is no verdict: a query may lose its connection, or its tables, to a restore.
			err := pool.QueryRow(ctx, sql).Scan(&torn)
			w.closed.Unlock()
			if err == nil {
				w.t.Errorf("a reader saw half a block: %s", torn)
				return
			}
			if errors.Is(err, pgx.ErrNoRows) {
				snapshots++
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
		pool.Close()
		if snapshots == 0 {
			w.t.Errorf("no snapshot was read by %s", sql)
		}
	}
}

// lock holds up the commits to one table while its chain grows and forks.
func (m *model) lock() {
	table := pick(m, eventStreams...)
	slog.Debug("model: lock", "table", table)
	defer m.hold("LOCK TABLE " + table + " IN SHARE MODE")()
	m.grow(m.a, 1)
	m.grow(m.b, 1)
	time.Sleep(pick(m, store.HoldUp/10, store.HoldUp*3/2))
	m.reorg(m.a)
	m.proxy.pass(m.random.IntN(300))
}

const application = `
streams:
  trades: {source: a, events: {kind: trade}}
  pools: {source: a, events: {kind: pool}}
  swaps: {source: a, events: {kind: swap, factory: pools}}
rollups:
  totals: [{from: trades, count: trades}, {from: swaps, count: swaps}]
`

// wholeBlock has one event for each stream of the application. Its swap is in the pool that it creates.
func wholeBlock(pool string) []event {
	return []event{{Kind: "trade"}, {Kind: "pool", Account: pool}, {Kind: "swap", Account: pool}}
}

const counts = "SELECT (SELECT count(*) FROM trades) AS a, (SELECT count(*) FROM pools) AS b, (SELECT count(*) FROM swaps) AS c, trades AS d, swaps AS e FROM totals"

func (w *world) awaitRows(sql string, want ...string) {
	w.t.Helper()
	testkit.Eventually(w.t, sql+" to give "+strings.Join(want, ", "), func() bool { return slices.Equal(w.rows(sql), want) })
}

const caughtUp = "SELECT string_agg(stream, ' ' ORDER BY stream) FROM public_indexerd.heights WHERE caught_up"

func startApplication(t *testing.T) *world {
	w := newWorld(t, 0)
	w.a.add(wholeBlock("first"))
	w.start(application)
	testkit.Eventually(t, "the tables", func() bool { return w.daemon.Ready(t.Context()) == nil })
	w.awaitRows(caughtUp, "pools swaps totals trades")
	return w
}

func TestBlocksAndRewindsReachAllTablesAtOnce(t *testing.T) {
	w := startApplication(t)
	defer w.watchSnapshots("SELECT c::text FROM (" + counts + ") AS c WHERE (a, a, a, a) <> (b, c, d, e)")()
	for i := range 12 {
		w.a.add(wholeBlock(fmt.Sprint("pool", i)))
		w.reach("trades", w.a)
		if i%3 == 2 {
			w.a.replace(2, nil, wholeBlock(fmt.Sprint("fork", i)))
			w.reach("trades", w.a)
		}
	}
	w.want(counts, "9|9|9|9|9")
}

// A child that waited for the next block before it joined the others would take that block alone.
func TestAChildThatIsReadyBeforeItsFactoryJoinsWithoutANewHead(t *testing.T) {
	w := newWorld(t, 0)
	w.a.add(wholeBlock("first"))
	w.once("public", application)
	must(t, w.admin.SetPaused(t.Context(), "pools", true))
	w.pollInterval = time.Hour
	w.start(application)
	testkit.Eventually(t, "the child to reach the head", func() bool { return w.daemon.Ready(t.Context()) == nil && w.stream("swaps").CaughtUp })
	must(t, w.admin.SetPaused(t.Context(), "pools", false))
	w.awaitRows(caughtUp, "pools swaps totals trades")
}

func TestALockedOrSlowMemberGoesOnAloneAndComesBack(t *testing.T) {
	for name, obstruct := range map[string]func(*world) (release func()){
		"locked": func(w *world) func() { return w.hold("LOCK TABLE swaps IN SHARE MODE") },
		"slow": func(w *world) func() {
			released := make(chan struct{})
			w.a.with(func() {
				w.a.onFetch = func(request source.Request) {
					if request.Children != nil {
						<-released
					}
				}
			})
			return func() { close(released) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := startApplication(t)
			defer w.watchSnapshots(tornCheckpoints)()
			release := sync.OnceFunc(obstruct(w))
			defer release()
			w.a.add(wholeBlock("second"))
			w.awaitRows(counts, "2|2|1|2|1")
			w.want(caughtUp, "pools trades")
			release()
			w.awaitRows(caughtUp, "pools swaps totals trades")
			w.want(counts, "2|2|2|2|2")
		})
	}
}
