package main

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/indexerd/indexerd/internal/sim/evm"
)

const (
	appBlocks = 20_000
	// ethereumFinality is how far Ethereum's finalized block is below its head, at the least.
	ethereumFinality = 64
	// appLogsRange is the most blocks that a log query may span.
	appLogsRange = 1000
	pairSymbol   = "PAIR"
)

// An app is an exchange with twelve kinds of event, on a node that limits log queries.
type app struct {
	*bench
	*evm.Exchange
	node *evm.Node
	url  string
}

// app has about 3,500 events for each unit of scale.
func (b *bench) app(scale int) *app {
	symbol := slices.Concat(evm.Data(32, len(pairSymbol)), []byte(pairSymbol), make([]byte, 32-len(pairSymbol)))
	node := evm.New(evm.Behaviour{
		ChainID:   chainID,
		MaxBlocks: appLogsRange,
		Finality:  ethereumFinality,
		Call:      func(int64, string, []byte) []byte { return symbol },
	})
	a := &app{bench: b, Exchange: evm.NewExchange(node, appBlocks, scale), node: node, url: b.host(node).url}
	node.MineEmpty(finalMargin)
	return a
}

// config takes further keys of the source.
func (a *app) config(settings string) string {
	return fmt.Sprintf("sources:\n  eth: {type: evm, url: %q, %s}\n", a.url, settings) + a.Streams("eth")
}

// enrichedConfig adds each event's sender, and a read for each pair.
func (a *app) enrichedConfig() string {
	text := fmt.Sprintf("sources:\n  eth: {type: evm, url: %q}\nstreams:\n", a.url)
	for _, e := range evm.ExchangeEvents {
		events := e.Selector() + ", with: [transaction]"
		if e.Creates() {
			events += `, reads: {symbol: {address: data.pair, signature: "symbol() returns (string)"}}`
		}
		text += fmt.Sprintf("  %s: {source: eth, events: {%s}, extra_columns: {origin: transaction.from}}\n", e.Stream, events)
	}
	return text
}

// job is the peers' counterpart of config.
func (a *app) job() job {
	return job{URL: a.url, End: appBlocks, Events: evm.ExchangeEvents, WithAddress: true, LogsRange: appLogsRange, Copies: 32}
}

// An indexer is how one of the three does a backfill, and what it calls a stream's table and a transaction's hash.
type indexer struct {
	name  string
	run   func() result
	table func(stream string) string
	tx    string
}

func ourTable(stream string) string    { return stream }
func ponderTable(stream string) string { return "ponder." + stream }

// results are those of the three indexers on one job.
type results struct{ ours, envio, ponder result }

// backfill runs indexerd and both peers.
func (a *app) backfill(config string, j job) results {
	ponder := func() result {
		p := a.runPonder(a.newDatabase(), "ponder", j)
		p.process.signal(syscall.SIGKILL)
		return p.result
	}
	return results{
		ours:   a.measure(j, indexer{"indexerd", func() result { return a.index(a.newDatabase(), config) }, ourTable, "_tx"}),
		envio:  a.measure(j, indexer{"Envio", func() result { return a.runEnvio(j) }, envioTable, "tx"}),
		ponder: a.measure(j, indexer{"Ponder", ponder, ponderTable, "tx"}),
	}
}

// measure counts the calls of one run, and checks its rows.
func (a *app) measure(j job, by indexer) result {
	before := a.node.AllCalls()
	r := by.run()
	r.calls = int64(a.node.AllCalls() - before)
	a.expectRows(r.db, by.table)
	if j.Enriched {
		a.expectEnriched(r.db, by)
	}
	r.db.retire()
	return r
}

func (a *app) expectRows(db *database, table func(stream string) string) {
	for stream, rows := range a.Rows {
		expect("the rows of "+table(stream), value[int](db, "SELECT count(*) FROM "+table(stream)), rows)
	}
}

// expectEnriched relies on the simulator, whose senders are the ends of their transactions' hashes.
func (a *app) expectEnriched(db *database, by indexer) {
	for stream := range a.Rows {
		right := fmt.Sprintf("SELECT every(origin IS NOT DISTINCT FROM '0x' || right(%s, 40)) FROM %s", by.tx, by.table(stream))
		expect(by.name+"'s senders are right", value[bool](db, right), true)
	}
	expect(by.name+"'s pairs with their symbol", value[int](db, "SELECT count(*) FROM "+by.table("pairs")+" WHERE symbol = $1", pairSymbol), a.Rows["pairs"])
}

