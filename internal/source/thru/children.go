package thru

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

// children are the accounts that a factory has named.
type children struct {
	replica source.ChildReplica
	// adopted counts the factory's addresses that have been taken in, and arrivals holds those that are still to be read, oldest first.
	adopted  int
	arrivals []arrival

	mu sync.RWMutex // guards read
	// read has every child, and says whether the child has been read since it was named.
	read map[string]bool
}

// An arrival is the accounts that a factory has newly named, through a height.
type arrival struct {
	keys    []string
	through int64
	// missed is the last slot of which the follower may have dropped their updates.
	missed int64
}

func (c *children) has(key string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	_, named := c.read[key]
	return named
}

// unread reports whether what is stored for a key may lack updates from before it was named.
func (c *children) unread(key string) bool {
	if c == nil {
		return false
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return !c.read[key]
}

func (c *children) sorted() []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Sorted(maps.Keys(c.read))
}

func (c *children) mark(keys []string, read bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		c.read[key] = read
	}
}

// adopt begins to follow the accounts that the factory has named since the last call.
func (m *mirror) adopt(ctx context.Context) error {
	c := m.children
	if c == nil {
		return nil
	}
	named, through, err := c.replica.Children(ctx)
	if err != nil {
		return fmt.Errorf("reading the factory's addresses: %w", err)
	}
	next := arrival{through: through, missed: -1}
	for _, text := range named[c.adopted:] {
		key, err := abi.ParseAddress(text)
		if err != nil {
			m.warnings.set("factory", fmt.Sprintf("a value of %s is passed over: %s", m.info.Factory, err))
			continue
		}
		next.keys = append(next.keys, string(key))
	}
	c.adopted = len(named)
	if next.keys == nil && len(c.arrivals) > 0 {
		c.arrivals[len(c.arrivals)-1].through = through
		return nil
	}
	if next.keys != nil {
		c.mark(next.keys, false)
		next.missed = m.heard.Load()
	}
	c.arrivals = append(c.arrivals, next)
	return nil
}

// readArrivals stores the new children whose missed updates the node's reads have reached.
func (m *mirror) readArrivals(ctx context.Context) error {
	c := m.children
	if c == nil || len(c.arrivals) == 0 {
		return nil
	}
	at := cursor{-1, -1}
	if slices.ContainsFunc(c.arrivals, func(a arrival) bool { return a.keys != nil }) {
		var err error
		at, err = m.recentCursor(ctx)
		if err != nil {
			return err
		}
	}
	var keys []string
	for _, a := range c.ripe(at) {
		keys = append(keys, a.keys...)
	}
	for chunk := range slices.Chunk(keys, int(m.pageSize)) {
		listed, err := m.readSelected(ctx, chunk, at.stored)
		if err != nil {
			return err
		}
		if err := m.refresh(ctx, listed, at.stored); err != nil {
			return err
		}
	}
	return m.finishArrivals(ctx, at)
}

// ripe returns the first arrivals, for which a read at a cursor makes up for all that was missed.
func (c *children) ripe(at cursor) []arrival {
	n := 0
	for n < len(c.arrivals) && c.arrivals[n].missed <= at.complete {
		n++
	}
	return c.arrivals[:n]
}

// finishArrivals notes that the ripe arrivals have been read at a cursor, and lets the checkpoint pass the heights that named them.
func (m *mirror) finishArrivals(ctx context.Context, at cursor) error {
	c := m.children
	if c == nil {
		return nil
	}
	ripe := c.ripe(at)
	if len(ripe) == 0 {
		return nil
	}
	for _, a := range ripe {
		c.mark(a.keys, true)
	}
	c.arrivals = c.arrivals[len(ripe):]
	return m.raiseCeiling(ctx, ripe[len(ripe)-1].through)
}
