package evm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// maxUnfinalized bounds a range above the final height, where every header is read.
const maxUnfinalized = 64

func (f *feed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	contracts, err := f.emitters(request)
	if err != nil {
		return source.Batch{}, err
	}
	var r *reading
	err = f.chain.try(ctx, func(n *node) error {
		r, err = f.readPrefix(ctx, n, request, scope{contracts, f.topics})
		if diagnose(err) == behind {
			n.lags.Store(true)
		}
		if err != nil && !errors.Is(err, errPruned) {
			return fmt.Errorf("reading from block %d: %w", request.From, err)
		}
		return err
	})
	if err != nil {
		return source.Batch{}, err
	}
	f.lastCount.Store(int64(len(r.records)))
	if err := f.chain.fillTimes(ctx, r); err != nil {
		return source.Batch{}, fmt.Errorf("reading the times of blocks %d to %d: %w", r.from, r.to, err)
	}
	return source.Batch{
		From:    r.from,
		Seal:    source.Seal{Height: r.to, Hash: r.headers[r.to].Hash.String()},
		Parent:  r.headers[r.from].Parent.String(),
		Records: r.records,
	}, nil
}

// readPrefix reads as much of a request as the node gives at once. A refusal leads straight to a smaller query.
func (f *feed) readPrefix(ctx context.Context, n *node, request source.Request, wanted scope) (*reading, error) {
	blocks := f.blocks.Cap(n.blocks.Cap(request.To - request.From + 1))
	if !request.Final {
		blocks = min(blocks, maxUnfinalized)
	}
	// disguised counts the times that the range was throttled while a single block was not.
	disguised := 0
	for {
		r := newReading(n, request, blocks, wanted)
		r.expected = int(f.lastCount.Load() * 9 / 8)
		err := r.readLogs(ctx)
		if err == nil {
			err = r.verify(ctx)
			if _, cut := errors.AsType[*narrower](err); !cut {
				f.noteOutcome(r, blocks, err)
				return r, err
			}
		}
		gap, atGap := errors.AsType[*vacancy](err)
		switch fault := diagnose(err); {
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
		case fault == badAddresses && n.regroup(r.filters, wanted.emitters):
		case blocks > 1:
			blocks = f.shrink(n, err, r.from, blocks)
		default:
			r = newReading(n, request, 1, wanted)
			whole, second := r.readWhole(ctx, err)
			if whole {
				f.blocks.Passed(1)
				return r, nil
			}
			if second != nil || fault != tooManyLogs || !n.regroup(r.filters, wanted.emitters) {
				return nil, cmp.Or(second, err)
			}
		}
	}
}

// noteOutcome learns from a range whose queries were all answered.
func (f *feed) noteOutcome(r *reading, blocks int64, err error) {
	n := r.node
	f.throttles.Store(0)
	n.addresses.Passed(int64(len(r.emitters.listed)))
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
	if limit := statedBlocks(refusal); diagnose(refusal) == tooManyBlocks && limit > 0 && limit < blocks {
		n.blocks.State(limit)
		return limit
	}
	limit := suggestedBlocks(refusal, from)
	if limit < 1 || limit >= blocks {
		limit = blocks / 2
	}
	f.blocks.Guess(limit)
	return limit
}

// regroup learns that the addresses in filters are too many or too few, and reports whether there is another way to ask.
func (n *node) regroup(filters []filter, wanted emitters) bool {
	if len(wanted.listed) < 2 {
		return false
	}
	size := int64(len(filters[0].Addresses))
	if size == 0 {
		n.needsAddresses.Store(true)
	} else if size > 1 {
		n.addresses.State(size / 2)
	}
	return size != 1
}
