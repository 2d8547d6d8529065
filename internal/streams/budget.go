package streams

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A room is the memory that all walks share. Ordinary ranges keep to a budget, of which each walk under way has an even share.
// The room also counts the answers and heights that are far larger than a range should be. What a fetch will hold is not known
// before it is made, so a fetch that does not fit is stopped, and made again later. One fetch at a time may overfill the room,
// so that any height can be read.
type room struct {
	walks    atomic.Int64
	used     atomic.Int64
	overfill *semaphore.Weighted
}

func newRoom() *room { return &room{overfill: semaphore.NewWeighted(1)} }

// errNoRoom stops a fetch that is to be made again.
var errNoRoom = errors.New("no room for the range yet")

// A claim is one fetch's part of a room, from its start until it is committed or dropped.
type claim struct {
	room *room
	size int64 // of the room
	// first says that the stream needs this fetch next. Only such a fetch may overfill the room, as no other is sure to be committed soon.
	first bool
	stop  context.CancelCauseFunc

	mu          sync.Mutex // guards the rest
	held, peak  int64
	overfilling bool
}

// awaitOverfill waits until the claim may hold any amount.
func (c *claim) awaitOverfill(ctx context.Context) error {
	if err := c.room.overfill.Acquire(ctx, 1); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.overfilling = true
	return nil
}

// hold is a source.Meter's OnHold.
func (c *claim) hold(bytes int64) {
	// A fetch that holds less than this is never stopped, so one stream's large heights do not hold up the other streams.
	const ordinary = 4 << 20
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held += bytes
	c.peak = max(c.peak, c.held)
	used := c.room.used.Add(bytes)
	if used <= c.size || c.held <= ordinary || bytes <= 0 || c.overfilling {
		return
	}
	c.overfilling = c.first && c.room.overfill.TryAcquire(1)
	if !c.overfilling {
		c.stop(errNoRoom)
	}
}

// release gives everything back.
func (c *claim) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.room.used.Add(-c.held)
	if c.overfilling {
		c.room.overfill.Release(1)
	}
	c.held = 0
	c.overfilling = false
}

// mostHeld returns the most that the claim has held.
func (c *claim) mostHeld() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peak
}
