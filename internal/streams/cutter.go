package streams

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	// A fetch should hold more bytes the further away its node is, so that waiting is a small part of it.
	leastTargetBytes          = 768 << 10
	targetBytesPerMillisecond = 32 << 10
	// targetWork is the most that a node should work on one request.
	targetWork = 5 * time.Second
	// A range stops growing at this many requests. It does not shrink for them, since their number may not depend on its length.
	manyRequests = 256

	// The first range is short, since nothing is known yet of what a height holds.
	guessedBytes = 16 << 10
	firstSpan    = 32
	firstPage    = 128
	longestSpan  = 1 << 20
	spanGrowth   = 64
	// rememberedSpans is how far behind a stream may be, and still ask for the ranges that others did.
	rememberedSpans = 512
)

// A span is an inclusive range of heights.
type span struct{ from, to int64 }

func (s span) length() int64 { return s.to - s.from + 1 }

// A cutter cuts ranges to fetch, and adapts their length to what they hold. It
// remembers its cuts, so that the streams that share it ask for the same ranges.
type cutter struct {
	page, targetBytes int64
	// transport is nil for ranges that are not read from a node.
	transport *source.Transport
	users     atomic.Int32
	length    source.Ceiling
	// settled says that the length has stopped leaping. Until then, ranges in parallel would be needlessly many and short.
	settled atomic.Bool

	mu   sync.Mutex // guards cuts
	cuts []span     // ascending
}

func newCutter(page, targetBytes int64) *cutter {
	c := &cutter{page: page, targetBytes: targetBytes}
	c.length.Guess(min(cmp.Or(page, min(targetBytes/guessedBytes, firstSpan)), firstPage))
	return c
}

// cutterOf suits a feed. A feed that is not linked pays for each batch with further requests, for its seal and its check.
func (n *node) cutterOf(info source.Info) *cutter {
	targetBytes := int64(source.MaxBatchBytes)
	if info.Linked {
		byDistance := n.transport.Latency().Milliseconds() * targetBytesPerMillisecond
		targetBytes = min(max(byDistance, leastTargetBytes), targetBytes)
	}
	c := newCutter(info.Page, targetBytes)
	c.transport = n.transport
	return c
}

// parallel returns how many ranges are worth fetching at once.
func (c *cutter) parallel(most int) int {
	switch {
	case !c.settled.Load():
		return 1
	case c.transport == nil:
		return most
	}
	return c.transport.UsefulFetches(most)
}

// longest returns the length of the next range, unless a gap or a page ends sooner.
func (c *cutter) longest() int64 { return c.length.Cap(cmp.Or(c.page, longestSpan)) }

// find returns the place of the first cut that ends at or after a height.
func (c *cutter) find(height int64) int {
	return sort.Search(len(c.cuts), func(i int) bool { return c.cuts[i].to >= height })
}

// cut returns the next range to fetch, which is a prefix of a gap.
func (c *cutter) cut(gap span) span {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := span{gap.from, min(gap.to, gap.from+c.longest()-1)}
	if c.page > 0 {
		next.to = min(next.to, gap.from-gap.from%c.page+c.page-1)
	}
	if c.users.Load() < 2 {
		return next
	}
	i := c.find(gap.from)
	if i < len(c.cuts) && c.cuts[i].from <= gap.from {
		return span{gap.from, min(gap.to, c.cuts[i].to)}
	}
	if i < len(c.cuts) {
		next.to = min(next.to, c.cuts[i].from-1)
	}
	c.cuts = slices.Insert(c.cuts, i, next)
	if len(c.cuts) > rememberedSpans {
		c.cuts = c.cuts[1:]
	}
	return next
}

// A cost is what a range took. Waiting is no part of it, since a shorter range would wait just as long.
type cost struct {
	bytes, requests int
	// slowest is the longest that the node worked on one request.
	slowest time.Duration
}

// learn adapts to the answer to a range, which may be only a prefix of the range.
func (c *cutter) learn(asked, got span, paid cost) {
	before := c.longest()
	// A slow request at most halves the length, since the node may have been slow for other reasons.
	load := max(float64(paid.bytes)/float64(c.targetBytes), min(paid.slowest.Seconds()/targetWork.Seconds(), 2))
	growth := min(max(manyRequests/int64(paid.requests+1), 1), spanGrowth)
	c.length.Measured(got.length(), load, growth)
	if got != asked {
		c.length.Guess(got.length())
		c.shorten(asked, got)
	}
	if c.longest() <= 2*before {
		c.settled.Store(true)
	}
}

// shorten lets later streams ask for just the prefix that a range gave.
func (c *cutter) shorten(asked, got span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := c.find(asked.from)
	if i < len(c.cuts) && c.cuts[i] == asked {
		c.cuts[i] = got
	}
}

// timedOut learns from a range that the node could not answer in time, so that the stream's next attempt asks for less.
func (c *cutter) timedOut(asked span) {
	c.length.Guess(asked.length() / 2)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cuts = nil
}
