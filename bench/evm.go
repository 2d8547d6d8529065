package main

import (
	"fmt"
	"syscall"
	"time"

	"github.com/indexerd/indexerd/internal/sim/evm"
)

// job is the peers' counterpart of config.
func (n *evmNode) job() job {
	const logsPerQuery, mostBlocks = 10_000, 1000
	return job{URL: n.url, End: n.end, Events: []evm.Event{transferEvent}, Index: "to", LogsRange: min(logsPerQuery/n.perBlock, mostBlocks), Copies: 32}
}

const peersColumns = `height, position, time, tx, "from", "to", value`

func (n *evmNode) envio(j job) result {
	return n.median(func() result {
		return n.measure(layout{envioTable("transfers"), peersColumns}, func() result { return n.runEnvio(j) })
	})
}

func (n *evmNode) ponder(db *database, schema string, j job) (p ponder) {
	p.result = n.measure(layout{schema + ".transfers", peersColumns}, func() result {
		p = n.runPonder(db, schema, j)
		return p.result
	})
	return p
}

func dense(b *bench) {
	for _, delay := range []time.Duration{0, usualLatency} {
		node := b.evmNode(denseBlocks, 100, latency(delay))
		all := b.againstCopy("transfers", node.later(node.config()), func() result { return node.envio(node.job()) })
		ours, bare, envio := all[0], all[1], all[2]
		name := fmt.Sprint("EVM dense, ", delay)
		reportRate(name, ours, "Envio", envio, 4.8)
		reportRate(name, ours, "bare COPY", bare, 0.37)
		reportShare(name+", peak memory", "MB", megabytes(ours.peak), "Envio", megabytes(envio.peak), 0.1)
		if delay == 0 {
			reportShare("Database size, dense", "MB", megabytes(ours.db.size()), "Envio", megabytes(envio.db.size()), 1.45)
		}
	}
}

func sparse(b *bench) {
	node := b.evmNode(sparseBlocks, 1, latency(usualLatency))
	ours, envio := node.ours(node.config()), node.envio(node.job())
	reportRate("EVM sparse, 30ms", ours, "Envio", envio, 26)
	reportShare("EVM sparse, 30ms", "calls", float64(ours.calls), "Envio", float64(envio.calls), 0.004)

	node.Change(func(b *evm.Behaviour) { b.NoTimestamps = true })
	reportRate("EVM sparse, 30ms, logs without time", node.ours(node.config()), "Envio", node.envio(node.job()), 6)
}

func filtered(b *bench) {
	node := b.evmNode(denseBlocks, 100)
	both := b.compare(node.later(node.config()+"    where: value >= 0\n"), node.later(node.config()))
	reportRate("Dense with `where`", both[0], "plain", both[1], 0.77)
}

func againstPonder(b *bench) {
	node, theirs := b.evmNode(denseBlocks, 100), b.newDatabase()
	j := node.job()
	cold := node.ponder(theirs, "first", j)
	cold.process.signal(syscall.SIGTERM)
	reportRate("EVM dense, 0s", node.ours(node.config()), "Ponder", cold.result, 41)

	widened := node.config() + "    extra_columns: {token: address}\n"
	rebuilt := b.median(func() result {
		db := b.index(b.newDatabase(), node.config()).db
		db.exec("CHECKPOINT")
		return node.measure(layout{"transfers WHERE token IS NOT NULL", ourTransfers.columns}, func() result { return b.index(db, widened) })
	})
	j.WithAddress = true
	reindexed := node.ponder(theirs, "second", j)
	reportRate("Rebuild after adding a column", rebuilt, "Ponder from its cache", reindexed.result, 9.9)

	theirs.exec("VACUUM ANALYZE")
	rebuilt.db.exec("VACUUM ANALYZE")
	queries(rebuilt.db, "http://"+b.serve(rebuilt.db, widened).graphql+"/graphql", reindexed.url+"/graphql")
}
