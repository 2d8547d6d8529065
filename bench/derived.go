package main

import (
	"fmt"
	"math/big"
	"time"
)

const balancesRollup = `
rollups:
  balances:
    - {from: transfers, by: {holder: to}, sum: {balance: value}}
    - {from: transfers, by: {holder: from}, sum: {balance: -value}}
`

// openingBalance is what each holder begins with where there is no overdraft. It is the largest amount, so that many transfers are overdrafts and most are not.
var openingBalance = new(big.Int).Lsh(big.NewInt(1), 80)

func (n *evmNode) balances(opening *big.Int) (c checksum) {
	for _, row := range n.balanceRows(opening) {
		c.add(row)
	}
	return c
}

// balanceRows replays the transfers, and gives each holder whose balance has changed, with the change.
// With an opening balance, a transfer counts only if its sender can cover it.
func (n *evmNode) balanceRows(opening *big.Int) (rows []string) {
	changes := map[string]*big.Int{}
	changeOf := func(holder string) *big.Int {
		if changes[holder] == nil {
			changes[holder] = new(big.Int)
		}
		return changes[holder]
	}
	for t := range n.transfers() {
		sender, recipient := changeOf(t.from), changeOf(t.to)
		if opening == nil || new(big.Int).Add(opening, sender).Cmp(t.value) >= 0 {
			sender.Sub(sender, t.value)
			recipient.Add(recipient, t.value)
		}
	}
	for holder, change := range changes {
		if change.Sign() != 0 {
			rows = append(rows, holder+" "+change.String())
		}
	}
	return rows
}

func (n *evmNode) expectBalances(db *database) {
	expect("the rollup", db.checksum("balances WHERE balance <> 0", "holder, balance"), n.balances(nil))
}

func balances(b *bench) {
	for _, count := range []int{10_000, 500_000} {
		node := b.evmNode(denseBlocks, 100, holders(count))
		j := node.job()
		j.Balances = true
		all := b.compare(node.later(node.config()+balancesRollup), node.later(node.config()), func() result { return node.envio(j) })
		ours, plain, envio := all[0], all[1], all[2]
		node.expectBalances(ours.db)
		expect("Envio's balances", envio.db.checksum(envioTable("balances")+" WHERE balance <> 0", "id, balance"), node.balances(nil))
		name := fmt.Sprintf("Transfers and balances, %d holders", count)
		reportRate(name, ours, "Envio", envio, 6)
		reportRate(name, ours, "plain", plain, 0.6)
	}
}

// edit gives a running daemon another config, until a query shows its effect. It mines blocks one by one meanwhile, and times the slowest.
func (n *evmNode) edit(db *database, d *daemon, config, isDone string) (slowestBlock time.Duration) {
	d.reload(config)
	for began := time.Now(); !value[bool](db, isDone); time.Sleep(100 * time.Millisecond) {
		expect("the edit is an hour late", time.Since(began) > time.Hour, false)
		mined := time.Now()
		n.fork(0, 1)
		n.await("the new block", func() bool { return value[int](db, "SELECT max(_height) FROM transfers") == n.end })
		slowestBlock = max(slowestBlock, time.Since(mined))
	}
	return slowestBlock
}
