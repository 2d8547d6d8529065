package main

import (
	"fmt"
	"syscall"
	"time"

	"github.com/indexerd/indexerd/internal/sim/evm"
)

// appAtTheTip counts the calls that following the chain takes.
func appAtTheTip(b *bench) {
	a, db := b.app(1), b.newDatabase()
	daemon := b.serve(db, a.config("follow: latest"))
	calls, reads := a.follow(db, 2*time.Second, 30, 0)
	reportCount("An application: calls a block, 2 s blocks", calls/30, 3)
	fmt.Printf("| An application: reads, none of which saw half a transaction | %d | | | | |\n", reads)
	daemon.signal(syscall.SIGTERM)

	for _, c := range []struct {
		follow string
		behind int
		target float64
	}{{"follow: latest", 0, 22}, {"follow: finalized", ethereumFinality, 10}} {
		daemon = b.serve(db, a.config(c.follow))
		calls, _ = a.follow(db, 12*time.Second, 10, c.behind)
		reportCount("An application: calls a minute, 12 s blocks, `"+c.follow+"`", calls/2, c.target)
		daemon.signal(syscall.SIGTERM)
		// All rows become final, and the next blocks to do so are busy ones.
		for range ethereumFinality {
			a.Trade()
			a.Mine()
		}
	}
	a.node.MineEmpty(ethereumFinality)
	b.index(db, a.config(""))
	a.expectRows(db, ourTable)
}

// follow mines busy blocks at a steady pace, and reads the tables throughout. Its calls are counted once indexerd has seen the pace.
// The tables must keep up with the block that is some way behind the head, and never show half a transaction.
func (a *app) follow(db *database, gap time.Duration, blocks, behind int) (calls float64, reads int) {
	const blocksToLearn = 4
	before, next := 0, time.Now()
	for block := -blocksToLearn; block < blocks; block++ {
		if block == 0 {
			before = a.node.AllCalls()
		}
		if block == blocks/2 {
			a.CreatePair()
		}
		a.Trade()
		a.Mine()
		for next = next.Add(gap); time.Now().Before(next); time.Sleep(5 * time.Millisecond) {
			reads++
			expect("a read saw half a transaction", value[bool](db, evm.TornQuery), false)
		}
		due := len(a.node.Blocks()) - 1 - behind
		if stored := value[int](db, "SELECT max(_height) FROM swaps"); block >= 0 && stored < due-1 {
			check(fmt.Errorf("the tables are at block %d, and block %d is due", stored, due))
		}
	}
	return float64(a.node.AllCalls() - before), reads
}
