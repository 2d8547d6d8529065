package evm

import (
	"fmt"
	"testing"
	"time"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

// echo is a contract whose functions return their arguments.
func echo(_ int64, _ string, input []byte) []byte { return input[min(len(input), 4):] }

func TestManyReadsGoInFullBatchesAndOnlyOnce(t *testing.T) {
	t.Parallel()
	const blocks, logsEach, distinctEach = 400, 50, 25
	node := sim.New(sim.Behaviour{Latency: 30 * time.Millisecond, Call: echo})
	for block := range blocks {
		logs := make([]sim.Log, logsEach)
		for i := range logs {
			logs[i] = sim.Transfer(sim.Token, 1, 2, block*distinctEach+i%distinctEach)
		}
		node.Mine(logs...)
	}
	p := project(t, serve(t, node), `
  transfers:
    source: chain
    events:
      signature: `+transferSignature+`
      #reads: {echo: {signature: echo(uint256) returns (uint256), args: [data.value]}}`)
	p.MustRun("run", "--once")
	before := node.Requests()
	edit(p, "#reads", "reads")
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT count(*) FROM transfers WHERE echo = value", fmt.Sprint(blocks*logsEach))
	// A few of the requests are polls.
	reads, requests := node.Calls("eth_call"), node.Requests()-before-node.Calls("eth_getBlockByNumber")
	if reads != blocks*distinctEach || requests > reads/70 {
		t.Errorf("%d reads in %d requests", reads, requests)
	}
}

func TestAnApplicationsSendersTakeACallForEachBlock(t *testing.T) {
	t.Parallel()
	node := sim.New(sim.Behaviour{ChainID: 1, MaxBlocks: 1000})
	exchange := sim.NewExchange(node, 5000, 1)
	streams := "streams:\n"
	for _, e := range sim.ExchangeEvents {
		streams += fmt.Sprintf("  %s: {source: eth, events: {%s, with: [transaction]}, extra_columns: {signer: transaction.from}}\n", e.Stream, e.Selector())
	}
	p := testkit.NewProject(t, "sources:\n  eth: {type: evm, url: "+serve(t, node)+"}\n"+streams)
	p.MustRun("run", "--once")
	for stream, rows := range exchange.Rows {
		wantRows(t, p, "SELECT count(signer) FROM "+stream, fmt.Sprint(rows))
	}
	const busyBlocks = 200
	calls := node.Calls("eth_getBlockByHash") + node.Calls("eth_getTransactionByHash")
	if calls > busyBlocks {
		t.Errorf("the senders in %d blocks took %d calls", busyBlocks, calls)
	}
}
