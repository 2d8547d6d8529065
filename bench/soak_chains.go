package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/big"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/xl1"
)

// chains are the soak's nodes. Each also knows what its tables must hold, without any of indexerd's decoding.
type chains struct {
	*soak
	evm               *evmNode
	evmFaults         atomic.Pointer[float64]
	thru              *thruChain
	aleo              *aleo.Node
	xl1               *xl1Game
	aleoURL, xl1URL   string
	stopEVM, stopThru func()
	stopAleo, stopXL1 func()
}

func (s *soak) startChains() *chains {
	c := &chains{
		soak: s,
		evm:  s.evmNode(0, 3, holders(200)),
		thru: s.thruChain(*soakSeed, 2),
		aleo: aleo.NewNode(*soakSeed),
		xl1:  &xl1Game{random: seeded("xl1")},
	}
	aleoServer, xl1Server := httptest.NewServer(c.aleo), httptest.NewServer(c.xl1)
	s.cleanup(aleoServer.Close)
	s.cleanup(xl1Server.Close)
	c.aleoURL, c.xl1URL = aleoServer.URL, xl1Server.URL
	c.evm.Change(func(b *evm.Behaviour) {
		b.Call = func(height int64, _ string, _ []byte) []byte { return evm.Data(c.supplyAt(int(height))) }
	})
	c.evm.url = s.host(http.HandlerFunc(c.serveEVM)).url

	lending, forks := aleo.NewGenerator(c.aleo, 30), seeded("evm")
	c.stopEVM = s.every(400*time.Millisecond, func() { c.mineOrFork(forks) })
	c.stopThru = s.every(thru.SlotTime, func() { c.thru.Grow(1) })
	c.stopAleo = s.every(500*time.Millisecond, func() { lending.Mine(1, 2) })
	c.stopXL1 = s.every(500*time.Millisecond, c.xl1.play)
	c.setFaults(usualFaults)
	return c
}

func (c *chains) mineOrFork(random *rand.Rand) {
	if random.IntN(10) > 0 {
		c.evm.fork(0, 1)
		return
	}
	depth := 1 + random.IntN(6)
	c.evm.fork(depth, depth+random.IntN(2))
	c.count("reorgs")
}

// serveEVM lets a share of the requests meet each fault of a proxy: an error page, a refusal, and an answer that breaks off.
func (c *chains) serveEVM(w http.ResponseWriter, r *http.Request) {
	share := *c.evmFaults.Load()
	switch draw := rand.Float64(); {
	case draw < share:
		http.Error(w, "<h1>Bad gateway</h1>", http.StatusBadGateway)
	case draw < share*4/3:
		w.Header().Set("Retry-After", "1")
		http.Error(w, "too many requests", http.StatusTooManyRequests)
	case draw < share*2:
		whole := httptest.NewRecorder()
		c.evm.ServeHTTP(whole, r)
		w.Header().Set("Content-Length", fmt.Sprint(whole.Body.Len()))
		_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2)) // it is to fail anyway
	default:
		c.evm.ServeHTTP(w, r)
	}
}

// sampleEvery is how many blocks lie between two reads of the token's supply.
const sampleEvery = 5

// supplyAt depends on the block's hash, so that an answer kept from an orphan is wrong.
func (c *chains) supplyAt(height int) int {
	blocks := c.evm.Blocks()
	if height >= len(blocks) {
		return 0
	}
	return int(crc32.ChecksumIEEE([]byte(blocks[height].Hash)))
}

func (c *chains) supplies() (rows []string) {
	for height := 0; height <= c.evm.end; height += sampleEvery {
		rows = append(rows, fmt.Sprint(height, " ", c.supplyAt(height)))
	}
	return rows
}

// echoes gives each transfer's position and signer, and the last amount that its sender has received, or else the block's next.
func (c *chains) echoes() (rows []string) {
	received := map[string]*big.Int{}
	for block := range slices.Chunk(slices.Collect(c.evm.transfers()), c.evm.perBlock) {
		for i, t := range block {
			received[t.to] = t.value
			value := received[t.from]
			next := slices.IndexFunc(block[i:], func(later transfer) bool { return later.to == t.from })
			if value == nil && next >= 0 {
				value = block[i+next].value
			}
			rows = append(rows, fmt.Sprint(t.height, " ", t.index, " ", evm.Sender(t.tx), " ", cmp.Or(value, big.NewInt(-1))))
		}
	}
	return rows
}

