package streams

import (
	"cmp"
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
)

// A span is an inclusive range of heights.
type span struct{ from, to int64 }

func (s span) length() int64 { return s.to - s.from + 1 }

// A cutter cuts ranges to fetch, and adapts their length to what they hold.
type cutter struct {
	page, targetBytes int64
	// transport is nil for ranges that are not read from a node.
	transport *source.Transport
	length    source.Ceiling
	// lastPrefix is the length of the last answer that fell short of its range, or 0.
	lastPrefix atomic.Int64
	// settled says that the length has stopped leaping. Until then, ranges in parallel would be needlessly many and short.
	settled atomic.Bool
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

// cut returns the next range to fetch, which is a prefix of a gap.
func (c *cutter) cut(gap span) span {
	length, prefix := c.longest(), c.lastPrefix.Load()
	// Where a node answers for only so many heights, what is left over would cost a request of its own.
	if c.page == 0 && prefix > 0 && length > prefix {
		length -= length % prefix
	}
	next := span{gap.from, min(gap.to, gap.from+length-1)}
	if c.page > 0 {
		next.to = min(next.to, gap.from-gap.from%c.page+c.page-1)
	}
	return next
}

// learn adapts to a piece, which may be only a prefix of the range that was asked for.
// Waiting is no part of its cost, since a shorter range would wait just as long.
func (c *cutter) learn(asked span, got *piece, paid source.Cost) {
	before := c.longest()
	ownLoad := float64(max(got.rawBytes, got.out.Bytes)) / float64(c.targetBytes)
	sharedLoad := float64(paid.Bytes) / source.MaxBatchBytes
	// A slow request at most halves the length, since the node may have been slow for other reasons.
	load := max(ownLoad, sharedLoad, min(paid.Slowest.Seconds()/targetWork.Seconds(), 2))
	growth := min(max(manyRequests/int64(paid.Requests+1), 1), spanGrowth)
	c.length.Measured(got.length(), load, growth)
	if got.span != asked {
		c.length.Guess(got.length())
		c.lastPrefix.Store(got.length())
	}
	if c.longest() <= 2*before {
		c.settled.Store(true)
	}
}

// timedOut learns from a range that the node could not answer in time, so that the stream's next attempt asks for less.
func (c *cutter) timedOut(asked span) { c.length.Guess(asked.length() / 2) }
