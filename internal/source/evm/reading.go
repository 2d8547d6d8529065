package evm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A reading is one attempt at a range, on one node.
type reading struct {
	collector
	node *node
	// headers holds the first and the last block and, above the final height, all between.
	headers map[int64]*header
	// unread are the heights, besides the last, whose headers are still to be asked for.
	unread []int64
	// headerFailed says that an error was not about logs.
	headerFailed bool
}

func newReading(n *node, request source.Request, blocks int64, wanted emitters, topics topicFilter) *reading {
	r := &reading{
		collector: collector{from: request.From, to: request.From + blocks - 1, emitters: wanted, topics: topics, blocks: map[int64]hash{}},
		node:      n,
		headers:   map[int64]*header{},
	}
	for height := r.from; height < r.to && (height == r.from || !request.Final); height++ {
		r.unread = append(r.unread, height)
	}
	return r
}

func (r *reading) readLogs(ctx context.Context, filters []filter) error {
	if len(filters) == 0 {
		return r.ask(ctx)
	}
	for _, f := range filters {
		f.From, f.To = new(quantity(r.from)), new(quantity(r.to))
		if err := r.ask(ctx, f.call(&r.collector)); err != nil {
			return err
		}
	}
	return nil
}

// readReceipts reads a block that has more logs than the node lets a query return.
func (r *reading) readReceipts(ctx context.Context) error {
	return r.ask(ctx, &jsonrpc.Call{Method: "eth_getBlockReceipts", Params: []any{quantity(r.from)}, Result: &receipts{&r.collector}})
}

// ask sends a query right behind a call for the range's last header. A backend that lags
// may cut the query's answer short without a word, but it cannot have that header.
func (r *reading) ask(ctx context.Context, query ...*jsonrpc.Call) error {
	q := askHeaders(append([]int64{r.to}, r.unread...)...)
	last := q.calls[0]
	err := r.node.send(ctx, append(append([]*jsonrpc.Call{last}, query...), q.calls[1:]...)...)
	if err == nil || last.Err == nil && q.headers[0] == nil {
		err = q.check()
		r.headerFailed = err != nil
	} else if _, turnedDown := errors.AsType[*jsonrpc.Error](last.Err); turnedDown {
		r.headerFailed = true
	}
	if err != nil {
		return err
	}
	for i, h := range q.headers {
		if earlier := r.headers[q.heights[i]]; earlier != nil && earlier.Hash != h.Hash {
			return errMixedForks(q.heights[i])
		}
		r.headers[q.heights[i]] = h
	}
	r.unread = nil
	return nil
}

// verify ties the logs to the chain that the headers show.
func (r *reading) verify(ctx context.Context, filters []filter) error {
	var silent []*header
	for height, h := range r.headers {
		if before := r.headers[height-1]; before != nil && before.Hash != h.Parent {
			return errMixedForks(height - 1)
		}
		if logged, has := r.blocks[height]; !has {
			silent = append(silent, h)
		} else if logged != h.Hash {
			return errMixedForks(height)
		} else if h.Bloom == (bloom{}) {
			r.node.lacksBlooms.Store(true)
		}
	}
	// A block with the logs of one query may still lack those of another.
	if len(filters) > 1 {
		silent = slices.Collect(maps.Values(r.headers))
	}
	if err := r.order(); err != nil {
		return err
	}
	return r.confirm(ctx, filters, silent)
}

// confirm asks by hash about the blocks whose blooms promise logs. The range's answer
// may have come from another fork, or another backend, and an absence bears no hash.
func (r *reading) confirm(ctx context.Context, filters []filter, blocks []*header) error {
	if len(blocks) == 0 {
		return nil
	}
	again := collector{from: r.from, to: r.to, emitters: r.emitters, topics: r.topics, blocks: r.blocks}
	var calls []*jsonrpc.Call
	for _, f := range filters {
		sieve := f.sieve()
		for _, h := range blocks {
			if f.Block = h.Hash; sieve.admits(h, r.node) {
				calls = append(calls, f.call(&again))
			}
		}
	}
	if err := r.node.send(ctx, calls...); err != nil {
		return err
	}
	for _, record := range again.records {
		if _, found := slices.BinarySearchFunc(r.records, record.Position, source.Raw.Compare); !found {
			return fmt.Errorf("%w: it left logs of block %d out of a range", errBehind, record.Height)
		}
	}
	return nil
}
