package evm

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

const (
	// No node is expected to cut an answer at fewer logs than leastCap.
	leastCap = 10
	// leastRoundCap is the same for a cap below the node's longest answer, as when backends differ.
	leastRoundCap = 100
	maxShapes     = 1024
)

// caps is what a node has shown of the length at which it cuts an answer without a word.
type caps struct {
	// turn lets one answer be checked at a time, since the outcome often settles those that wait.
	turn *semaphore.Weighted

	mu sync.Mutex // guards the rest
	// longest is the most logs in an answer that was checked, and cap is the length of one that was cut, or 0.
	longest, cap int
	whole        map[shape]bool
}

// A shape is an answer's length, and how it lies in its range. A cut changes the shape at one end.
type shape struct {
	count, inFirst, inLast int
	before, after          int64
}

func (r *reading) shapeOf(a *answer) shape {
	return shape{a.count, a.inFirst, a.inLast, a.first - r.from, r.to - a.last}
}

// isRound reports whether a count is one that a person would choose for a limit.
func isRound(count int) bool {
	const step = 500
	return count >= leastRoundCap && (count%step == 0 || count == 100 || count == 200 || count == 250 || bits.OnesCount(uint(count)) == 1)
}

func (c *caps) isCap(count int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cap > 0 && count == c.cap
}

// suspects reports whether an answer may have been cut: the node has given no longer one, or its length is round.
func (c *caps) suspects(s shape) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return s.count >= leastCap && (s.count >= c.longest || isRound(s.count) || s.count == c.cap) && !c.whole[s]
}

func (c *caps) learn(s shape, cut bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.count > c.longest {
		c.longest, c.cap = s.count, 0
	}
	if cut || c.whole == nil || len(c.whole) >= maxShapes {
		c.whole = map[shape]bool{}
	}
	if cut {
		c.cap = s.count
	} else {
		c.whole[s] = true
	}
}

// checkLengths fails with a *narrower if an answer was cut.
func (r *reading) checkLengths(ctx context.Context) error {
	for i, a := range r.answers {
		if !r.node.caps.suspects(r.shapeOf(a)) {
			continue
		}
		cut, err := r.checkLength(ctx, r.filters[i], a)
		if err != nil {
			return err
		}
		if cut {
			return &narrower{fmt.Sprintf("the node cuts its answers at %d logs without saying so", a.count), min(a.last-r.from, (r.to-r.from+1)/2)}
		}
	}
	return nil
}

func (r *reading) checkLength(ctx context.Context, f filter, a *answer) (cut bool, err error) {
	caps, shape := &r.node.caps, r.shapeOf(a)
	if err := caps.turn.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer caps.turn.Release(1)
	known := caps.isCap(a.count)
	if known || !caps.suspects(shape) {
		return known, nil
	}
	if a.first == a.last {
		cut, err = r.hasMoreAround(ctx, f, a)
	} else {
		cut, err = r.hasMoreIn(ctx, f, a, [2]int64{r.from, a.first}, [2]int64{a.last, r.to})
	}
	if err == nil {
		caps.learn(shape, cut)
	}
	return cut, err
}

// hasMoreAround checks an answer whose logs are all of one block. No query for that block would be any shorter.
func (r *reading) hasMoreAround(ctx context.Context, f filter, a *answer) (bool, error) {
	b, err := r.look(ctx, a.first)
	if err != nil {
		return false, err
	}
	if len(b.records) > r.count(a.first) {
		return true, nil
	}
	return r.hasMoreIn(ctx, f, a, [2]int64{r.from, a.first - 1}, [2]int64{a.last + 1, r.to})
}

// hasMoreIn asks again for the ends of a range, and reports whether they hold logs that its answer lacked.
func (r *reading) hasMoreIn(ctx context.Context, f filter, a *answer, ends ...[2]int64) (bool, error) {
	again := newCollector(r.from, r.to, r.scope)
	var answers []*answer
	var calls []*jsonrpc.Call
	for _, end := range ends {
		if end[0] <= end[1] {
			answers = append(answers, &answer{into: &again})
			calls = append(calls, f.over(end[0], end[1]).call(answers[len(answers)-1]))
		}
	}
	if err := r.node.send(ctx, calls...); err != nil {
		return false, err
	}
	for _, end := range answers {
		if end.count > 0 && (end.first < a.first || end.last > a.last) {
			return true, nil
		}
	}
	again.order()
	return again.count(a.first) > r.countOf(f, a.first) || again.count(a.last) > r.countOf(f, a.last), nil
}

// countOf returns how many of a block's records one of the reading's queries can have given.
func (r *reading) countOf(f filter, height int64) (count int) {
	begin, end := r.within(height)
	for _, record := range r.records[begin:end] {
		log, flaw := splitStored(record.Data)
		if flaw != nil || f.Topics.matches(log.topics) && (len(f.Addresses) == 0 || slices.Contains(f.Addresses, address(log.address))) {
			count++
		}
	}
	return count
}
