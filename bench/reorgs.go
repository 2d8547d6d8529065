package main

import (
	"fmt"
	"strings"
	"syscall"
	"time"
)

// reorgs times twenty one-block reorgs under two streams, which must not depend on how many rows those have.
func reorgs(b *bench) {
	undo := func(blocks int) time.Duration {
		node, db := b.evmNode(blocks-finalMargin, 100), b.newDatabase()
		defer node.stop()
		config := strings.NewReplacer("type: evm,", "type: evm, follow: latest, poll_interval: 10ms,",
			fmt.Sprintf("    end: %d\n", node.end), "", "transfers:", "transfers: &stream").Replace(node.config())
		defer b.serve(db, config+"  twin: *stream\n").signal(syscall.SIGTERM)
		db.exec("CHECKPOINT")
		newest := func(table string) string {
			return value[string](db, fmt.Sprintf("SELECT coalesce(max(_tx), '') FROM %s WHERE _height = %d", table, blocks))
		}
		began := time.Now()
		for range 20 {
			orphaned := newest("transfers")
			node.control("/reorg?depth=1")
			b.await("the new block", func() bool {
				now := newest("transfers")
				return now != "" && now != orphaned && now == newest("twin")
			})
		}
		took := time.Since(began)
		node.end = blocks
		node.measure(ourTransfers, func() result { return result{db: db} })
		return took
	}
	small, large := undo(2500), undo(25_000)
	reportShare("Twenty reorgs under five million rows", "s", large.Seconds(), "a tenth of them", small.Seconds(), 1.5)
}
