package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// maxUnfinalized bounds a range above the final height, where every header is read.
const maxUnfinalized = 64

// A question is a request, with the logs that it is for.
type question struct {
	source.Request
	scope scope
	// reusesHeaders allows headers that a poll or another query has read.
	reusesHeaders bool
}

func (f *feed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	wanted, err := f.filterFor(request.Children, request.To)
	if err != nil {
		return source.Batch{}, err
	}
	r, err := f.read(ctx, question{Request: request, scope: scope{wanted}})
	if err != nil {
		return source.Batch{}, err
	}
	return r.batch(), nil
}

// read returns a verified reading of a prefix of the range, from any node.
func (f *feed) read(ctx context.Context, q question) (r *reading, err error) {
	err = f.chain.try(ctx, func(n *node) error {
		r, err = f.readPrefix(ctx, n, q)
		if err != nil && ctx.Err() == nil {
			n.known.forget()
		}
		if diagnose(err) == behind {
			n.lags.Store(true)
		}
		if err != nil && !errors.Is(err, errPruned) {
			return fmt.Errorf("reading from block %d: %w", q.From, err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	r.keepHeaders()
	f.lastCount.Store(int64(len(r.records)))
	if err := f.chain.fillTimes(ctx, r); err != nil {
		return nil, fmt.Errorf("reading the times of blocks %d to %d: %w", r.from, r.to, err)
	}
	return r, nil
}

func (r *reading) batch() source.Batch {
	return source.Batch{
		From:    r.from,
		Seal:    source.Seal{Height: r.to, Hash: r.headers[r.to].Hash.String()},
		Parent:  r.headers[r.from].Parent.String(),
		Records: r.records,
	}
}

// readPrefix reads as much of a request as the node gives at once. A refusal leads straight to a smaller query.
func (f *feed) readPrefix(ctx context.Context, n *node, q question) (*reading, error) {
	blocks := f.blocks.Cap(n.blocks.Cap(q.To - q.From + 1))
	if !q.Final {
		blocks = min(blocks, maxUnfinalized)
	}
	// disguised counts the times that the range was throttled while a single block was not.
	disguised := 0
	for {
		r := newReading(n, q, blocks)
		r.expected = int(f.lastCount.Load() * 9 / 8)
		err := r.readLogs(ctx)
		if err == nil {
			err = r.verify(ctx)
			_, cut := errors.AsType[*narrower](err)
			if !cut && !r.isOutdated(err) {
				f.noteOutcome(r, blocks, err)
				return r, err
			}
		}
		gap, atGap := errors.AsType[*vacancy](err)
		fault := diagnose(err)
		switch {
		case r.isOutdated(err):
			n.known.forget()
			q.reusesHeaders = false
		case atGap && gap.standIn.previous < r.from:
			return vacantReading(r, gap.standIn), nil
		case atGap:
			blocks = gap.standIn.previous - r.from + 1
		case ctx.Err() != nil, fault == forbidden, r.headerFailed:
			return nil, err
		case fault == throttled:
			if !f.mayBeSizeLimit(ctx, r, err) {
				return nil, err
			}
			disguised++
			if disguised > 1 {
				blocks = f.shrink(n, err, r.from, blocks)
			}
		case r.lacksFirst:
			blocks = 1 // the node may refuse a range that begins at a height without a block
		case fault == pruned:
			return nil, n.missing(ctx, r.from, err)
		case fault == failed, fault == behind:
			f.blocks.Failed(blocks, 1)
			return nil, err
		case fault == badAddresses && r.regroup():
		case blocks > 1:
			blocks = f.shrink(n, err, r.from, blocks)
		default:
			q.reusesHeaders = false
			r = newReading(n, q, 1)
			whole, second := r.readWhole(ctx, err)
			if whole {
				f.blocks.Passed(1)
				return r, nil
			}
			if second != nil || fault != tooManyLogs || !r.regroup() {
				return nil, cmp.Or(second, err)
			}
		}
	}
}

// isOutdated reports whether an error may only mean that the chain has forked since the reused headers were read,
// or needs the header that guards a query to be understood.
func (r *reading) isOutdated(err error) bool {
	return r.reusedHeaders && errors.Is(err, errTwoVersions) || r.unguarded && diagnose(err) == refused
}

// noteOutcome learns from a range whose queries were all answered.
func (f *feed) noteOutcome(r *reading, blocks int64, err error) {
	n := r.node
	f.throttles.Store(0)
	n.addresses.Passed(int64(r.mostAddresses()))
	n.blocks.Passed(blocks)
	n.widest.Store(max(n.widest.Load(), blocks))
	if err == nil {
		f.blocks.Passed(blocks)
	} else if diagnose(err) == behind {
		f.blocks.Failed(blocks, 1) // a block that is always left out of ranges ends up being read alone
	}
}

// vacantReading is the outcome for a range in which no height has a block.
func vacantReading(r *reading, standIn *header) *reading {
	r.records, r.headers[r.from], r.headers[r.to] = nil, standIn, standIn
	return r
}

// mayBeSizeLimit reports whether the node answers for one block right after it has turned a range down as if by a rate limit.
// The question is spared while the words are likely to be true.
func (f *feed) mayBeSizeLimit(ctx context.Context, r *reading, refusal error) bool {
	const streak = 4
	repeated := f.throttles.Add(1) > streak
	blocks := r.to - r.from + 1
	mustRest := source.Classify(refusal).Wait >= time.Second
	if blocks == 1 || len(r.filters) == 0 || mustRest || blocks <= r.node.widest.Load() && !repeated {
		return false
	}
	logs := newCollector(r.from, r.from, r.scope)
	query := r.filters[0].over(r.from, r.from).call(&answer{into: &logs})
	if jsonrpc.Batch(ctx, r.node.endpoint, query) != nil {
		f.throttles.Store(0)
		return false
	}
	return true
}

// shrink returns fewer blocks than were refused. A limit on blocks is the node's; any other belongs to this stretch of this feed.
func (f *feed) shrink(n *node, refusal error, from, blocks int64) int64 {
	limit := statedBlocks(refusal)
	if diagnose(refusal) == tooManyBlocks && limit > 0 && limit < blocks {
		n.blocks.State(limit)
		return limit
	}
	limit = suggestedBlocks(refusal, from)
	if limit < 1 || limit >= blocks {
		limit = blocks / 2
	}
	f.blocks.Guess(limit)
	return limit
}

// regroup learns that the addresses in a reading's queries are too many or too few, and reports whether there is another way to ask.
func (r *reading) regroup() bool {
	if r.mostAddresses() < 2 {
		return false
	}
	byCount := func(a, b filter) int { return len(a.Addresses) - len(b.Addresses) }
	most := int64(len(slices.MaxFunc(r.filters, byCount).Addresses))
	if len(slices.MinFunc(r.filters, byCount).Addresses) == 0 {
		r.node.needsAddresses.Store(true)
		return true
	}
	if most > 1 {
		r.node.addresses.State(most / 2)
	}
	return most > 1
}
