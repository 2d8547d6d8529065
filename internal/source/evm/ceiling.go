package evm

import "sync"

// How many requests must pass at a ceiling before it is doubled.
const (
	guessed = 8
	stated  = 128
)

// A ceiling is a limit on the size of requests, learned from refusals. None is believed for ever,
// since providers change plans and messages can be misread. The zero value is no limit.
type ceiling struct {
	mu       sync.Mutex
	limit    int64
	patience int
	passes   int
	// suspect is a size that has failed without a reason, and not passed since.
	suspect int64
}

// cap returns as much of size as is allowed.
func (c *ceiling) cap(size int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit == 0 {
		return size
	}
	return min(size, c.limit)
}

func (c *ceiling) lower(limit int64, patience int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.set(limit, patience)
}

func (c *ceiling) set(limit int64, patience int) {
	if c.limit == 0 || limit <= c.limit {
		c.limit, c.patience, c.passes = limit, patience, 0
	}
}

// failed notes a failure that may have nothing to do with size. Only one that repeats lowers the limit.
func (c *ceiling) failed(size, floor int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if size <= floor {
		return
	}
	if c.suspect > 0 {
		size = max(size/4, floor)
		c.set(size, guessed)
	}
	c.suspect = size
}

func (c *ceiling) passed(size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if size >= c.suspect {
		c.suspect = 0
	}
	if c.limit == 0 || size < c.limit {
		return
	}
	if c.passes++; c.passes >= c.patience {
		c.limit, c.patience, c.passes = 2*c.limit, guessed, 0
	}
}
