package evm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A node is an endpoint, and what has been learned of it.
type node struct {
	endpoint  *source.Endpoint
	batchSize int64
	// id is the chain's, as the node last told it.
	id atomic.Int64
	// calls limits a batch; blocks and addresses limit a log query.
	calls, blocks, addresses     ceiling
	needsAddresses, lacksBlooms  atomic.Bool
	hasFinalized, lacksFinalized atomic.Bool
}

// Calls that a rate limit has turned down are sent again after throttlePause, then twice that, and so on up to longestPause.
const (
	throttlePause = 250 * time.Millisecond
	longestPause  = 4 * time.Second
)

// send makes calls in order, in as few requests as the node allows. The first two, a header and
// the query that it vouches for, are parted only if the node says that it takes no batches.
// Once they are answered, only the calls that fail are repeated: a limit that counts calls would never let all pass at once.
func (n *node) send(ctx context.Context, calls ...*jsonrpc.Call) error {
	total, pause := len(calls), throttlePause
	for size := n.batchSize; len(calls) > 0; {
		size = n.calls.cap(min(size, int64(len(calls))))
		err := jsonrpc.Batch(ctx, n.endpoint, calls[:size]...)
		if err == nil {
			n.calls.passed(size)
			calls, pause = calls[size:], throttlePause
			continue
		}
		fault, before := diagnose(err), len(calls)
		if before < total || size > 1 && answered(calls[0]) && answered(calls[1]) {
			calls = append(slices.DeleteFunc(slices.Clone(calls[:size]), answered), calls[size:]...)
		}
		if len(calls) < before {
			pause = throttlePause
		} else if n.learn(ctx, fault, calls[:size]) {
			continue
		}
		switch wait := max(pause, source.Classify(err).Wait); {
		case fault == throttled && len(calls) < total && wait <= longestPause:
			if err := source.Sleep(ctx, wait); err != nil {
				return err
			}
			pause *= 2
		case len(calls) == before:
			return classify(err, fault)
		}
	}
	return nil
}

func answered(call *jsonrpc.Call) bool { return call.Err == nil }

// learn draws from a batch that got nowhere, and reports whether a smaller one is worth sending at once.
func (n *node) learn(ctx context.Context, fault fault, batch []*jsonrpc.Call) bool {
	size, whole := int64(len(batch)), !answered(batch[0])
	switch {
	case fault == tooManyCalls && (size > 2 || size == 2 && whole):
		n.calls.lower((size+1)/2, stated)
		return true
	case answered(batch[size-1]) || ctx.Err() != nil:
	case fault == failed, fault == refused, whole && (fault == throttled || fault == tooManyLogs):
		n.calls.failed(size, 3)
	}
	return false
}

// classify tells the transport what it cannot see in an HTTP status.
func classify(err error, fault fault) error {
	switch {
	case fault == throttled && source.Classify(err).Wait == 0:
		return source.Throttled(err, 0)
	case fault == pruned:
		return source.Permanent(fmt.Errorf("%w; use a node that keeps this history, or a later start", err))
	}
	return err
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
