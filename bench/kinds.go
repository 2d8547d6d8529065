package main

import (
	"fmt"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
)

// kinds stores whole blocks and their transactions from a distant node, and then ten times as many.
func kinds(b *bench) {
	const perBlock = 20
	b.repeat = 1
	for _, kind := range []struct {
		name, events string
		rowsPerBlock int
	}{
		{"block", "kind: block", 1},
		{"transaction", "kind: transaction, address: " + sim.Token, perBlock},
	} {
		run := func(blocks int) result {
			node := b.evmNode(blocks, perBlock, latency(usualLatency))
			config := fmt.Sprintf("sources:\n  eth: {type: evm, url: %q}\nstreams:\n  records: {source: eth, start: 1, end: %d, events: {%s}}\n", node.url, blocks, kind.events)
			right := fmt.Sprintf("SELECT count(*) = %d AND count(DISTINCT _height) = %d FROM records", blocks*kind.rowsPerBlock, blocks)
			r := b.indexFrom(&host{}, config, right)
			r.calls = int64(node.AllCalls())
			return r
		}
		const blocks = 50_000
		name, tenfold := fmt.Sprintf("`kind: %s`, %d blocks", kind.name, blocks), run(blocks)
		reportGrowth(name, tenfold, run(blocks/10), 1.5)
		reportShare(name, "calls", float64(tenfold.calls), "blocks", blocks, 2.1)
	}
}

// addAddress gives a stream of one busy token a second, quiet one, and compares that with a first run of both.
func addAddress(b *bench) {
	const blocks, perBlock = 2000, 100
	quiet := sim.Address(0x9e1e7)
	chain := sim.New(sim.Behaviour{Latency: usualLatency})
	for range blocks {
		logs := []sim.Log{sim.Transfer(quiet, 1, 2, 3)}
		for amount := range perBlock {
			logs = append(logs, sim.Transfer(sim.Token, 1, 2, amount))
		}
		chain.Mine(logs...)
	}
	node := b.host(chain)
	config := func(addresses string) string {
		return evmSource(node) + fmt.Sprintf("  transfers: {source: eth, events: {address: [%s], signature: %q}}\n", addresses, transferEvent.Signature())
	}
	both, right := config(sim.Token+", "+quiet), fmt.Sprintf("SELECT count(*) = %d FROM transfers", blocks*(perBlock+1))
	b.repeat = 1
	db := b.index(b.newDatabase(), config(sim.Token)).db
	node.requests.Store(0)
	added := b.index(db, both)
	added.calls = node.requests.Load()
	expect("the table is right", value[bool](db, right), true)
	reportRate("Adding an address to 200,000 rows", added, "a first run", b.indexFrom(node, both, right), 1)
}
