package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/indexerd/indexerd/internal/sim/thru"
)

func live(b *bench) {
	liveApp(b)
	liveThru(b)
}

// appTotals are the rollups of the live application.
var appTotals = []total{
	{Name: "volumes", From: "swaps", By: "address", Sum: "amount_in"},
	{Name: "trades", From: "swaps", By: "sender", Sum: "amount_out"},
	{Name: "receipts", From: "transfers", By: "to", Sum: "value"},
	{Name: "savings", From: "deposits", By: "owner", Sum: "assets"},
}

// liveApp has both indexers follow one node at once.
func liveApp(b *bench) {
	const (
		poll          = 100 * time.Millisecond
		swapsPerBlock = 2
	)
	a, ours, theirs := b.app(1), b.newDatabase(), b.newDatabase()
	j := a.job()
	j.End = 0
	j.Poll = poll
	j.Totals = appTotals
	envio := b.startEnvio(theirs, j)
	defer envio.signal(syscall.SIGKILL)
	config := a.config(fmt.Sprint("follow: latest, poll_interval: ", poll)) + "rollups:\n"
	for _, t := range appTotals {
		config += fmt.Sprintf("  %s: [{from: %s, by: {id: %s}, sum: {total: %s}}]\n", t.Name, t.From, t.By, t.Sum)
	}
	defer b.serve(ours, config).signal(syscall.SIGKILL)
	b.until(envio, "Envio's table", func() bool { return value[bool](theirs, "SELECT to_regclass($1) IS NOT NULL", envioTable("swaps")) })

	// Steps of the golden ratio spread the blocks evenly over the phases of a poll.
	gap := time.Duration(math.Round(float64(poll) * math.Phi))
	publish := func() {
		a.Trade()
		a.Mine()
	}
	delays := b.delays(200, gap, a.Rows["swaps"], swapsPerBlock, publish, watched{ours, "swaps"}, watched{theirs, envioTable("swaps")})
	a.expectRows(ours, ourTable)
	a.expectRows(theirs, envioTable)
	for _, t := range appTotals {
		expect("the rollup "+t.Name, ours.checksum(t.Name, "id, total"), theirs.checksum(envioTable(t.Name), "id, total"))
	}
	reportShare(fmt.Sprint("Block to visible row, 12 streams and 4 rollups, polled every ", poll), "ms", delays[0], "Envio", delays[1], 1)
}

func liveThru(b *bench) {
	const eventsPerSlot = 5
	chain, db := b.thruChain(1, eventsPerSlot), b.newDatabase()
	b.serve(db, thruConfig(chain.url, "events", "transfer", "dest")+"    follow: latest\n")
	delays := b.delays(60, thru.SlotTime+3*time.Millisecond, len(chain.Events()), eventsPerSlot, func() { chain.Grow(1) }, watched{db, "rows"})
	expect("the table is right", slices.Equal(db.rows(columnsOf("rows ORDER BY _height, _index", "_height, source, dest, amount")), chain.transfers()), true)
	reportShare("Block to visible row, Thru", "ms", delays[0], "a slot", float64(thru.SlotTime.Milliseconds()), 0.1)
}

type watched struct {
	db    *database
	table string
}

func (w watched) rows() int { return value[int](w.db, "SELECT count(*) FROM "+w.table) }

// delays publishes blocks once the tables have their history. It returns, for each table,
// the mean milliseconds from just before a block was published until a query counted all its rows.
func (b *bench) delays(blocks int, gap time.Duration, history, rowsPerBlock int, publish func(), tables ...watched) (means []float64) {
	for _, w := range tables {
		b.await("the history in "+w.table, func() bool { return w.rows() == history })
	}
	var published []time.Time
	delays := make([][]time.Duration, len(tables))
	next := time.Now().Add(gap)
	for done := false; !done; time.Sleep(time.Millisecond) {
		check(b.ctx.Err())
		expect("rows are a minute late", time.Since(next) > time.Minute, false)
		if len(published) < blocks && time.Now().After(next) {
			published, next = append(published, time.Now()), next.Add(gap)
			publish()
		}
		done = true
		for _, i := range rand.Perm(len(tables)) { // so that none always waits for another's query
			w := tables[i]
			if seen := len(delays[i]); seen < len(published) {
				for _, at := range published[seen:max(seen, (w.rows()-history)/rowsPerBlock)] {
					delays[i] = append(delays[i], time.Since(at))
				}
			}
			done = done && len(delays[i]) == blocks
		}
	}
	for _, all := range delays {
		var sum time.Duration
		for _, delay := range all {
			sum += delay
		}
		means = append(means, sum.Seconds()*1000/float64(blocks))
	}
	return means
}
