package source

import (
	"container/list"
	"context"
	"sync"
	"time"
)

const (
	// cacheIdle is how long an unused value is kept. Streams at the head read a block within moments of each
	// other, so without it a daemon would grow for hours, until each cache was full of blocks that nobody wants.
	cacheIdle = 2 * time.Minute
	// entryOverhead is about what an entry takes in memory beside its value.
	entryOverhead = 256
)

// A Cache lets the streams of one source share their reads of final data. Concurrent
// callers share one load, and the values used longest ago give way to a byte budget and to age.
type Cache[K comparable, V any] struct {
	budget int
	loads  Flights[K, V]

	mu      sync.Mutex // guards the rest
	entries map[K]*list.Element
	byUse   list.List // of *cacheEntry, the last used in front
	bytes   int
}

type cacheEntry[K comparable, V any] struct {
	key   K
	value V
	bytes int
	used  time.Time
}

// NewCache returns a cache that holds about budget bytes.
func NewCache[K comparable, V any](budget int) *Cache[K, V] {
	return &Cache[K, V]{budget: budget, entries: map[K]*list.Element{}}
}

// Get returns the value of key, from load if need be. load also returns the value's size. Errors are not kept.
func (c *Cache[K, V]) Get(ctx context.Context, key K, load func() (V, int, error)) (V, error) {
	return c.loads.Do(ctx, key, func() (V, error) {
		value, found := c.find(key)
		if found {
			return value, nil
		}
		value, bytes, err := load()
		if err == nil {
			c.add(key, value, bytes)
		}
		return value, err
	})
}

// Clear forgets everything, as when the node turns out to be on another chain.
func (c *Cache[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.entries)
	c.byUse.Init()
	c.bytes = 0
}

func (c *Cache[K, V]) find(key K) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.entries[key]
	if element == nil {
		return value, false
	}
	c.byUse.MoveToFront(element)
	entry := element.Value.(*cacheEntry[K, V])
	entry.used = time.Now()
	return entry.value, true
}

func (c *Cache[K, V]) add(key K, value V, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := &cacheEntry[K, V]{key: key, value: value, bytes: bytes + entryOverhead, used: time.Now()}
	c.entries[key] = c.byUse.PushFront(entry)
	c.bytes += entry.bytes
	for c.byUse.Len() > 0 {
		oldest := c.byUse.Back().Value.(*cacheEntry[K, V])
		if c.bytes <= c.budget && time.Since(oldest.used) <= cacheIdle {
			break
		}
		c.byUse.Remove(c.byUse.Back())
		delete(c.entries, oldest.key)
		c.bytes -= oldest.bytes
	}
}
