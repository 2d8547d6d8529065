package main

import (
	"fmt"
	"math"
	"slices"
	"syscall"
	"time"

	"github.com/indexerd/indexerd/internal/sim/thru"
)

const liveRowsPerBlock = 5

func live(b *bench) {
	liveEVM(b)
	liveThru(b)
}

// liveEVM has both indexers follow one node at once.
func liveEVM(b *bench) {
	const poll = 100 * time.Millisecond
	node, ours, theirs := b.evmNode(0, liveRowsPerBlock), b.newDatabase(), b.newDatabase()
	envio := node.startEnvio(theirs, fmt.Sprint("POLL_MS=", poll.Milliseconds()))
	indexerd := b.serve(ours, fmt.Sprintf(`
sources:
  eth: {type: evm, url: %q, follow: latest, poll_interval: %s}
streams:
  transfers:
    source: eth
    events:
      address: "0x1111111111111111111111111111111111111111"
      signature: Transfer(address indexed from, address indexed to, uint256 value)
    indexes: [[to]]
`, node.url, poll))
	b.until(envio, "Envio's table", func() bool { return value[bool](theirs, `SELECT to_regclass('"Transfer"') IS NOT NULL`) })

	// Steps of the golden ratio spread the blocks evenly over the phases of a poll.
	gap := time.Duration(math.Round(float64(poll) * math.Phi))
	delays := b.delays(400, gap, finalMargin*liveRowsPerBlock, func() { node.control("/mine?n=1") }, watched{ours, "transfers"}, watched{theirs, `"Transfer"`})
	node.measure(ourTransfers, func() result { return result{db: ours} })
	node.measure(envioTransfers, func() result { return result{db: theirs} })
	envio.signal(syscall.SIGKILL)
	indexerd.signal(syscall.SIGKILL)
	reportShare(fmt.Sprint("Block to visible row, EVM polled every ", poll), "ms", delays[0], "Envio", delays[1], 1)
}

func liveThru(b *bench) {
	chain, db := b.thruChain(1, liveRowsPerBlock), b.newDatabase()
	b.serve(db, thruConfig(chain.url, "events", "transfer", "dest")+"    follow: latest\n")
	delays := b.delays(60, thru.SlotTime+3*time.Millisecond, len(chain.Events()), func() { chain.Grow(1) }, watched{db, "rows"})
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
func (b *bench) delays(blocks int, gap time.Duration, history int, publish func(), tables ...watched) (means []float64) {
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
		for i, w := range tables {
			if seen := len(delays[i]); seen < len(published) {
				for _, at := range published[seen:max(seen, (w.rows()-history)/liveRowsPerBlock)] {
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
