package aleo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	// listMargin is how far below its newest entry the list is believed, since its servers need not be equally far. That is about 50 minutes.
	listMargin = 1000
	// listSamples is how many stretches of history are read in full to test a list, beside its margin.
	listSamples = 8
	// longestList is the most calls for which a list is used. A program with more is not quiet.
	longestList = 20_000
	listPage    = 50
)

// A callList is the hosted API's list of the heights at which a program was called. Nothing proves it complete,
// so it only says which blocks to read, and everything that is read can refute it. A nil list trusts nothing and refutes nothing.
type callList struct {
	chain   *chain
	program string

	turn   chan struct{} // held while the list is read or tested, and guards tested
	tested bool

	mu      sync.Mutex // guards the rest
	heights []int64    // ascending
	// indexed is the height through which the list should be complete, and askedAt the chain's head when it was read.
	indexed, askedAt int64
	tooLong          bool
	// unlisted holds the heights at which a block had a call, and the list as yet none.
	unlisted map[int64]bool
	lastWrites
}

// newCallList gives nil for credits.aleo, which is in nearly every block, and whose fees are not known to be listed.
func newCallList(c *chain, program string) *callList {
	if !c.CallList || program == creditsID {
		return nil
	}
	return &callList{
		chain: c, program: program, turn: make(chan struct{}, 1),
		indexed: -1, askedAt: -listMargin, unlisted: map[int64]bool{}, lastWrites: newLastWrites(),
	}
}

// heightsIn returns the heights of a stretch that have calls, if the list can be trusted for all of the stretch.
func (l *callList) heightsIn(ctx context.Context, stretch span) (heights []int64, trusted bool, err error) {
	if l == nil {
		return nil, false, nil
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if l.isDue(stretch) {
		if err := l.refresh(ctx); err != nil {
			return nil, false, err
		}
	}
	heights, margin := l.lookUp(stretch)
	trusted = stretch.to < margin.from
	if trusted && !l.tested {
		err = l.test(ctx, stretch.from, margin)
		l.tested = err == nil
	}
	return heights, trusted, err
}

// lookUp also returns the margin: the heights that the list should have, and is not trusted for.
func (l *callList) lookUp(s span) (heights []int64, margin span) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first, _ := slices.BinarySearch(l.heights, s.from)
	end, _ := slices.BinarySearch(l.heights, s.to+1)
	return l.heights[first:end:end], span{l.indexed - listMargin + 1, l.indexed}
}

// isDue reports whether a newer list could spare reading a stretch, or be tested on a call that was seen at the head.
func (l *callList) isDue(stretch span) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.chain.ledger.head.Load() - listMargin
	if l.tooLong || l.askedAt > old {
		return false
	}
	wouldSpare := stretch.to <= old && stretch.to > l.indexed-listMargin
	return wouldSpare || len(l.unlisted) > 0
}

