package aleo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/indexerd/indexerd/internal/source"
)

// A span is an inclusive range of heights.
type span struct{ from, to int64 }

func (s span) length() int64 { return s.to - s.from + 1 }

// A ledger reads final blocks, or the parts of them that are needed, by the cheapest routes that the node has.
// Streams share what it reads.
type ledger struct {
	// page is the most whole blocks in a request.
	page int64
	head atomic.Int64

	// pages rounds requests up to whole pages. picked never does, and so suits blocks that lie far apart.
	pages, picked *source.Pages[*block]
	transactions  *source.Pages[*block]
	headers       *source.Pages[header]
	hashes        *source.Pages[string]
}

func newLedger(transport *source.Transport, page int64) *ledger {
	return &ledger{
		page:         page,
		pages:        source.NewPages(transport, page, readBlocks).WithCacheShare(0.4),
		picked:       source.NewPages(transport, page, readBlocks).WithCacheShare(0.05),
		transactions: rangePages(transport, "transactions", transactionsPage, parseTransactions).WithCacheShare(0.4),
		headers:      rangePages(transport, "headers", headersPage, parseHeader).WithCacheShare(0.05),
		hashes:       rangePages(transport, "hashes", hashesPage, parseHash).WithCacheShare(0.1),
	}
}

func readBlocks(ctx context.Context, e *source.Endpoint, from, to int64) (blocks []*block, bytes int, err error) {
	blocks, err = node{e}.blocks(ctx, from, to)
	for _, b := range blocks {
		bytes += b.bytes
	}
	return blocks, bytes, err
}

func (l *ledger) setHead(height int64) {
	l.head.Store(height)
	l.pages.SetFinal(height)
	l.transactions.SetFinal(height)
	l.headers.SetFinal(height)
	l.hashes.SetFinal(height)
}

func (l *ledger) clear() {
	l.pages.Clear()
	l.picked.Clear()
	l.transactions.Clear()
	l.headers.Clear()
	l.hashes.Clear()
}

// readSpan returns an element for each height of a span.
func readSpan[T any](ctx context.Context, pages *source.Pages[T], s span) (all []T, err error) {
	for from := s.from; from <= s.to; from = s.from + int64(len(all)) {
		page, err := pages.Get(ctx, source.Request{From: from, To: s.to, Final: true})
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
	}
	return all, nil
}

// readAt returns the element of one height.
func readAt[T any](ctx context.Context, pages *source.Pages[T], height int64) (element T, err error) {
	page, err := readSpan(ctx, pages, span{height, height})
	if err != nil {
		return element, err
	}
	return page[0], nil
}

// whole returns every block of a span, with its hashes and time.
func (l *ledger) whole(ctx context.Context, s span) ([]*block, error) {
	return readSpan(ctx, l.pages, s)
}

// every returns every block of a span, though perhaps with nothing but its transactions.
// Near the head whole blocks take fewer requests, since they bring their hashes and times.
func (l *ledger) every(ctx context.Context, s span) ([]*block, error) {
	if l.head.Load()-s.from >= transactionsPage {
		blocks, err := readSpan(ctx, l.transactions, s)
		if !errors.Is(err, errNoRoute) {
			return blocks, err
		}
	}
	return l.whole(ctx, s)
}

// covers groups ascending heights into the spans that take one request each.
func (l *ledger) covers(heights []int64) (spans []span) {
	for _, height := range heights {
		last := len(spans) - 1
		if last >= 0 && spans[last].from/l.page == height/l.page {
			spans[last].to = height
		} else {
			spans = append(spans, span{height, height})
		}
	}
	return spans
}

// crowded reports whether picking some heights of a span, after reading its transactions, takes more requests than reading the span whole.
func (l *ledger) crowded(s span, heights []int64) bool {
	const fewest = 3
	return len(heights) >= fewest && int64(len(l.covers(heights)))*(l.page+l.page/4) > s.length()
}

// pick returns the whole blocks at some ascending heights.
func (l *ledger) pick(ctx context.Context, heights []int64) (picked []*block, err error) {
	for _, cover := range l.covers(heights) {
		blocks, err := readSpan(ctx, l.picked, cover)
		if err != nil {
			return nil, err
		}
		picked = append(picked, slices.DeleteFunc(blocks, func(b *block) bool { return !slices.Contains(heights, b.height()) })...)
	}
	return picked, nil
}

// date gives their times to the blocks at some heights, in place. The blocks are consecutive.
// It reports whether that took whole blocks, as it does on a node without /blocks/headers.
func (l *ledger) date(ctx context.Context, blocks []*block, heights []int64) (costly bool, err error) {
	at := func(height int64) **block { return &blocks[height-blocks[0].height()] }
	heights = slices.DeleteFunc(slices.Clone(heights), func(height int64) bool { return (*at(height)).isWhole() })
	if len(heights) == 0 {
		return false, nil
	}
	headers, err := readSpan(ctx, l.headers, span{heights[0], heights[len(heights)-1]})
	if err == nil {
		for _, height := range heights {
			dated := **at(height)
			dated.Header = headers[height-heights[0]]
			*at(height) = &dated
		}
	}
	if !errors.Is(err, errNoRoute) {
		return false, err
	}
	picked, err := l.pick(ctx, heights)
	for _, b := range picked {
		if !b.hasTransactionsOf(*at(b.height())) {
			l.clear()
			return true, fmt.Errorf("/blocks and /blocks/transactions disagree on the transactions of block %d", b.height())
		}
		*at(b.height()) = b
	}
	return true, err
}

func (l *ledger) hash(ctx context.Context, height int64) (string, error) {
	hash, err := readAt(ctx, l.hashes, height)
	if !errors.Is(err, errNoRoute) {
		return hash, err
	}
	b, err := readAt(ctx, l.picked, height)
	if err != nil {
		return "", err
	}
	return b.Hash, nil
}

// parent returns the hash of the block before a request. The range before has the same hash for its seal, so one read serves both.
// A stream's first range has none before it, and the node may lack that block.
func (l *ledger) parent(ctx context.Context, request source.Request) (string, error) {
	if !request.First && request.From > 0 {
		return l.hash(ctx, request.From-1)
	}
	b, err := readAt(ctx, l.picked, request.From)
	if err != nil {
		return "", err
	}
	return b.Parent, nil
}
