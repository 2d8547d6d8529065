package main

import (
	"bytes"
	"fmt"
	"os"
)

// A reader goes through all rows of a finished stream, and checks that it saw them.
type reader struct {
	name string
	run  func(node *evmNode, db *database, rows int) result
}

// overAMillion runs readers over 100,000 rows, and over a million.
func overAMillion(readers ...reader) func(*bench) {
	return func(b *bench) {
		b.repeat = 1
		results := make([][]result, len(readers))
		for _, blocks := range []int{10_000, 1000} {
			node := b.evmNode(blocks, 100)
			db := b.index(b.newDatabase(), node.config()).db
			db.retire()
			for i, r := range readers {
				results[i] = append(results[i], r.run(node, db, 100*blocks))
			}
		}
		for i, r := range readers {
			reportGrowth(r.name+" over a million rows", results[i][0], results[i][1], 1.5)
		}
	}
}

// verify must find the one row that was changed, in the last block.
func verify(node *evmNode, db *database, _ int) result {
	db.exec(fmt.Sprintf("UPDATE transfers SET value = value + 1 WHERE _height = %d AND _index = 0", node.end))
	return node.measure(ourTransfers, func() result {
		r := node.indexerd(db, node.config(), "verify", "transfers", "--repair").finish()
		r.db = db
		return r
	})
}

func raw(node *evmNode, db *database, rows int) result {
	command := node.indexerd(db, node.config(), "raw", "transfers")
	r := command.finish()
	expect("raw records", bytes.Count(must(os.ReadFile(command.log)), []byte("}\n")), rows)
	return r
}
