package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Memory is about how many bytes indexing may hold. Its methods share it out. The zero value stands for the default.
type Memory int64

const (
	defaultMemory Memory = 512 << 20
	leastMemory   Memory = 64 << 20
	mostMemory    Memory = 1 << 40
)

var (
	memoryPattern = regexp.MustCompile(`^([0-9][0-9_]*(?:\.[0-9]+)?) ?(mi|gi|m|g)b?$`)
	memoryUnits   = map[string]float64{"mi": 1 << 20, "gi": 1 << 30, "m": 1e6, "g": 1e9}
)

// UnmarshalText reads a size such as 512MiB, 2GB or, as Kubernetes writes it, 1Gi.
func (m *Memory) UnmarshalText(text []byte) error {
	match := memoryPattern.FindStringSubmatch(strings.ToLower(string(text)))
	if match == nil {
		return fmt.Errorf("must be a size with its unit, such as 512MiB or 2GiB, not %q", text)
	}
	number, err := strconv.ParseFloat(withoutUnderscores(match[1]), 64)
	bytes := number * memoryUnits[match[2]]
	if err != nil || bytes < float64(leastMemory) || bytes > float64(mostMemory) {
		return fmt.Errorf("must be from %dMiB to %dGiB, not %s", leastMemory>>20, mostMemory>>30, text)
	}
	*m = Memory(bytes)
	return nil
}

// Bytes returns the whole.
func (m Memory) Bytes() int64 { return int64(cmp.Or(m, defaultMemory)) }

// ReadAhead is for what all streams have fetched and not yet committed.
func (m Memory) ReadAhead() int64 { return m.Bytes() / 16 }

// LargeFetches is for all the fetches that turn out far larger than expected.
func (m Memory) LargeFetches() int64 { return m.Bytes() / 4 }

// Pages is for the rows that webhooks, sinks and Watch calls have read and not yet sent.
func (m Memory) Pages() int64 { return m.Bytes() / 8 }

// OneHeight is the most that the records of one height may take.
func (m Memory) OneHeight() int64 { return m.Bytes() / 2 }

// Heap is the size at which the garbage collector works harder rather than let the heap grow.
func (m Memory) Heap() int64 { return m.Bytes() * 3 / 2 }

// CacheBytes is for the final blocks that a source keeps so that its streams can share them.
func (s Source) CacheBytes() int { return int(s.Memory.Bytes()) / 8 / (s.others + 1) }

// settleMemory tells each source what it has to share the memory with.
func (c *Config) settleMemory() error {
	for i := range c.Sources {
		c.Sources[i].Memory = c.Memory
		c.Sources[i].others = len(c.Sources) - 1
	}
	return nil
}