// usualFaults is the share of requests that meet each kind of fault.
const usualFaults = 0.03

// setFaults makes a share of the requests fail. Unless it is 0, all nodes but Aleo's also lag.
func (c *chains) setFaults(share float64) {
	var lag, every int
	if share > 0 {
		lag, every = 2, int(1/share)
	}
	c.evmFaults.Store(&share)
	c.evm.Change(func(b *evm.Behaviour) { b.Lag = int64(lag) })
	c.thru.node.Set(func(s *thru.Switches) { s.FailRate, s.CutRate, s.Lag = share, share/10, int64(lag) })
	c.aleo.SetFaults(aleo.Faults{ThrottleEvery: every, TruncateEvery: every * 3 / 2})
	c.xl1.SetFaults(xl1.Faults{ErrorRate: share, Lag: lag})
}

// settle ends the traffic and the faults, and lets the last events become final. For that, Thru's slots go on, empty.
func (c *chains) settle() {
	for _, stop := range []func(){c.stopEVM, c.stopThru, c.stopAleo, c.stopXL1} {
		stop()
	}
	c.xl1.release(0)
	c.setFaults(0)
	c.evm.Change(func(b *evm.Behaviour) { b.Finality = 0 })
	c.every(thru.SlotTime, func() { c.thru.Idle(1) })
}

// A thruChain is a token on a node in this process. It grows only when told to.
type thruChain struct {
	*thru.Token
	node *thru.Node
	url  string
}

func (b *bench) thruChain(seed uint64, eventsPerSlot int) *thruChain {
	b.write("token.abi.yaml", string(must(os.ReadFile("examples/thru-token/token.abi.yaml"))))
	token := must(thru.NewToken(thru.Options{Seed: seed, Slots: 100, Events: eventsPerSlot, Accounts: 100, Interval: thru.SlotTime}))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	c := &thruChain{Token: token, node: thru.NewNode(token.Chain, thru.Switches{}), url: "http://" + listener.Addr().String()}
	ctx, stop := context.WithCancel(b.ctx)
	b.cleanup(stop)
	go func() { _ = c.node.Serve(ctx, listener) }() // a node that has failed shows as missing rows
	return c
}

// transfers gives the height, source, destination and amount of each.
func (c *thruChain) transfers() (rows []string) {
	for _, e := range c.Events() {
		rows = append(rows, fmt.Sprint(e.Slot, " ", thru.Key(e.Payload[1:]), " ", thru.Key(e.Payload[33:]), " ", binary.LittleEndian.Uint64(e.Payload[65:])))
	}
	return rows
}

// accounts gives the address, owner and amount of each token account.
func (c *thruChain) accounts() (rows []string) {
	for _, a := range c.Accounts() {
		if a.Address != thru.Named("mint") {
			rows = append(rows, fmt.Sprint(a.Address, " ", thru.Key(a.Data[32:]), " ", binary.LittleEndian.Uint64(a.Data[64:])))
		}
	}
	return rows
}

func (c *chains) aleoDeposits() (rows []string) {
	for _, call := range c.aleo.Executed(aleo.MoneyMarket, "deposit") {
		rows = append(rows, strings.Join(call.Finalize, " "))
	}
	return rows
}

func (c *chains) aleoBalances() (rows []string) {
	for key, value := range c.aleo.Mapping("credits.aleo", "account") {
		rows = append(rows, key+" "+value)
	}
	return rows
}

// An xl1Game is a chain of moves, a tenth of whose bodies reach the datalake late.
type xl1Game struct {
	xl1.Node
	random *rand.Rand
	// moves gives the height, game and number of each.
	moves, withheld []string
}

func (g *xl1Game) play() {
	n, game := len(g.moves), fmt.Sprint("g", g.random.IntN(10))
	body := fmt.Sprintf(`{"schema": "com.example.move", "game": %q, "n": %d}`, game, n)
	tx := xl1.Transaction{From: xl1.Producer, OffChain: []string{body}}
	if g.random.IntN(10) == 0 {
		tx.OffChain, tx.Withheld, g.withheld = nil, tx.OffChain, append(g.withheld, body)
	}
	g.Mine(tx)
	g.moves = append(g.moves, fmt.Sprint(n, " ", game, " ", n))
	g.release(g.random.IntN(8))
}

// release stores all withheld bodies but the newest.
func (g *xl1Game) release(but int) {
	for ; len(g.withheld) > but; g.withheld = g.withheld[1:] {
		g.Store(g.withheld[0])
	}
}
