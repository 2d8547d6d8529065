package main

import (
	"fmt"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
)

const tracesConfig = `
sources:
  eth: {type: evm, url: %q}
streams:
  calls: {source: eth, start: 1, end: %d, events: {kind: call}, extra_columns: {depth: call_depth, input: input}}
`

// traces stores every call in the blocks of a distant node, and then in ten times as many.
func traces(b *bench) {
	const blocks, perBlock = 5000, 100
	run := func(blocks int) result {
		node := b.evmNode(blocks, perBlock, latency(usualLatency))
		node.Change(func(b *sim.Behaviour) { b.Traces = true })
		r := b.index(b.newDatabase(), fmt.Sprintf(tracesConfig, node.url, blocks))
		r.calls = int64(node.AllCalls())
		expect("the table", r.db.checksum("calls", "_height, _index, _tx, call_from, call_to, call_value, depth, input"), node.expectedCalls())
		r.db.retire()
		return r
	}
	name := fmt.Sprintf("`kind: call`, %d blocks of %d transactions", blocks, perBlock)
	tenfold := run(blocks)
	reportGrowth(name, tenfold, run(blocks/10), 1.5)
	reportShare(name, "calls", float64(tenfold.calls), "blocks", blocks, 2.1)
}

// expectedCalls has two for each transfer: its transaction, and the call within that. The third frame only borrows code.
func (n *evmNode) expectedCalls() (c checksum) {
	for t := range n.transfers() {
		first := int64(t.index) << 32
		c.add(fmt.Sprintf(`%d %d %s %s %s 0 0 \x`, t.height, first, t.tx, sim.Sender(t.tx), sim.Token))
		c.add(fmt.Sprintf(`%d %d %s %s %s 0 1 \x%064x`, t.height, first+1, t.tx, sim.Token, sim.Token, t.value))
	}
	return c
}
