package main

import (
	"flag"
	"fmt"
	"strings"
	"syscall"
	"time"
)

var scaleRows = flag.Int("rows", 20_000_000, "the size of the larger table in the case scale")

// A tableLife is how long each thing takes on a table of some size.
type tableLife struct {
	backfill, startUp, reorgs, addRollup, addIndex, queries result
	slowestBlock                                            time.Duration
}

// scale compares a table with one that has a tenth of its rows and holders.
func scale(b *bench) {
	b.repeat = 1
	small, large := b.tableLife(*scaleRows/10), b.tableLife(*scaleRows)
	name := fmt.Sprintf("%d rows: ", *scaleRows)
	reportGrowth(name+"backfill", large.backfill, small.backfill, 1.2)
	reportGrowth(name+"start-up", large.startUp, small.startUp, 1.2)
	reportGrowth(name+"adding a rollup", large.addRollup, small.addRollup, 1.2)
	reportGrowth(name+"adding an index", large.addIndex, small.addIndex, 1.2)
	reportGrowth(name+"twenty reorgs", large.reorgs, small.reorgs, 1.2)
	reportGrowth(name+"a frontend's queries", large.queries, small.queries, 1.2)
	reportCount(name+"seconds of the slowest block while those were added", large.slowestBlock.Seconds(), 1)
}

func (b *bench) tableLife(rows int) (life tableLife) {
	node := b.evmNode(rows/100, 100, holders(rows/20))
	life.backfill = node.ours(node.config())
	db := life.backfill.db
	defer db.drop()

	config := node.following(10 * time.Millisecond)
	b.serve(db, config).signal(syscall.SIGTERM) // which takes the blocks past the end
	db.exec("CHECKPOINT")
	d := b.serve(db, config)
	defer d.signal(syscall.SIGTERM)
	timed := func(began time.Time) result {
		defer d.forgetPeak()
		return result{took: time.Since(began), peak: d.sample()}
	}
	life.startUp = timed(d.began)

	began := time.Now()
	config += balancesRollup
	life.slowestBlock = node.edit(db, d, config, "SELECT to_regclass('balances') IS NOT NULL")
	life.addRollup = timed(began)

	began = time.Now()
	const hasIndex = "SELECT EXISTS (SELECT FROM pg_index WHERE indisvalid AND indexrelid::regclass::text LIKE 'ixd%from%')"
	config = strings.Replace(config, "[[to]]", "[[to], [from]]", 1)
	life.slowestBlock = max(life.slowestBlock, node.edit(db, d, config, hasIndex))
	life.addIndex = timed(began)

	began = time.Now()
	for range 20 {
		node.reorg(db)
	}
	life.reorgs = timed(began)

	began = time.Now()
	node.browse("http://" + d.graphql + "/graphql")
	life.queries = timed(began)
	node.expectBalances(db)
	return life
}

// reorg replaces the newest block, and waits until the table has the new one.
func (n *evmNode) reorg(db *database) {
	n.fork(1, 1)
	want := n.logsOf(n.seeds[n.end])[0].Tx
	n.await("the new block", func() bool {
		return value[bool](db, "SELECT EXISTS (SELECT FROM transfers WHERE _height = $1 AND _index = 0 AND _tx = $2)", n.end, want)
	})
}
