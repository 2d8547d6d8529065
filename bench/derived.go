package main

import (
	"fmt"
	"strings"
	"syscall"
	"time"
)

const balancesRollup = `
rollups:
  balances:
    - {from: transfers, by: {holder: to}, sum: {balance: value}}
    - {from: transfers, by: {holder: from}, sum: {balance: -value}}
`

func (n *evmNode) expectBalances(db *database) {
	digest := value[string](db, "SELECT md5(string_agg(holder || ':' || balance, ',' ORDER BY holder)) FROM balances WHERE balance <> 0")
	expect("the rollup", digest, n.expected().BalancesDigest)
}

// addRollup mines blocks one by one while a rollup and an index are added to five million rows, and times the slowest.
func addRollup(b *bench) {
	const blocks = 50_000
	node, db := b.evmNode(blocks-finalMargin, 100, "-holders", "1000000"), b.newDatabase()
	config := strings.Replace(node.config(), "type: evm,", "type: evm, follow: latest, poll_interval: 50ms,", 1)
	config = strings.Replace(config, fmt.Sprintf("    end: %d\n", node.end), "", 1)
	d := b.serve(db, config)
	defer d.signal(syscall.SIGTERM)
	db.exec("CHECKPOINT")

	d.reload(strings.Replace(config, "[[to]]", "[[to], [from]]", 1) + balancesRollup)
	began := time.Now()
	var slowest time.Duration
	const added = `SELECT to_regclass('balances') IS NOT NULL AND EXISTS (SELECT FROM pg_index WHERE indisvalid AND indexrelid::regclass::text LIKE 'ixd%from%')`
	for node.end = blocks; !value[bool](db, added); time.Sleep(100 * time.Millisecond) {
		mined := time.Now()
		node.control("/mine?n=1")
		b.await("the new block", func() bool { return value[int](db, "SELECT max(_height) FROM transfers") == node.end })
		slowest = max(slowest, time.Since(mined))
	}
	took := time.Since(began)
	node.expectBalances(db)
	report("A rollup and an index are added to five million rows", fmt.Sprintf("%.0f s, %d blocks", took.Seconds(), node.end-blocks), "",
		fmt.Sprintf("the slowest block took %.2f s", slowest.Seconds()), "1 s", slowest <= time.Second)
}

// growingBalances times a backfill with a rollup that has a quarter as many keys as there are rows, at two sizes.
func growingBalances(b *bench) {
	backfill := func(rows int) result {
		node := b.evmNode(rows/100, 100, "-holders", fmt.Sprint(rows/4))
		defer node.stop()
		r := b.index(b.newDatabase(), node.config()+balancesRollup)
		node.expectBalances(r.db)
		return r
	}
	small := b.median(func() result { return backfill(400_000) })
	large := backfill(4_000_000)
	reportShare("A balances rollup over four million rows", "s", large.took.Seconds(), "a tenth of them", small.took.Seconds(), 12)
}
