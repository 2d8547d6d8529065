package graphql

import "sync"

// A cache holds up to cacheBytes. A full one starts afresh, and the entries that are in use soon return.
type cache[K comparable, V any] struct {
	mu      sync.Mutex // guards what follows
	entries map[K]V
	bytes   int
}

func (c *cache[K, V]) get(key K) (value V, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value, found = c.entries[key]
	return value, found
}

// add ignores a value so large that a few like it would fill the cache.
func (c *cache[K, V]) add(key K, value V, bytes int) {
	if bytes > cacheBytes/16 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil || c.bytes+bytes > cacheBytes {
		c.entries, c.bytes = map[K]V{}, 0
	}
	c.entries[key] = value
	c.bytes += bytes
}
