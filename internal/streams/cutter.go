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
	leastAim          = 768 << 10
	aimPerMillisecond = 32 << 10
	// aimTime is the most that a fetch should take.
	aimTime = 5 * time.Second

	// The first ranges are short, since nothing is known yet of what a height holds.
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
	page, aim int64
	users     atomic.Int32

	mu     sync.Mutex // guards the rest
	length int64
	cuts   []span // ascending
}

func newCutter(page, aim int64) *cutter {
	return &cutter{page: page, aim: aim, length: min(cmp.Or(page, min(aim/guessedBytes, firstSpan)), firstPage)}
}

// cutterOf suits a feed. One that is not linked pays for each batch with further requests, for its seal and its check.
func (n *node) cutterOf(info source.Info) *cutter {
	aim := min(max(n.transport.Latency().Milliseconds()*aimPerMillisecond, leastAim), source.MaxBatchBytes)
	if !info.Linked {
		aim = source.MaxBatchBytes
	}
	return newCutter(info.Page, aim)
}

// find returns the place of the first cut that ends at or after a height.
func (c *cutter) find(height int64) int {
	return sort.Search(len(c.cuts), func(i int) bool { return c.cuts[i].to >= height })
}

// cut returns the next range to fetch, which is a prefix of a gap.
func (c *cutter) cut(gap span) span {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := span{gap.from, min(gap.to, gap.from+c.length-1)}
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
	if c.cuts = slices.Insert(c.cuts, i, next); len(c.cuts) > rememberedSpans {
		c.cuts = c.cuts[1:]
	}
	return next
}

// learn adapts to the answer to a range, which may be only a prefix of it.
func (c *cutter) learn(asked, got span, bytes int, took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fits := got.length() * c.aim / int64(bytes+1)
	if took > aimTime {
		fits = min(fits, got.length()/2)
	}
	if got == asked {
		c.length = min(fits, max(c.length, got.length()*spanGrowth))
	} else {
		c.length = min(fits, got.length())
		if i := c.find(asked.from); i < len(c.cuts) && c.cuts[i] == asked {
			c.cuts[i] = got
		}
	}
	c.length = min(max(c.length, 1), longestSpan)
}
