package evm

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A node is an endpoint, and what it has shown to any stream of the source.
type node struct {
	chain    *chain
	endpoint *source.Endpoint
	// id is the chain's, as the node last told it.
	id atomic.Int64

	// calls limits a batch; blocks and addresses limit a log query. widest is the most blocks that a query was answered for.
	calls, blocks, addresses source.Ceiling
	widest                   atomic.Int64

	// grantedGas is the most gas that the node is known to give a call.
	grantedGas atomic.Int64

	takesBatches, needsAddresses, ignoresHashes atomic.Bool
	hasFinalized, lacksFinalized                atomic.Bool
	hasReceipts, lacksReceipts                  atomic.Bool
	// tracesFlat says that trace_block is the way to trace.
	tracesFlat atomic.Bool
	// synced says that the node need not be asked whether it is syncing.
	synced atomic.Bool
	// hasPoorBlooms, lags and misnumbers are faults that the node has been caught in.
	hasPoorBlooms, lags, misnumbers atomic.Bool

	history   history
	caps      caps
	numbering numbering
	known     knownHeaders
	polled    atomic.Pointer[polledTags]
	// silentEnds is held while the headers at the end of a range are read.
	silentEnds *semaphore.Weighted
}

func newNode(c *chain, endpoint *source.Endpoint) *node {
	return &node{
		chain:      c,
		endpoint:   endpoint,
		history:    history{turn: semaphore.NewWeighted(1)},
		caps:       caps{turn: semaphore.NewWeighted(1)},
		numbering:  numbering{turn: semaphore.NewWeighted(1)},
		silentEnds: semaphore.NewWeighted(1),
	}
}

// maxRests is how often in a row send waits out a rate limit, before it leaves that to the transport.
const maxRests = 5

// send makes calls in order, in as few requests as the node allows. The first two, a header and
// the query that it vouches for, are parted only if the node takes no batches.
// Once they are answered, only the calls that fail are repeated: a limit that counts calls would never let all pass at once.
// A header that the node denies is no error here, and is left to its headerQuery.
func (n *node) send(ctx context.Context, calls ...*jsonrpc.Call) error {
	total, rests := len(calls), 0
	guarded := total > 1 && calls[0].Method == headerMethod && calls[1].Method == logsMethod
	for size := n.chain.BatchSize; len(calls) > 0; {
		size = n.calls.Cap(min(size, int64(len(calls))))
		batch, before := calls[:size], len(calls)
		err := jsonrpc.Batch(ctx, n.endpoint, batch...)
		if size > 1 && answered(batch[0]) && answered(batch[1]) {
			n.takesBatches.Store(true)
		}
		if err == nil {
			n.calls.Passed(size)
			calls, rests = calls[size:], 0
			continue
		}
		if before < total || size > 1 && answered(batch[0]) && answered(batch[1]) {
			calls = append(slices.DeleteFunc(slices.Clone(batch), answered), calls[size:]...)
		}
		fault, progressed := diagnose(err), len(calls) < before
		if len(calls) == 0 {
			return err // every call was answered, and then the response broke off
		}
		if progressed {
			rests = 0
		} else if !slices.ContainsFunc(batch, func(call *jsonrpc.Call) bool { return !answered(call) && !deniesBlock(call) }) {
			calls = calls[size:]
			continue
		} else if n.learn(ctx, err, batch) {
			continue
		}
		switch {
		case fault == throttled && (len(calls) < total || !guarded) && rests < maxRests:
			rests++
			if err := n.endpoint.Rest(ctx, asThrottled(err)); err != nil {
				return err
			}
		case fault == throttled:
			return asThrottled(err)
		case !progressed:
			return err
		}
	}
	return nil
}

func answered(call *jsonrpc.Call) bool { return call.Err == nil }

// asThrottled tells the transport of a rate limit that it cannot see in an HTTP status.
func asThrottled(err error) error {
	if source.Classify(err).Wait > 0 {
		return err
	}
	return source.Throttled(err, 0)
}

// learn draws from a batch that got nowhere, and reports whether a smaller one is worth sending at once.
func (n *node) learn(ctx context.Context, err error, batch []*jsonrpc.Call) bool {
	fault, size, whole := diagnose(err), int64(len(batch)), !answered(batch[0])
	switch {
	case fault == tooManyCalls && (size > 2 || size == 2 && whole):
		n.calls.State((size + 1) / 2)
		return true
	case ctx.Err() != nil:
	case size > 1 && fault != throttled && n.refusesAllBatches(ctx, err):
		n.calls.State(1)
		return true
	case answered(batch[size-1]):
	case fault == failed, fault == refused, whole && (fault == throttled || fault == tooManyLogs):
		n.calls.Failed(size, 3)
	}
	return false
}

// refusesAllBatches reports whether a node that has never answered a batch answers a harmless call, and not two of them.
func (n *node) refusesAllBatches(ctx context.Context, refusal error) bool {
	if n.takesBatches.Load() || errors.Is(refusal, source.ErrTimeout) {
		return false
	}
	harmless := func() *jsonrpc.Call { return &jsonrpc.Call{Method: "eth_chainId", Result: new(quantity)} }
	// Twice, so that a node that fails now and then is not taken for one.
	for range 2 {
		err := jsonrpc.Batch(ctx, n.endpoint, harmless(), harmless())
		if err == nil {
			n.takesBatches.Store(true)
		}
		if err == nil || diagnose(err) == throttled || jsonrpc.Batch(ctx, n.endpoint, harmless()) != nil {
			return false
		}
	}
	return true
}
