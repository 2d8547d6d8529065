package evm

import (
	"context"
	"errors"
	"fmt"

	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// longestGap is the most heights in a row that may be without a block.
const longestGap = 256

// A header is what is needed of a block. Chains differ in the rest.
type header struct {
	Number       quantity `json:"number"`
	Hash         hash     `json:"hash"`
	Parent       hash     `json:"parentHash"`
	Time         optional `json:"timestamp"`
	GasUsed      optional `json:"gasUsed"`
	Transactions length   `json:"transactions"`
	Bloom        bloom    `json:"logsBloom"`

	// vacant marks the stand-in for a height without a block. Its hash and its parent are both
	// the hash of the last block before it, so it links as a block would. That block is at previous.
	vacant   bool
	previous int64
}

func (h *header) height() int64 { return int64(h.Number) }

// isActive reports whether anything may have been executed in the block.
func (h *header) isActive() bool {
	return !h.vacant && (h.Transactions > 0 || !h.GasUsed.known || h.GasUsed.value > 0)
}

// promisesLogs reports whether the header says that the block has logs, of anybody.
func (h *header) promisesLogs() bool { return h.isActive() && !h.Bloom.isBlank() }

const (
	headerMethod   = "eth_getBlockByNumber"
	receiptsMethod = "eth_getBlockReceipts"
)

func headerCall[T string | quantity](block T, into **header) *jsonrpc.Call {
	return &jsonrpc.Call{Method: headerMethod, Params: []any{block, false}, Result: into, Err: jsonrpc.ErrUnanswered}
}

// deniesBlock reports whether a call asked for a height's header, and was turned down for the height's sake.
func deniesBlock(call *jsonrpc.Call) bool {
	_, refusal := errors.AsType[*jsonrpc.Error](call.Err)
	if !refusal || call.Method != headerMethod {
		return false
	}
	_, byNumber := call.Params[0].(quantity)
	fault := diagnose(call.Err)
	return byNumber && fault != throttled && fault != tooManyLogs && fault != tooManyCalls
}

// errBehind means that a node lacks a block that it, or another behind the same URL, has announced.
var errBehind = errors.New("the node is behind")

func errNoBlock(height int64) error { return fmt.Errorf("%w: it has no block %d", errBehind, height) }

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

// lacks reports whether the node has answered a call without the block: with null, a refusal or another block.
func (q headerQuery) lacks(i int) bool {
	if !answered(q.calls[i]) {
		return deniesBlock(q.calls[i])
	}
	h := q.headers[i]
	return h == nil || h.height() != q.heights[i] || h.Hash == hash{}
}

// complete finds out, once the query is sent, why headers are lacking. Heights without a block get stand-ins.
func (q headerQuery) complete(ctx context.Context, n *node) (err error) {
	for i, height := range q.heights {
		switch {
		case !q.lacks(i):
		case i > 0 && q.headers[i-1].vacant && q.heights[i-1] == height-1 && q.followsGap(i):
			standIn := *q.headers[i-1]
			standIn.Number, q.headers[i] = quantity(height), &standIn
		default:
			q.headers[i], err = n.explainGap(ctx, height, q.calls[i].Err)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// followsGap reports whether a later header of the query names the hash of the stand-in before place i as its parent.
func (q headerQuery) followsGap(i int) bool {
	for later := i; later < len(q.heights); later++ {
		if !q.lacks(later) {
			return q.heights[later] > q.heights[i] && q.headers[later].Parent == q.headers[i-1].Hash
		}
	}
	return false
}

// headers returns a header, or a stand-in, for each height.
func (n *node) headers(ctx context.Context, heights ...int64) ([]*header, error) {
	q := askHeaders(heights...)
	if err := n.send(ctx, q.calls...); err != nil {
		return nil, err
	}
	return q.headers, q.complete(ctx, n)
}

func (n *node) latest(ctx context.Context) (*header, error) {
	var latest *header
	if err := n.send(ctx, headerCall("latest", &latest)); err != nil {
		return nil, err
	}
	if latest == nil {
		return nil, errNoLatest
	}
	return latest, nil
}

var errNoLatest = errors.New("the node has no latest block")

// explainGap deals with a height that the node gave no header for. The node may be behind, or pruned, or the
// chain may have no block there. Only the last gives a stand-in, and the proof is that the blocks on both sides link.
func (n *node) explainGap(ctx context.Context, height int64, refusal error) (*header, error) {
	if height == 0 {
		return n.explainNoGenesis(ctx, refusal)
	}
	if diagnose(refusal) == pruned {
		return nil, n.missing(ctx, height, refusal)
	}
	latest, err := n.latest(ctx)
	if err != nil {
		return nil, err
	}
	if latest.height() <= height {
		return nil, errNoBlock(height)
	}
	next, err := n.nearest(ctx, height, min(height+longestGap, latest.height()))
	if err != nil || next != nil && next.height() == height {
		return next, err
	}
	var previous *header
	if next != nil {
		previous, err = n.nearest(ctx, height-1, max(height-longestGap, 0))
		if err != nil {
			return nil, err
		}
	}
	switch {
	case previous == nil:
		return nil, n.missing(ctx, height, refusal)
	case next.Parent != previous.Hash:
		return nil, errNoBlock(height)
	}
	return &header{Number: quantity(height), Hash: previous.Hash, Parent: previous.Hash, vacant: true, previous: previous.height()}, nil
}

// explainNoGenesis needs only block 1, since no transaction runs in a chain's block 0.
func (n *node) explainNoGenesis(ctx context.Context, refusal error) (*header, error) {
	first, err := n.nearest(ctx, 0, 1)
	switch {
	case err != nil:
		return nil, err
	case first == nil:
		return nil, n.missing(ctx, 0, refusal)
	case first.height() == 0:
		return first, nil
	}
	return &header{Hash: first.Parent, vacant: true, previous: -1}, nil
}

// nearest returns the first header that the node has on the way from one height to another, or nil.
func (n *node) nearest(ctx context.Context, from, to int64) (*header, error) {
	step := int64(1)
	if to < from {
		step = -1
	}
	for size := 2; from != to+step; size *= 2 {
		var heights []int64
		for ; from != to+step && len(heights) < size; from += step {
			heights = append(heights, from)
		}
		q := askHeaders(heights...)
		if err := n.send(ctx, q.calls...); err != nil {
			return nil, err
		}
		for i, h := range q.headers {
			if !q.lacks(i) {
				return h, nil
			}
		}
	}
	return nil, nil
}

// heightsFrom lists the heights of an inclusive range.
func heightsFrom(from, to int64) (heights []int64) {
	for height := from; height <= to; height++ {
		heights = append(heights, height)
	}
	return heights
}
