package main

import (
	"fmt"
	"strings"
	"sync/atomic"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
)

const (
	defaultBatchSize = 100
	readsBlocks      = 1000
	logsInReadsBlock = 100
)

// An inquiry is what a stream of transfers asks about each of them.
type inquiry struct {
	name, keys, columns, right string
	// distinct is how many distinct questions a block has.
	distinct int
}

// contractReads compares `reads` and `with` with the rate at which full batches can come from a distant node.
func contractReads(b *bench) {
	const read = `reads: {echo: {signature: "echo(uint256) returns (uint256)", args: [data.value]}}`
	reads := inquiry{name: "`reads`", keys: read, right: "echo = value", distinct: logsInReadsBlock * 4 / 5}
	with := inquiry{name: "`with`", keys: "with: [transaction]", columns: "signer: transaction.from", right: "signer = '0x' || right(_tx, 40)", distinct: logsInReadsBlock}
	for _, in := range []inquiry{reads, with} {
		usual := b.inquire(in, readsBlocks)
		repeat := b.repeat
		b.repeat = 1
		tenfold := b.inquire(in, 10*readsBlocks)
		b.repeat = repeat

		questions := 10 * readsBlocks * in.distinct
		rate, most := float64(questions)/tenfold.took.Seconds(), defaultConcurrency*defaultBatchSize/usualLatency.Seconds()
		reportShare(in.name+", calls", "calls", float64(tenfold.calls), "distinct questions", float64(questions), 1)
		report(in.name+", 30 ms", fmt.Sprintf("%.0f a second", rate), fmt.Sprintf("full batches: %.0f a second", most),
			fmt.Sprintf("%.2f× the rate", rate/most), "0.8×", rate >= 0.8*most)
		reportShare(in.name+", peak memory at ten times the rows", "MB", megabytes(tenfold.peak), "a tenth of them", megabytes(usual.peak), 1.2)
	}
}

// inquire indexes blocks in which each transfer has its own transaction, and every fifth repeats an amount. The result counts the inquiry's calls.
func (b *bench) inquire(in inquiry, blocks int) result {
	var calls atomic.Int64
	echo := func(_ int64, _ string, input []byte) []byte { return input[4:] }
	chain := sim.New(sim.Behaviour{Latency: usualLatency, Call: echo, Before: func(method string) error {
		if method == "eth_call" || strings.HasSuffix(method, "ByHash") {
			calls.Add(1)
		}
		return nil
	}})
	logs := make([]sim.Log, logsInReadsBlock)
	for i := range logs {
		logs[i] = sim.Transfer(sim.Token, 1, 2, i%(logsInReadsBlock*4/5))
	}
	for range blocks {
		chain.Mine(logs...)
	}
	node := b.host(chain)
	config := evmSource(node) + fmt.Sprintf(`
  transfers:
    source: eth
    events:
      address: %q
      signature: Transfer(address indexed from, address indexed to, uint256 value)
      %s
    extra_columns: {%s}
`, sim.Token, in.keys, in.columns)
	r := b.indexFrom(node, config, fmt.Sprintf("SELECT count(*) = %d FROM transfers WHERE %s", blocks*logsInReadsBlock, in.right))
	r.calls = calls.Load() / int64(b.repeat)
	return r
}
