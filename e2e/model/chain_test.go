package model_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// An event is all that the model's chains hold. Its JSON is its raw record.
type event struct {
	// Kind is "trade", "pool" (which names a child), "swap" (by a child) or "set" (a change of state).
	Kind    string  `json:"kind"`
	Account string  `json:"account"`
	Other   string  `json:"other,omitempty"`
	Amount  int64   `json:"amount"`
	Tag     *string `json:"tag"`
	Fills   []int64 `json:"fills,omitempty"`
	Deleted bool    `json:"deleted,omitempty"`
	// Junk does not decode.
	Junk bool `json:"junk,omitempty"`
	// Late is pending until the chain has released it.
	Late bool `json:"late,omitempty"`
}

type block struct {
	hash   string
	events []event
}

// A chain is a node in memory. A reorg replaces its slice of blocks, so a view of it never changes.
type chain struct {
	name string

	mu       sync.Mutex // guards the rest
	blocks   []block
	orphaned []block // the chain before its last reorg
	final    int64
	released int64 // late events up to this height can be had
	forks    int
	// faults is the chance of each kind of misbehaviour in a request.
	faults float64
	down   bool
	// asked holds the lowest height that was fetched, by fetch key.
	asked map[string]int64
	// onFetch, if set, runs before each fetch.
	onFetch func(source.Request)
	dice    *rand.Rand
}

func newChain(name string, seed uint64) *chain {
	c := &chain{name: name, final: -1, released: -1, asked: map[string]int64{}, dice: rand.New(rand.NewPCG(seed, 1))}
	c.add(nil)
	return c
}

// with runs change under the chain's lock.
func (c *chain) with(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// add appends a block for each list of events.
func (c *chain) add(blocks ...[]event) { c.replace(0, blocks...) }

// replace swaps the newest blocks for others, at once.
func (c *chain) replace(depth int64, blocks ...[]event) {
	c.with(func() {
		if depth > 0 {
			c.orphaned, c.blocks = c.blocks, slices.Clone(c.blocks[:int64(len(c.blocks))-depth])
			c.forks++
		}
		for _, events := range blocks {
			c.blocks = append(c.blocks, block{hash: fmt.Sprintf("%s-%d-%d", c.name, len(c.blocks), c.forks), events: events})
		}
	})
}

// finalize makes all but the newest blocks final.
func (c *chain) finalize(keep int64) {
	c.with(func() { c.final = max(c.final, int64(len(c.blocks))-1-keep) })
}

// A view is the chain at one moment.
type view struct {
	blocks          []block
	final, released int64
}

func (c *chain) view() (v view) {
	c.with(func() { v = view{c.blocks, c.final, c.released} })
	return v
}

func (v view) head() int64 { return int64(len(v.blocks)) - 1 }

func (v view) seal(height int64) source.Seal {
	return source.Seal{Height: height, Hash: v.blocks[height].hash}
}

// blockTime lets two chains tie.
func blockTime(height int64) time.Time { return time.Unix(1_700_000_000+height*20, 0) }

// each visits the events of some heights. Their indexes are not dense.
func (v view) each(from, to int64, visit func(source.Raw, event)) {
	for height := from; height <= to; height++ {
		for i, e := range v.blocks[height].events {
			data, _ := json.Marshal(e) // an event always encodes
			visit(source.Raw{Position: source.Position{Height: height, Index: int64(3 * i)}, Time: blockTime(height), Data: data}, e)
		}
	}
}

func randomBlocks(random *rand.Rand, n int64, height int64) [][]event {
	blocks := make([][]event, n)
	for i := range blocks {
		for range max(0, random.IntN(9)-2) {
			blocks[i] = append(blocks[i], randomEvent(random, height+int64(i)))
		}
	}
	return blocks
}

func randomEvent(random *rand.Rand, height int64) event {
	e := event{Account: fmt.Sprint("acct", random.IntN(6)), Amount: random.Int64N(40) - 5, Junk: random.IntN(25) == 0, Late: random.IntN(12) == 0}
	if tag := fmt.Sprint("tag", random.IntN(3)); tag != "tag0" {
		e.Tag = &tag
	}
	switch n := random.IntN(10); {
	case n < 5:
		e.Kind, e.Other = "trade", fmt.Sprint("acct", random.IntN(6))
		for range random.IntN(4) {
			e.Fills = append(e.Fills, random.Int64N(10))
		}
	case n < 8:
		// Pools come and go with the height, so that new ones are named all along, also after their first swaps.
		e.Kind, e.Account = []string{"pool", "swap", "swap"}[n-5], fmt.Sprint("pool", height/6+random.Int64N(3))
	default:
		e.Kind, e.Deleted, e.Late = "set", random.IntN(4) == 0, false
	}
	return e
}
