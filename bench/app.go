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

// An indexer is how one of the three does a backfill, and what it calls a stream's table, a log's place and a transaction's hash.
type indexer struct {
	name      string
	run       func() result
	table     func(stream string) string
	place, tx string
}

func ourTable(stream string) string    { return stream }
func ponderTable(stream string) string { return "ponder." + stream }

func (a *app) ours(config string) indexer {
	return indexer{"indexerd", func() result { return a.index(a.newDatabase(), config) }, ourTable, "_height, _index", "_tx"}
}

// results are those of the three indexers on one job.
type results struct{ ours, envio, ponder result }

// backfill runs indexerd and both peers in turn, and checks that they have stored the same.
func (a *app) backfill(config string, j job) results {
	ponder := func() result {
		p := a.runPonder(a.newDatabase(), "ponder", j)
		p.process.signal(syscall.SIGKILL)
		return p.result
	}
	indexers := []indexer{
		a.ours(config),
		{"Envio", func() result { return a.runEnvio(j) }, envioTable, "height, position", "tx"},
		{"Ponder", ponder, ponderTable, "height, position", "tx"},
	}
	var runs []func() result
	for _, by := range indexers {
		runs = append(runs, func() result { return a.measure(j, by) })
	}
	all := inTurn(a.repeat, runs...)
	for _, e := range evm.ExchangeEvents {
		ours := indexers[0].stored(all[0].db, e)
		for i, peer := range indexers[1:] {
			expect(e.Stream+", against "+peer.name, ours, peer.stored(all[i+1].db, e))
		}
	}
	return results{ours: all[0], envio: all[1], ponder: all[2]}
}

// stored sums up the place, transaction and inputs of an event's rows.
func (by indexer) stored(db *database, e evm.Event) checksum {
	columns := by.place + ", " + by.tx
	for _, input := range e.Inputs() {
		columns += fmt.Sprintf(", lower(%q::text)", input.Name)
	}
	return db.checksum(by.table(e.Stream), columns)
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

// appOnAPaidPlan has a node that answers 429 while its plan's allowance is spent, and takes a batch's calls no faster than the plan allows.
// Envio retries such a node without end. So each peer is credited with the least time that its calls to an unlimited node would take.
func appOnAPaidPlan(b *bench) {
	const callsPerSecond = 25
	b.repeat = 1
	a := b.app(1)
	all := a.backfill(a.config(""), a.job())
	for _, peer := range []*result{&all.envio, &all.ponder} {
		*peer = result{took: time.Duration(peer.calls-callsPerSecond) * time.Second / callsPerSecond, calls: peer.calls}
	}

	plan := rate.NewLimiter(callsPerSecond, callsPerSecond)
	a.node.Change(func(node *evm.Behaviour) {
		node.Before = func(string) error { return plan.Wait(b.ctx) }
	})
	a.url = b.host(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(usualLatency)
		if plan.Tokens() < 1 {
			http.Error(w, "too many requests", http.StatusTooManyRequests)
			return
		}
		a.node.ServeHTTP(w, r)
	})).url
	all.ours = a.measure(a.job(), a.ours(a.config("")))
	all.reportRates("An application at 30 ms and 25 calls a second, against the least time that the peer's calls allow")
}

func largeApp(b *bench) {
	b.repeat = 1
	a := b.app(100)
	a.backfill(a.config(""), a.job()).reportRates("An application with 100 times the events")
}
