package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

const (
	denseBlocks  = 2000
	sparseBlocks = 20000
	// finalMargin is enough further blocks that every indexer takes the whole range as final.
	finalMargin = 300
)

// An evmNode is the mock node, with ERC-20 transfers in the blocks up to end.
type evmNode struct {
	*bench
	process *process
	url     string
	end     int
}

func (b *bench) evmNode(blocks, logs int, flags ...string) *evmNode {
	n := &evmNode{bench: b, end: blocks}
	n.process, n.url = b.listen("evmnode", "-listen", append(flags, "-blocks", fmt.Sprint(blocks+finalMargin), "-logs", fmt.Sprint(logs))...)
	return n
}

func (n *evmNode) stop() { n.process.signal(syscall.SIGKILL) }

// config stores every transfer, with an index on the recipient. The text that follows it may go on with the stream's keys.
func (n *evmNode) config() string {
	return fmt.Sprintf(`
sources:
  eth: {type: evm, url: %q}
streams:
  transfers:
    source: eth
    end: %d
    events:
      address: "0x1111111111111111111111111111111111111111"
      signature: Transfer(address indexed from, address indexed to, uint256 value)
    indexes: [[to]]
`, n.url, n.end)
}

const ourTransfers = `SELECT _height, _index, extract(epoch FROM _time)::bigint, _tx, "from", "to", value FROM transfers`

type expectation struct {
	Rows           int64  `json:"rows"`
	ValueSum       string `json:"value_sum"`
	RowsDigest     string `json:"rows_digest"`
	BalancesDigest string `json:"balances_digest"`
}

func (n *evmNode) expected() expectation {
	return parse[expectation](must(request("GET", fmt.Sprint(n.url, "/expect?to=", n.end), "")))
}

// measure counts the calls of a run, and checks the transfers that a query then gives against the node's own digests.
func (n *evmNode) measure(transfers string, run func() result) result {
	must(request("DELETE", n.url+"/stats", ""))
	r := run()
	r.calls = parse[struct {
		Calls int64 `json:"calls"`
	}](must(request("GET", n.url+"/stats", ""))).Calls
	digests := strings.ReplaceAll(string(must(os.ReadFile(n.installed("expect.sql")))), ":transfers", transfers)
	expect("the table", parse[expectation](value[[]byte](r.db, digests)), n.expected())
	r.db.retire()
	return r
}

func (n *evmNode) ours(config string) result {
	return n.median(func() result {
		db := n.newDatabase()
		return n.measure(ourTransfers, func() result { return n.index(db, config) })
	})
}

func (n *evmNode) later(config string) func() result { return func() result { return n.ours(config) } }

func dense(b *bench) {
	for _, latency := range []string{"0ms", "30ms"} {
		node := b.evmNode(denseBlocks, 100, "-latency", latency)
		all := b.againstCopy("transfers", node.later(node.config()), func() result { return node.envio(100) })
		ours, bare, envio := all[0], all[1], all[2]
		reportRate("EVM dense, "+latency, ours, "Envio", envio, 5)
		reportRate("EVM dense, "+latency, ours, "bare COPY", bare, 0.5)
		reportShare("Peak memory, dense, "+latency, "MB", megabytes(ours.peak), "Envio", megabytes(envio.peak), 0.1)
		if latency == "0ms" {
			reportShare("Database size, dense", "MB", megabytes(ours.db.size()), "Envio", megabytes(envio.db.size()), 1.5)
		}
		node.stop()
	}
}

func sparse(b *bench) {
	node := b.evmNode(sparseBlocks, 1, "-latency", "30ms")
	ours, envio := node.ours(node.config()), node.envio(1000)
	reportRate("EVM sparse, 30ms", ours, "Envio", envio, 15)
	reportShare("EVM sparse, 30ms", "calls", float64(ours.calls), "Envio", float64(envio.calls), 0.01)

	node = b.evmNode(sparseBlocks, 1, "-latency", "30ms", "-block-timestamp=false")
	reportRate("EVM sparse, 30ms, logs without time", node.ours(node.config()), "Envio", node.envio(1000), 5)
}

func shaped(b *bench) {
	node := b.evmNode(denseBlocks, 100)
	plain := node.ours(node.config())
	reportRate("Dense with `where`", node.ours(node.config()+"    where: value >= 0\n"), "plain", plain, 0.5)

	rolled := node.ours(node.config() + balancesRollup)
	node.expectBalances(rolled.db)
	reportRate("Dense with a balances rollup", rolled, "plain", plain, 0.5)
}

func memory(b *bench) {
	small, large := b.evmNode(denseBlocks, 100), b.evmNode(10*denseBlocks, 100)
	usual := small.ours(small.config())
	b.repeat = 1
	tenfold := large.ours(large.config())
	reportShare("Peak memory at ten times the rows", "MB", megabytes(tenfold.peak), "dense", megabytes(usual.peak), 1.2)
	reportShare("Time at ten times the rows", "s", tenfold.took.Seconds(), "dense", usual.took.Seconds(), 12)
}
