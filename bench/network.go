package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"golang.org/x/time/rate"
)

// rateLimited compares with the time that the limit allows for the requests of an unlimited run.
func rateLimited(b *bench) {
	const perSecond = 25
	node := b.evmNode(sparseBlocks, 1, latency(usualLatency))
	node.Change(func(b *evm.Behaviour) { b.MaxBlocks = 200 })
	limiter, relay := rate.NewLimiter(rate.Inf, perSecond/5), httputil.NewSingleHostReverseProxy(must(url.Parse(node.url)))
	relay.ErrorLog = log.New(io.Discard, "", 0) // of the request that the end of a run cuts short
	front := b.host(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if limiter.Allow() {
			relay.ServeHTTP(w, r)
		} else {
			http.Error(w, "too many requests", http.StatusTooManyRequests)
		}
	}))
	b.repeat = 1
	run := func() result {
		front.requests.Store(0)
		r := node.ours(strings.Replace(node.config(), node.url, front.url, 1))
		r.calls = front.requests.Load()
		return r
	}
	free := run()
	limiter.SetLimit(perSecond)
	limited := run()
	reportRate("A node that allows 25 requests a second", limited, "requests ÷ limit", result{took: time.Duration(free.calls) * time.Second / perSecond}, 0.5)
	reportShare("A node that allows 25 requests a second", "requests", float64(limited.calls), "no limit", float64(free.calls), 1.5)
}

// farDatabase takes apart the first start, whose round trips are paid once, and the backfill.
func farDatabase(b *bench) {
	dense, empty := b.evmNode(denseBlocks, 100), b.evmNode(1, 1)
	run := func(node *evmNode, roundTrip time.Duration) result {
		return b.median(func() result {
			db := b.newDatabase()
			return node.measure(ourTransfers, func() result {
				r := b.index(db.behind(roundTrip), node.config())
				r.db = db
				return r
			})
		})
	}
	const far = 20 * time.Millisecond
	start, farRun, nearRun := run(empty, far), run(dense, far), run(dense, 0)
	reportShare("A first run of one row, database 20 ms away", "s", start.took.Seconds(), "a round trip", far.Seconds(), 150)
	farRun.took, nearRun.took = farRun.took-start.took, nearRun.took-run(empty, 0).took
	reportRate("Dense beyond that, database 20 ms away", farRun, "the same proxy without delay", nearRun, 0.33)
}

// behind returns the database as seen through a proxy that delays what passes, and does not limit how much.
func (db *database) behind(roundTrip time.Duration) *database {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	db.cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far := must(net.Dial("tcp", db.server.Host))
			go delay(near, far, roundTrip/2)
			go delay(far, near, roundTrip/2)
		}
	}()
	return &database{bench: db.bench, url: strings.Replace(db.url, db.server.Host, listener.Addr().String(), 1)}
}

func delay(from, to net.Conn, by time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 1024)
	go func() {
		defer close(packets)
		buffer := make([]byte, 256<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			packets <- packet{slices.Clone(buffer[:n]), time.Now().Add(by)}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // the other direction notices a broken connection
	}
	_ = to.Close()
}
