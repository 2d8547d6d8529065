package model_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A proxy stands between the daemon and PostgreSQL, and cuts connections.
type proxy struct {
	url string

	mu      sync.Mutex // guards the rest
	open    map[net.Conn]bool
	dice    *rand.Rand
	latency time.Duration
	// risk is the chance that a message is lost with its connection. It is far greater around commits and swaps.
	risk     float64
	closed   bool
	cuts     map[string]int
	messages int
}

func newProxy(t *testing.T, databaseURL string, seed uint64) *proxy {
	target, err := pgconn.ParseConfig(databaseURL)
	must(t, err)
	network, address := pgconn.NetworkAddress(target.Host, target.Port)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &proxy{
		url:  fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", target.User, listener.Addr(), target.Database),
		open: map[net.Conn]bool{}, cuts: map[string]int{}, dice: rand.New(rand.NewPCG(seed, 2)),
	}
	t.Cleanup(func() {
		_ = listener.Close()
		p.sever(true)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if p.isClosed() {
				_ = client.Close()
				continue
			}
			server, err := net.Dial(network, address)
			if err != nil {
				_ = client.Close()
				continue
			}
			go p.relay(client, server)
			go p.relay(server, client)
		}
	}()
	return p
}

func (p *proxy) with(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *proxy) isClosed() (closed bool) {
	p.with(func() { closed = p.closed })
	return closed
}

// sever drops every connection, and with closed also those that follow.
func (p *proxy) sever(closed bool) {
	p.with(func() {
		p.closed = closed
		for conn := range p.open {
			_ = conn.Close()
		}
	})
}

// pass waits for some messages, or for a lull. Unlike a time, that is as much work on a busy machine as on an idle one.
func (p *proxy) pass(messages int) {
	const lull = 60 * time.Millisecond
	count := func() (n int) {
		p.with(func() { n = p.messages })
		return n
	}
	seen, heard := count(), time.Now()
	for enough := seen + messages; seen < enough && time.Since(heard) < lull; time.Sleep(time.Millisecond) {
		if now := count(); now > seen {
			seen, heard = now, time.Now()
		}
	}
}

func (p *proxy) relay(from, to net.Conn) {
	p.with(func() { p.open[from] = true })
	defer p.with(func() {
		delete(p.open, from)
		_, _ = from.Close(), to.Close()
	})
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		latency, cut := p.fate(buffer[:n])
		if err != nil || cut {
			return
		}
		time.Sleep(latency / 2)
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// fate sees both ways. Losing the answer to a COMMIT leaves the daemon unsure whether it happened.
func (p *proxy) fate(message []byte) (latency time.Duration, cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.messages++
	moment, risk := "elsewhere", p.risk
	switch {
	case bytes.Contains(message, []byte("SET SCHEMA")):
		moment, risk = "swap", 300*risk
	case bytes.Contains(message, []byte("COMMIT\x00")):
		moment, risk = "commit", 5*risk
	}
	if cut = p.dice.Float64() < risk; cut {
		p.cuts[moment]++
	}
	return p.latency, cut || p.closed
}
