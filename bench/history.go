package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// followers each send a finished table's history somewhere, and check that all of it arrived.
// One may run several times on a database, and so has to name its webhook or sink with followerName.
var followers = []reader{
	{"Parquet", parquetFiles},
	{"Kafka", kafka},
	{"`Watch`", watch},
	{"A webhook", webhook},
}

// history compares each follower with COPY TO, over some rows and over a tenth of them.
func history(rows int) func(*bench) {
	return func(b *bench) {
		const perBlock = 100
		var all [2][]result
		for i, rows := range []int{rows / 10, rows} {
			node := b.evmNode(rows/perBlock, perBlock)
			db := node.finishedTable()
			runs := []func() result{func() result { return db.copyTo("transfers", rows) }}
			for _, f := range followers {
				runs = append(runs, func() result {
					r := f.run(node, db, rows)
					r.db = nil // all share the database
					return r
				})
			}
			all[i] = inTurn(b.repeat, runs...)
			for j, f := range followers {
				reportRate(fmt.Sprintf("%s, history of %d rows", f.name, rows), all[i][j+1], "COPY TO", all[i][0], 0.5)
			}
			db.drop()
		}
		for j, f := range followers {
			reportGrowth(fmt.Sprintf("%s, history of %d rows", f.name, rows), all[1][j+1], all[0][j+1], 1.5)
		}
	}
}

// finishedTable returns a database with all the transfers, in which no work is left that would slow a reader.
func (n *evmNode) finishedTable() *database {
	db := n.index(n.newDatabase(), n.config()).db
	db.retire()
	db.exec("VACUUM (ANALYZE) transfers") // or the first reader would set the hint bits for all
	db.exec("CHECKPOINT")
	return db
}

// copyTo times PostgreSQL's own limit: a table as text, to a client that drops it.
func (db *database) copyTo(table string, rows int) result {
	began := time.Now()
	tag := must(db.conn.PgConn().CopyTo(db.ctx, io.Discard, "COPY "+table+" TO STDOUT"))
	expect("copied rows", int(tag.RowsAffected()), rows)
	return result{took: time.Since(began)}
}

var followersMade atomic.Int64

// followerName returns a name that has no place in the write log yet.
func followerName() string { return fmt.Sprint("follower", followersMade.Add(1)) }

// kafka writes to a fake broker, which acknowledges each batch and keeps none.
func kafka(node *evmNode, db *database, rows int) result {
	cluster := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(6), kfake.BlackholeProduce()))
	defer cluster.Close()
	r := node.index(db, node.config()+fmt.Sprintf("sinks:\n  %s: {type: kafka, streams: [transfers], brokers: [%q]}\n",
		followerName(), strings.Join(cluster.ListenAddrs(), ",")))
	var records int64
	for _, partition := range cluster.PartitionInfos("transfers") {
		records += partition.HighWatermark
	}
	expect("records", int(records), rows)
	return r
}

// rowsIn counts the rows of a message.
func rowsIn(message []byte) int { return bytes.Count(message, []byte(`_tx`)) }

func watch(node *evmNode, db *database, rows int) result {
	d := node.serve(db, node.config())
	defer d.signal(syscall.SIGTERM)
	began := time.Now()
	response, err := client.Get("http://" + d.http + "/v1/streams/transfers/watch?history=true")
	check(err)
	defer func() { _ = response.Body.Close() }()
	seen := 0
	for messages := bufio.NewReaderSize(response.Body, 1<<20); seen < rows; {
		seen += rowsIn(must(messages.ReadSlice('\n')))
	}
	expect("watched rows", seen, rows)
	return result{took: time.Since(began), peak: d.sample()}
}

func webhook(node *evmNode, db *database, rows int) result {
	var seen atomic.Int64
	receiver := node.host(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		message, _ := io.ReadAll(r.Body) // a short one fails the count
		seen.Add(int64(rowsIn(message)))
	}))
	r := node.index(db, node.config()+fmt.Sprintf("webhooks:\n  %s: {stream: transfers, url: %s, secret: c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0, history: true}\n",
		followerName(), receiver.url))
	expect("delivered rows", int(seen.Load()), rows)
	return r
}
