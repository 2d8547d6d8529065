package main

import (
	"fmt"
	"math/big"
	"slices"
)

// lastReceived is the lookup of the stream `payments`: what the sender was last sent.
const lastReceived = "    extra_columns: {received: {lookup: transfers.value, match: {to: from}}}\n"

// withPayments adds a second stream of the transfers. The text that follows it may go on with that stream's keys.
func (n *evmNode) withPayments() string {
	return n.config() + fmt.Sprintf("  payments:\n    source: eth\n    end: %d\n    events: {%s}\n", n.end, transferEvent.Selector())
}

// received replays the transfers, and gives each that lastReceived finds a value for.
func (n *evmNode) received() (c checksum) {
	latest := map[string]*big.Int{}
	var block []transfer
	for t := range n.transfers() {
		block = append(block, t)
		if len(block) < n.perBlock {
			continue
		}
		for _, payment := range block {
			latest[payment.to] = payment.value
			found := latest[payment.from]
			if found == nil {
				later := slices.IndexFunc(block, func(other transfer) bool { return other.to == payment.from })
				if later < 0 {
					continue
				}
				found = block[later].value
			}
			c.add(fmt.Sprint(payment.height, payment.index, found))
		}
		block = block[:0]
	}
	return c
}

// lookups times two streams of which one looks up the other, against the same two without the lookup, and then at ten times the size.
func lookups(b *bench) {
	for _, keys := range []int{3, 1_000_000} {
		name := fmt.Sprintf("A lookup among %d keys", keys)
		expectReceived := func(node *evmNode, r result) {
			expect("the lookup", r.db.checksum("payments WHERE received IS NOT NULL", "_height, _index, received"), node.received())
		}
		node := b.evmNode(denseBlocks, 100, holders(keys))
		all := b.compare(node.later(node.withPayments()+lastReceived), node.later(node.withPayments()))
		small, plain := all[0], all[1]
		expectReceived(node, small)
		reportRate(name, small, "plain", plain, 0.5)

		node = b.evmNode(10*denseBlocks, 100, holders(keys))
		all = b.takeTurns(b.repeat, node.later(node.withPayments()+lastReceived), node.later(node.withPayments()))
		large, plain := all[0], all[1]
		expectReceived(node, large)
		name += ", two million rows"
		reportRate(name, large, "plain", plain, 0.5)
		reportShare(name, "s", large.took.Seconds(), "a tenth of them", small.took.Seconds(), 12)
		reportShare(name, "MB", megabytes(large.peak), "a tenth of them", megabytes(small.peak), 1.5)
	}
}
