package evm

import (
	"context"
	"fmt"

	"github.com/indexerd/indexerd/internal/source"
)

// maxUnfinalized bounds a range above the final height, where every header is read.
const maxUnfinalized = 64

func (f *feed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	wanted, err := f.emitters(request)
	if err != nil {
		return source.Batch{}, err
	}
	var r *reading
	err = f.chain.try(ctx, func(n *node) error {
		r, err = f.readPrefix(ctx, n, request, wanted)
		return err
	})
	if err != nil {
		return source.Batch{}, err
	}
	f.lastCount.Store(int64(len(r.records)))
	if err := f.chain.fillTimes(ctx, r); err != nil {
		return source.Batch{}, err
	}
	return source.Batch{
		From:    r.from,
		Seal:    source.Seal{Height: r.to, Hash: r.headers[r.to].Hash.String()},
		Parent:  r.headers[r.from].Parent.String(),
		Records: r.records,
	}, nil
}

// readPrefix reads as much of a request as the node gives at once. A refusal leads straight to a smaller query.
func (f *feed) readPrefix(ctx context.Context, n *node, request source.Request, wanted emitters) (*reading, error) {
	blocks := f.blocks.cap(n.blocks.cap(request.To - request.From + 1))
	if !request.Final {
		blocks = min(blocks, maxUnfinalized)
	}
	for {
		r := newReading(n, request, blocks, wanted, f.topics)
		r.expected = int(f.lastCount.Load() * 9 / 8)
		filters := wanted.filters(n, f.topics)
		err := r.readLogs(ctx, filters)
		switch fault := diagnose(err); {
		case err == nil:
			f.blocks.passed(blocks)
			n.blocks.passed(blocks)
			n.addresses.passed(int64(len(wanted.listed)))
			return r, r.verify(ctx, filters)
		case ctx.Err() != nil, fault == throttled, fault == forbidden, r.headerFailed:
			return nil, err
		case fault == pruned:
			return nil, fmt.Errorf("block %d: %w", r.from, err)
		case fault == failed, fault == behind:
			f.blocks.failed(blocks, 1)
			return nil, err
		case fault == badAddresses && n.regroup(filters, wanted):
		case blocks > 1:
			blocks = f.shrink(n, err, r.from, blocks)
		default:
			r = newReading(n, request, 1, wanted, f.topics)
			if second := r.readReceipts(ctx); second != nil {
				if fault == tooManyLogs && isRefusal(second) && !r.headerFailed && n.regroup(filters, wanted) {
					continue
				}
				return nil, fmt.Errorf("block %d: %w; and then %w", r.from, err, second)
			}
			f.blocks.passed(1)
			return r, r.verify(ctx, nil)
		}
	}
}

// shrink returns fewer blocks than were refused. A limit on blocks is the node's; any other belongs to this stretch of this feed.
func (f *feed) shrink(n *node, refusal error, from, blocks int64) int64 {
	if limit := statedBlocks(refusal); diagnose(refusal) == tooManyBlocks && limit > 0 && limit < blocks {
		n.blocks.lower(limit, stated)
		return limit
	}
	limit := suggestedBlocks(refusal, from)
	if limit < 1 || limit >= blocks {
		limit = blocks / 2
	}
	f.blocks.lower(limit, guessed)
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
		n.addresses.lower(size/2, stated)
	}
	return size != 1
}
