package evm

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A node is an endpoint, and what has been learned of it.
type node struct {
	endpoint  *source.Endpoint
	batchSize int64
	// calls limits a batch; blocks and addresses limit a log query.
	calls, blocks, addresses     ceiling
	needsAddresses               atomic.Bool
	hasFinalized, lacksFinalized atomic.Bool
}

// send makes calls in order, in as few requests as the node allows. The first two, a header and
// the query that it vouches for, are parted only if the node says that it takes no batches.
func (n *node) send(ctx context.Context, calls ...*jsonrpc.Call) error {
	for size := n.batchSize; len(calls) > 0; {
		size = n.calls.cap(min(size, int64(len(calls))))
		err := jsonrpc.Batch(ctx, n.endpoint, calls[:size]...)
		switch fault := diagnose(err); {
		case err == nil:
			n.calls.passed(size)
			calls = calls[size:]
			continue
		case fault == tooManyCalls && (size > 2 || size == 2 && calls[0].Err != nil):
			size = (size + 1) / 2
			n.calls.lower(size, stated)
			continue
		case fault == throttled && source.Classify(err).Wait == 0:
			return source.Throttled(err, 0)
		case fault == pruned:
			return source.Permanent(fmt.Errorf("%w; use a node that keeps this history, or a later start", err))
		case (fault == failed || fault == refused) && calls[size-1].Err != nil && ctx.Err() == nil:
			n.calls.failed(size, 3)
		}
		return err
	}
	return nil
}

func headerCall[T string | quantity](block T, into **header) *jsonrpc.Call {
	return &jsonrpc.Call{Method: "eth_getBlockByNumber", Params: []any{block, false}, Result: into}
}

// errBehind means that a node lacks a block that it, or another behind the same URL, has announced.
var errBehind = errors.New("the node is behind")

// A headerQuery asks for the headers at some heights.
type headerQuery struct {
	heights []int64
	headers []*header
	calls   []*jsonrpc.Call
}

func askHeaders(heights ...int64) headerQuery {
	q := headerQuery{heights, make([]*header, len(heights)), make([]*jsonrpc.Call, len(heights))}
	for i, height := range heights {
		q.calls[i] = headerCall(quantity(height), &q.headers[i])
	}
	return q
}

// check looks at the answers, once the calls have succeeded.
func (q headerQuery) check() error {
	for i, h := range q.headers {
		if h == nil {
			return fmt.Errorf("%w: it has no block %d", errBehind, q.heights[i])
		}
		if int64(h.Number) != q.heights[i] || h.Hash == (hash{}) {
			return fmt.Errorf("asked for block %d, the node gave block %d with the hash %s", q.heights[i], h.Number, h.Hash)
		}
	}
	return nil
}

func (n *node) headers(ctx context.Context, heights ...int64) ([]*header, error) {
	q := askHeaders(heights...)
	if err := n.send(ctx, q.calls...); err != nil {
		return nil, err
	}
	return q.headers, q.check()
}