// reportRates wants a quarter of each peer's time.
func (r results) reportRates(name string) {
	reportRate(name, r.ours, "Envio", r.envio, 4)
	reportRate(name, r.ours, "Ponder", r.ponder, 4)
}

// appCalls counts the calls of a backfill, which is what a provider bills.
func appCalls(b *bench) {
	a := b.app(1)
	plain := a.backfill(a.config(""), a.job())
	reportCount("An application: calls for the backfill", float64(plain.ours.calls), 240)
	plain.reportRates("An application")

	j := a.job()
	j.Enriched = true
	enriched := a.backfill(a.enrichedConfig(), j)
	reportShare("The same with senders and reads", "calls", float64(enriched.ours.calls), "Envio", float64(enriched.envio.calls), 1)
	reportShare("The same with senders and reads", "calls", float64(enriched.ours.calls), "Ponder", float64(enriched.ponder.calls), 1)
}

// appOnAPaidPlan has a node that answers 429 while more calls have been made than its plan allows.
func appOnAPaidPlan(b *bench) {
	const callsPerSecond = 25
	a := b.app(1)
	plan := rate.NewLimiter(callsPerSecond, callsPerSecond)
	a.node.Change(func(node *evm.Behaviour) {
		node.Before = func(string) error {
			plan.Reserve()
			return nil
		}
	})
	a.url = b.host(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(usualLatency)
		if plan.Tokens() < 1 {
			http.Error(w, "too many requests", http.StatusTooManyRequests)
			return
		}
		a.node.ServeHTTP(w, r)
	})).url
	j := a.job()
	j.Copies = 1
	a.backfill(a.config(""), j).reportRates("An application at 30 ms and 25 calls a second")
}

func largeApp(b *bench) {
	a := b.app(100)
	a.backfill(a.config(""), a.job()).reportRates("An application with 100 times the events")
}

// appAtTheTip counts the calls that following the chain takes.
func appAtTheTip(b *bench) {
	a, db := b.app(1), b.newDatabase()
	daemon := b.serve(db, a.config("follow: latest"))
	calls, reads, torn := a.follow(db, 2*time.Second, 30)
	reportCount("An application: calls a block, 2 s blocks", calls/30, 3)
	reportCount(fmt.Sprintf("An application: reads of %d that saw half a transaction", reads), float64(torn), 0)
	daemon.signal(syscall.SIGTERM)

	for _, c := range []struct {
		follow string
		target float64
	}{{"follow: latest", 22}, {"follow: finalized", 10}} {
		daemon = b.serve(db, a.config(c.follow))
		calls, _, _ = a.follow(db, 12*time.Second, 10)
		reportCount("An application: calls a minute, 12 s blocks, `"+c.follow+"`", calls/2, c.target)
		daemon.signal(syscall.SIGTERM)
		// All rows become final, and the next blocks to do so are busy ones.
		for range ethereumFinality {
			a.Trade()
			a.Mine()
		}
	}
	a.node.MineEmpty(ethereumFinality)
	b.index(db, a.config(""))
	a.expectRows(db, ourTable)
}

// follow mines busy blocks at a steady pace, and reads the tables throughout. Its calls are counted once indexerd has seen the pace.
func (a *app) follow(db *database, gap time.Duration, blocks int) (calls float64, reads, torn int) {
	const blocksToLearn = 4
	before, next := 0, time.Now()
	for block := -blocksToLearn; block < blocks; block++ {
		if block == 0 {
			before = a.node.AllCalls()
		}
		if block == blocks/2 {
			a.CreatePair()
		}
		a.Trade()
		a.Mine()
		for next = next.Add(gap); time.Now().Before(next); time.Sleep(5 * time.Millisecond) {
			reads++
			if value[bool](db, evm.TornQuery) {
				torn++
			}
		}
	}
	return float64(a.node.AllCalls() - before), reads, torn
}

func reportCount(name string, count, atMost float64) {
	report(name, fmt.Sprintf("%.4g", count), "", "", fmt.Sprintf("at most %g", atMost), count <= atMost)
}