// refresh reads the list down to what was trusted before.
func (l *callList) refresh(ctx context.Context) error {
	head := l.chain.ledger.head.Load()
	// The newest call of a busy program shows how far the list's database has come.
	busy, err := l.chain.listedCalls(ctx, creditsID, 1, 0)
	if err != nil {
		return err
	}
	l.mu.Lock()
	floor := l.indexed - listMargin
	l.mu.Unlock()
	heights, err := l.chain.listedCalls(ctx, l.program, longestList+1, floor)
	if err != nil {
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.askedAt, l.tooLong = head, len(heights) > longestList
	if l.tooLong {
		l.heights, l.indexed = nil, -1
		return nil
	}
	for _, height := range slices.Concat(busy, heights) {
		l.indexed = max(l.indexed, min(height-1, head)) // the newest block may be listed only in part
	}
	l.heights = slices.Compact(slices.Sorted(slices.Values(append(heights, l.heights...))))
	maps.DeleteFunc(l.unlisted, func(height int64, _ bool) bool { return l.has(height) })
	return l.verdict()
}

func (l *callList) has(height int64) bool {
	_, listed := slices.BinarySearch(l.heights, height)
	return listed
}

// test reads some history in full before any is skipped, so that a list that is plainly wrong leaves no gap in a table.
func (l *callList) test(ctx context.Context, from int64, margin span) error {
	stretches := []span{margin}
	for i := range int64(listSamples) {
		height := from + (margin.from-from)*i/listSamples
		first := max(from, height-height%transactionsPage)
		stretches = append(stretches, span{first, first - first%transactionsPage + transactionsPage - 1})
	}
	for _, stretch := range stretches {
		blocks, err := l.chain.ledger.every(ctx, stretch)
		if err == nil {
			err = l.witness(blocks)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read returns the blocks at listed heights.
func (l *callList) read(ctx context.Context, heights []int64) ([]*block, error) {
	blocks, err := l.chain.ledger.pick(ctx, heights)
	if err != nil {
		return nil, err
	}
	return blocks, l.witness(blocks)
}

// witness compares blocks with the list.
func (l *callList) witness(blocks []*block) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tooLong {
		return nil
	}
	for _, b := range blocks {
		called, listed, deploys := b.callsInto(l.program), l.has(b.height()), b.mayDeploy(l.program)
		switch {
		case listed && !called && !deploys:
			return l.refuted("it has a call at height %d, and that block has none", b.height())
		case called && !listed:
			l.unlisted[b.height()] = true
		}
		if called || deploys {
			l.noteWrites(b)
		}
	}
	return l.verdict()
}

// walked is told of each range that a stream has read.
func (l *callList) walked(s span) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cover(s)
	return l.verdict()
}

// overwritten is told that a key's value at one height is not the one that was written at an earlier height.
func (l *callList) overwritten(keyID string, writtenAt, readAt int64) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if writtenAt < l.indexed-listMargin {
		l.expectWrite(keyID, span{writtenAt + 1, readAt})
	}
	return l.verdict()
}

func (l *callList) verdict() error {
	for height := range l.unlisted {
		if height <= l.indexed {
			return l.refuted("block %d has a call that it lacks", height)
		}
	}
	within, missed := l.missedWrite()
	if missed {
		return l.refuted("a mapping changed between the heights %d and %d, and no block that it names there has the write", within.from, within.to)
	}
	return nil
}

// refuted drops the list and keeps the evidence, so that a later attempt passes if the list was only late.
func (l *callList) refuted(format string, args ...any) error {
	l.heights, l.indexed, l.askedAt = nil, -1, -listMargin
	return source.Permanent(fmt.Errorf("the call list of %s is wrong: %s. Remove call_list from the source; "+
		"`indexerd verify STREAM --repair` then mends what was read by the list", l.program, fmt.Sprintf(format, args...)))
}

func (l *callList) warnings() []string {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.tooLong:
		return []string{fmt.Sprintf("%s has more than %d calls, so its call list is not used", l.program, longestList)}
	case l.askedAt-l.indexed > 10*listMargin:
		return []string{fmt.Sprintf("the call list has nothing above height %d, so every later block is read", l.indexed+1)}
	}
	return nil
}

type listCursor struct {
	Height     int64  `json:"block_number"`
	Transition string `json:"transition_id"`
}

type listAnswer struct {
	Next  *listCursor `json:"next_cursor"`
	Calls []struct {
		Height uint32 `json:"block_number"`
	} `json:"calls"`
}

// listedCalls returns the heights of a program's newest calls: about as many as most, and no more than it takes to pass floor.
func (c *chain) listedCalls(ctx context.Context, program string, most int, floor int64) (heights []int64, err error) {
	seen := map[listCursor]bool{}
	for cursor := (listCursor{}); len(heights) < most; {
		answer, err := ask(ctx, c, func(n node) (listAnswer, error) { return n.callList(ctx, program, min(most, listPage), cursor) })
		if err != nil {
			return nil, err
		}
		for _, call := range answer.Calls {
			heights = append(heights, int64(call.Height))
		}
		if answer.Next == nil || len(answer.Calls) == 0 || answer.Next.Height < floor {
			break
		}
		cursor = *answer.Next
		if seen[cursor] {
			return nil, fmt.Errorf("the call list of %s repeats its page at height %d", program, cursor.Height)
		}
		seen[cursor] = true
	}
	return heights, nil
}

func (n node) callList(ctx context.Context, program string, limit int, after listCursor) (listAnswer, error) {
	path := fmt.Sprintf("/programs/%s/latest-calls/paginated?limit=%d", program, limit)
	if after.Transition != "" {
		path += fmt.Sprintf("&cursor_block_number=%d&cursor_transition_id=%s", after.Height, url.QueryEscape(after.Transition))
	}
	answer, err := get[listAnswer](ctx, n, "call_list", path)
	switch {
	case isNotFound(err):
		return answer, source.Permanent(fmt.Errorf("%w; only Provable's hosted API lists calls, so remove call_list from the source", err))
	case err == nil && answer.Calls == nil:
		return answer, errors.New("call_list: the answer has no calls")
	}
	return answer, err
}
