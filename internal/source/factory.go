package source

import (
	"sort"
	"sync"
)

// A Factory is the column of another stream that names a feed's addresses.
type Factory struct {
	Stream, Column string
}

// Children is the growing set of addresses that a factory has named, spelled as in its column.
type Children struct {
	mu     sync.RWMutex
	listed []string
	since  map[string]int64
}

// Add records that an address was named at a height, and reports whether it is new. Heights never fall.
func (c *Children) Add(address string, height int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, known := c.since[address]
	if known {
		return false
	}
	if c.since == nil {
		c.since = map[string]int64{}
	}
	c.since[address], c.listed = height, append(c.listed, address)
	return true
}

// Has reports whether an address had been named by the end of a height.
func (c *Children) Has(address string, height int64) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	since, known := c.since[address]
	return known && since <= height
}

// Through returns the addresses named by the end of a height. The slice is shared.
func (c *Children) Through(height int64) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	n := sort.Search(len(c.listed), func(i int) bool { return c.since[c.listed[i]] > height })
	return c.listed[:n:n]
}
