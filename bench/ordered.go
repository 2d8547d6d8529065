package main

import (
	"fmt"
)

// ledger counts a transfer only if its sender can cover it. The text that follows it may go on with the rule.
var ledger = fmt.Sprintf(`
projections:
  ledger:
    tables:
      balances: {key: holder, columns: {holder: text, balance: numeric}}
      totals: {key: id, columns: {id: integer, transfers: bigint}}
    apply:
      transfers: |
        INSERT INTO balances AS b VALUES (event."from", %d - event.value)
        ON CONFLICT (holder) DO UPDATE SET balance = b.balance - event.value WHERE b.balance >= event.value;
        IF NOT FOUND THEN RAISE 'overdraft'; END IF;
        INSERT INTO balances AS b VALUES (event."to", %[1]d + event.value)
        ON CONFLICT (holder) DO UPDATE SET balance = b.balance + event.value;
`, openingBalance)

// hotRow has every transfer that counts update one row.
const hotRow = `        INSERT INTO totals AS t VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET transfers = t.transfers + 1;
`

func (n *evmNode) expectLedger(db *database, table, holder string) {
	changed := fmt.Sprintf("%s WHERE balance <> %d", table, openingBalance)
	expect("the balances", db.checksum(changed, fmt.Sprintf("%s, balance - %d", holder, openingBalance)), n.balances(openingBalance))
}

func (n *evmNode) expectHotRow(db *database) {
	const counted = `SELECT transfers + (SELECT count(*) FROM public_indexerd.quarantine) FROM totals`
	expect("the transfers that were counted or rejected", value[int](db, counted), n.end*n.perBlock)
}

// ordered times a rule that depends on what came before.
func ordered(b *bench) {
	node := b.evmNode(denseBlocks, 100)
	envioRun := func(hot bool) func() result {
		j := node.job()
		j.Balances = true
		j.Opening = openingBalance.String()
		j.HotRow = hot
		return func() result { return node.envio(j) }
	}
	all := b.compare(node.later(node.config()+ledger), envioRun(false), node.later(node.config()+ledger+hotRow), envioRun(true))
	ours, envio, hot, hotEnvio := all[0], all[1], all[2], all[3]
	node.expectLedger(ours.db, "balances", "holder")
	node.expectLedger(hot.db, "balances", "holder")
	node.expectHotRow(hot.db)
	node.expectLedger(envio.db, envioTable("balances"), "id")
	expect("Envio's hot row", value[int](hotEnvio.db, "SELECT transfers FROM "+envioTable("totals")), value[int](hot.db, "SELECT transfers FROM totals"))
	reportRate("Transfers with no overdraft", ours, "Envio", envio, 2)
	reportRate("Transfers with no overdraft, and one hot row", hot, "Envio", hotEnvio, 2)
	reportRate("Transfers with no overdraft, and one hot row", hot, "Envio without the hot row", envio, 2)
}

// orderedTenfold has ten times the holders too, so that the table grows with the events.
func orderedTenfold(b *bench) {
	backfill := func(scale int) result {
		node := b.evmNode(scale*denseBlocks, 100, holders(scale*10_000))
		r := node.ours(node.config() + ledger + hotRow)
		node.expectLedger(r.db, "balances", "holder")
		node.expectHotRow(r.db)
		return r
	}
	usual := backfill(1)
	b.repeat = 1
	tenfold := backfill(10)
	const name = " with no overdraft and a hot row, at ten times the size"
	reportShare("Time"+name, "s", tenfold.took.Seconds(), "the usual size", usual.took.Seconds(), 12)
	reportShare("Peak memory"+name, "MB", megabytes(tenfold.peak), "the usual size", megabytes(usual.peak), 1.2)
}
