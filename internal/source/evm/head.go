package evm

import (
	"context"
	"errors"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

func (c *chain) Head(ctx context.Context) (head source.Head, err error) {
	err = c.try(ctx, func(n *node) error {
		head, err = c.head(ctx, n)
		return err
	})
	return head, err
}

func (c *chain) head(ctx context.Context, n *node) (source.Head, error) {
	var latest, finalized *header
	calls, depth := []*jsonrpc.Call{headerCall("latest", &latest)}, int64(fallbackDepth)
	if c.FinalityDepth != nil {
		depth = *c.FinalityDepth
	} else {
		calls = append(calls, headerCall("finalized", &finalized))
	}
	err := n.send(ctx, calls...)
	if err != nil && latest == nil && len(calls) > 1 && isRefusal(err) {
		// A gateway may refuse a whole batch for one call in it.
		if err = n.send(ctx, calls[0]); err == nil {
			err = n.send(ctx, calls[1])
		}
	}
	// A refusal that leaves the latest block answered is of the tag.
	if err != nil && (latest == nil || !isRefusal(err) || n.hasFinalized.Load()) {
		return source.Head{}, err
	}
	if latest == nil {
		return source.Head{}, errNoLatest
	}
	c.latest.Store(latest.height())
	head := source.Head{Latest: latest.height(), Hash: latest.Hash.String()}
	switch {
	case finalized != nil:
		n.hasFinalized.Store(true)
		head.Final = min(finalized.height(), head.Latest)
	case n.hasFinalized.Load():
		return source.Head{}, errors.New("the node no longer names its finalized block; if that lasts, set finality_depth")
	case c.FinalityDepth == nil && !n.lacksFinalized.Swap(true):
		return source.Head{}, errors.New("the node names no finalized block") // believed when it repeats
	default:
		head.Final = max(head.Latest-depth, -1)
	}
	return head, nil
}

// Check compares a seal with the block at its height. A fetch by hash would prove nothing, as nodes serve orphans.
func (f *feed) Check(ctx context.Context, seal source.Seal) (verdict source.Verdict, err error) {
	err = f.chain.try(ctx, func(n *node) error {
		switch headers, err := n.headers(ctx, seal.Height); {
		case diagnose(err) == behind, diagnose(err) == pruned:
			verdict = source.Unknown
		case err != nil:
			return err
		case headers[0].Hash.String() == seal.Hash:
			verdict = source.Stands
		default:
			verdict = source.Forked
		}
		return nil
	})
	return verdict, err
}
