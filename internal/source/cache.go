package source

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

// cacheIdle is how long an unused value is kept. Streams at the head read a block within moments of each
// other, so without it a daemon would grow for hours, until each cache was full of blocks that nobody wants.
const cacheIdle = 2 * time.Minute

// A Cache lets the streams of one source share their reads of final data. Concurrent
// callers share one load, and the values used longest ago give way to a byte budget and to age.
type Cache[K comparable, V any] struct {
	budget int

	mu      sync.Mutex // guards the rest
	entries map[K]*cached[K, V]
	loaded  list.List // of *cached, the last used in front
	bytes   int
}

type cached[K comparable, V any] struct {
	key   K
	done  chan struct{}
	value V
	err   error
	bytes int
	used  time.Time
	place *list.Element
}

// NewCache returns a cache that holds about budget bytes.
func NewCache[K comparable, V any](budget int) *Cache[K, V] {
	return &Cache[K, V]{budget: budget, entries: map[K]*cached[K, V]{}}
}

// errAbandoned tells waiters that the loader gave up for reasons of its own.
var errAbandoned = errors.New("abandoned")

// Get returns the value of key, from load if need be. load also returns the value's size. Errors are not kept.
func (c *Cache[K, V]) Get(ctx context.Context, key K, load func() (V, int, error)) (V, error) {
	for {
		entry, mine := c.find(key)
		if mine {
			return c.fill(ctx, entry, load)
		}
		select {
		case <-entry.done:
			if !errors.Is(entry.err, errAbandoned) {
				return entry.value, entry.err
			}
		case <-ctx.Done():
			var none V
			return none, ctx.Err()
		}
	}
}

// Clear forgets everything, as when the node turns out to be on another chain.
func (c *Cache[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.loaded.Len() > 0 {
		c.evict()
	}
}

func (c *Cache[K, V]) find(key K) (entry *cached[K, V], mine bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry = c.entries[key]; entry == nil {
		entry = &cached[K, V]{key: key, done: make(chan struct{}), err: errAbandoned}
		c.entries[key] = entry
		return entry, true
	}
	if entry.place != nil {
		entry.used = time.Now()
		c.loaded.MoveToFront(entry.place)
	}
	return entry, false
}

func (c *Cache[K, V]) fill(ctx context.Context, entry *cached[K, V], load func() (V, int, error)) (V, error) {
	defer c.settle(entry)
	value, bytes, err := load()
	if err == nil || ctx.Err() == nil {
		const overhead = 256
		entry.value, entry.bytes, entry.err = value, bytes+overhead, err
	}
	return value, err
}

func (c *Cache[K, V]) settle(entry *cached[K, V]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(entry.done)
	if entry.err != nil {
		delete(c.entries, entry.key)
		return
	}
	entry.used, entry.place = time.Now(), c.loaded.PushFront(entry)
	c.bytes += entry.bytes
	for c.loaded.Len() > 0 && (c.bytes > c.budget || time.Since(c.oldest().used) > cacheIdle) {
		c.evict()
	}
}

func (c *Cache[K, V]) oldest() *cached[K, V] { return c.loaded.Back().Value.(*cached[K, V]) }

func (c *Cache[K, V]) evict() {
	oldest := c.oldest()
	c.loaded.Remove(oldest.place)
	delete(c.entries, oldest.key)
	c.bytes -= oldest.bytes
}
