package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/parquet-go/parquet-go"
)

// parquetFiles writes to a directory, and counts the rows by the files' footers.
func parquetFiles(node *evmNode, db *database, rows int) result {
	name := followerName()
	dir := filepath.Join(node.scratch, name)
	r := node.index(db, node.config()+fmt.Sprintf("sinks:\n  %s: {type: parquet, streams: [transfers], url: %q}\n", name, dir))
	var written int64
	for _, path := range must(filepath.Glob(filepath.Join(dir, "transfers", "*.parquet"))) {
		file := must(os.Open(path))
		written += must(parquet.OpenFile(file, must(file.Stat()).Size())).NumRows()
		check(file.Close())
	}
	expect("rows in files", int(written), rows)
	check(os.RemoveAll(dir))
	return r
}
