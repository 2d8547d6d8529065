package main

import (
	"fmt"
	"syscall"
	"time"

	"github.com/indexerd/indexerd/internal/sim/evm"
)

const (
	appBlocks = 20_000
	// appFinality is how far Ethereum's finalized block is below its head, at the least.
	appFinality = 64
)

// An app is an exchange with twelve kinds of event, on a node that limits log queries to 1,000 blocks.
type app struct {
	*bench
	*evm.Exchange
	node *evm.Node
	url  string
	db   *database
}

// application counts the calls that a provider would bill.
func application(b *bench) {
	node := evm.New(evm.Behaviour{ChainID: 1, MaxBlocks: 1000, Finality: appFinality})
	a := &app{bench: b, Exchange: evm.NewExchange(node, appBlocks), node: node, url: b.host(node).url, db: b.newDatabase()}
	node.MineEmpty(appFinality)

	b.index(a.db, a.config("finalized"))
	a.expectRows()
	reportCount("An application: calls for the backfill", float64(node.AllCalls()), 240)

	daemon := b.serve(a.db, a.config("latest"))
	calls, reads, torn := a.follow(2*time.Second, 30)
	reportCount("An application: calls a block, 2 s blocks", calls/30, 3)
	reportCount(fmt.Sprintf("An application: reads of %d that saw half a transaction", reads), float64(torn), 0)
	daemon.signal(syscall.SIGTERM)

	for _, c := range []struct {
		follow string
		target float64
	}{{"latest", 22}, {"finalized", 10}} {
		daemon = b.serve(a.db, a.config(c.follow))
		calls, _, _ = a.follow(12*time.Second, 10)
		reportCount("An application: calls a minute, 12 s blocks, `follow: "+c.follow+"`", calls/2, c.target)
		daemon.signal(syscall.SIGTERM)
		// All rows become final, and the next blocks to do so are busy ones.
		for range appFinality {
			a.Trade()
			a.Mine()
		}
	}
	node.MineEmpty(appFinality)
	b.index(a.db, a.config("finalized"))
	a.expectRows()
}

func (a *app) config(follow string) string {
	return fmt.Sprintf("sources:\n  eth: {type: evm, url: %q, follow: %s}\n", a.url, follow) + a.Streams("eth")
}

func (a *app) expectRows() {
	for stream, rows := range a.Rows {
		expect("the rows of "+stream, value[int](a.db, "SELECT count(*) FROM "+stream), rows)
	}
}

// follow mines busy blocks at a steady pace, and reads the tables throughout. Its calls are counted once indexerd has seen the pace.
func (a *app) follow(gap time.Duration, blocks int) (calls float64, reads, torn int) {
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
			if value[bool](a.db, evm.TornQuery) {
				torn++
			}
		}
	}
	return float64(a.node.AllCalls() - before), reads, torn
}

func reportCount(name string, count, atMost float64) {
	report(name, fmt.Sprintf("%.4g", count), "", "", fmt.Sprintf("at most %g", atMost), count <= atMost)
}
