package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
)

// defaultConcurrency is that of a source, and so of the baselines that only read.
const defaultConcurrency = 8

// A host is a server inside the benchmark, which counts its requests.
type host struct {
	url      string
	requests atomic.Int64
}

func (b *bench) host(handler http.Handler) *host {
	h := &host{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.requests.Add(1)
		handler.ServeHTTP(w, r)
	}))
	b.cleanup(server.Close)
	h.url = server.URL
	return h
}

// indexFrom times indexerd on a new database, and checks the rows by a query that must give true.
func (b *bench) indexFrom(node *host, config, right string, args ...any) result {
	return b.median(func() result {
		db := b.newDatabase()
		node.requests.Store(0)
		r := b.index(db, config)
		r.calls = node.requests.Load()
		expect(fmt.Sprintf("%.300s", right), value[bool](db, right, args...), true)
		db.retire()
		return r
	})
}

// readPages times reading the blocks below a height in pages, and nothing else.
func (b *bench) readPages(blocks, page int, read func(from, until int) error) result {
	return b.median(func() result {
		client.CloseIdleConnections() // indexerd starts with none either, and the XL1 node is slow to accept them
		var group errgroup.Group
		group.SetLimit(defaultConcurrency)
		began := time.Now()
		for from := 0; from < blocks; from += page {
			group.Go(func() error { return read(from, min(from+page, blocks)) })
		}
		check(group.Wait())
		return result{took: time.Since(began), calls: int64((blocks + page - 1) / page)}
	})
}

// aleoBlocks times the costliest case: a node that gives nothing but whole blocks.
func aleoBlocks(b *bench) {
	const blocks, page, streams, padding = 20_000, 50, 10, 400_000
	chain := sim.NewNode(1)
	sim.NewGenerator(chain, 50).Mine(blocks-chain.Skip(0)-1, 2)
	functions := [][2]string{{"credits.aleo", "transfer_public"}, {sim.MoneyMarket, "deposit"}, {sim.MoneyMarket, "borrow"}, {sim.MoneyMarket, "close"}}

	run := func(node *host, streams int) result {
		config := fmt.Sprintf("sources:\n  aleo: {type: aleo, url: %s/v2/testnet, start: 0}\nstreams:\n", node.url)
		var right []string
		var senders []any
		for i := range streams {
			program, function := functions[i%len(functions)][0], functions[i%len(functions)][1]
			config += fmt.Sprintf("  s%d: {source: aleo, events: {program: %s, name: %s}}\n", i, program, function)
			right = append(right, fmt.Sprintf("(SELECT string_agg(finalize_0, '' ORDER BY _height, _index) = $%d FROM s%d)", i+1, i))
			var all strings.Builder
			for _, call := range chain.Executed(program, function) {
				all.WriteString(call.Finalize[0])
			}
			senders = append(senders, all.String())
		}
		return b.indexFrom(node, config, "SELECT "+strings.Join(right, " AND "), senders...)
	}
	for i, latency := range []string{"0ms", "30ms"} {
		// The same chain in a process of its own, so that the download has no shorter way to it than indexerd.
		node, url := b.listen("indexerd", "--listen", "simulate", "aleo", "--live=0", "--density=2", "--without=transactions",
			fmt.Sprint("--blocks=", blocks-1), fmt.Sprint("--padding=", padding), "--latency="+latency)
		check(discard(url + "/v2/testnet/block/height/latest")) // it answers once its chain is generated
		reportRate("Aleo, 20,000 blocks of 400 kB, "+latency, run(&host{url: url}, 1), "download only", b.readPages(blocks, page, func(from, until int) error {
			return discard(fmt.Sprintf("%s/v2/testnet/blocks?start=%d&end=%d", url, from, until))
		}), []float64{0.45, 0.74}[i])
		node.signal(syscall.SIGKILL)
	}
	chain.SetFaults(sim.Faults{Padding: padding, Latency: 30 * time.Millisecond, Without: []string{"transactions"}})
	counted := b.host(chain)
	b.repeat = 1
	reportShare("Aleo, ten streams", "requests", float64(run(counted, streams).calls), "one stream", float64(run(counted, 1).calls), 1.2)
}

func discard(url string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	// io.Discard would read in pieces of 8 kB, which is slower.
	_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, response.Body, make([]byte, 256<<10))
	return err
}
