package source

import "sync"

// How many requests must pass at a ceiling before it is doubled.
const (
	passesAfterGuess     = 8
	passesAfterStatement = 128
)

// A Ceiling is a limit on the size of requests, in blocks, calls or any other unit, that is learned from the node's
// answers. No limit is believed for ever, since providers change plans and messages can be misread.
// The zero value is no limit.
type Ceiling struct {
	mu    sync.Mutex // guards the rest
	limit int64
	// passesLeft is how many more requests must pass at the limit before it is doubled.
	passesLeft int
	// suspect is a size that has failed without a reason, and not passed since.
	suspect int64
}

// Cap returns as much of size as is allowed.
func (c *Ceiling) Cap(size int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit == 0 {
		return size
	}
	return min(size, c.limit)
}

// Guess lowers the ceiling to a size that may pass. A larger size is soon tried again.
func (c *Ceiling) Guess(limit int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lower(limit, passesAfterGuess)
}

// State lowers the ceiling to a limit that the node has stated.
func (c *Ceiling) State(limit int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lower(limit, passesAfterStatement)
}

func (c *Ceiling) lower(limit int64, passes int) {
	if c.limit == 0 || limit <= c.limit {
		c.limit, c.passesLeft = max(limit, 1), passes
	}
}

// Failed notes a failure that may have nothing to do with size. Only a repeated failure lowers the ceiling, and never below floor.
func (c *Ceiling) Failed(size, floor int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if size <= floor {
		return
	}
	if c.suspect > 0 {
		size = max(size/4, floor)
		c.lower(size, passesAfterGuess)
	}
	c.suspect = size
}

// Passed notes a request that the node has answered.
func (c *Ceiling) Passed(size int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if size >= c.suspect {
		c.suspect = 0
	}
	if c.limit == 0 || size < c.limit {
		return
	}
	c.passesLeft--
	if c.passesLeft <= 0 {
		c.limit, c.passesLeft = 2*c.limit, passesAfterGuess
	}
}

// Measured moves the ceiling to the size that fits, going by a request that cost load times what a request should.
// The ceiling rises to at most growth times that request's size, since later heights may hold more.
func (c *Ceiling) Measured(size int64, load float64, growth int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	highest := max(c.limit, size*growth)
	fits := min(float64(size)/load, float64(highest))
	c.limit, c.passesLeft = max(int64(fits), 1), passesAfterGuess
}
