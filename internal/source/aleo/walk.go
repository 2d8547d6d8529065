package aleo

import (
	"context"

	"github.com/indexerd/indexerd/internal/source"
)

// A walker is what both kinds of feed have in common: they go through the chain's blocks.
type walker struct {
	chain   *chain
	program string
}

// walk makes a batch of what pick finds in each block.
func (w walker) walk(ctx context.Context, request source.Request, pick func(*block) ([]source.Raw, error)) (source.Batch, error) {
	batch := source.Batch{From: request.From}
	var run []*block
	for height, size := request.From, 0; height <= request.To && size < source.MaxBatchBytes; height, run = height+1, run[1:] {
		var err error
		if len(run) == 0 {
			if run, err = w.chain.run(ctx, height, request.To); err != nil {
				return source.Batch{}, err
			}
		}
		records, err := pick(run[0])
		if err != nil {
			return source.Batch{}, err
		}
		switch {
		case height == request.From:
			batch.Parent = run[0].Parent
		case run[0].Parent != batch.Seal.Hash:
			return batch, nil // the pipeline looks into the broken join
		}
		batch.Seal, batch.Records = source.Seal{Height: height, Hash: run[0].Hash}, append(batch.Records, records...)
		for _, r := range records {
			size += len(r.Key) + len(r.Data)
		}
	}
	return batch, nil
}

// run returns the block at from, and those up to `to` as well if it had to ask the node.
// Blocks are cached one by one, so that streams share them however their ranges are cut.
func (c *chain) run(ctx context.Context, from, to int64) ([]*block, error) {
	var loaded []*block
	first, err := c.blocks.Get(ctx, from, func() (_ *block, _ int, err error) {
		if loaded, err = ask(ctx, c, func(n node) ([]*block, error) { return n.blocks(ctx, from, to) }); err != nil {
			return nil, 0, err
		}
		// The rest go in before those who wait for the first are woken. A failure here is another reader's.
		for _, b := range loaded[1:] {
			_, _ = c.blocks.Get(ctx, b.height(), func() (*block, int, error) { return b, b.bytes, nil })
		}
		return loaded[0], loaded[0].bytes, nil
	})
	if err != nil || loaded != nil {
		return loaded, err
	}
	return []*block{first}, nil
}

// Check finds a fork only when a development network has been reset.
func (w walker) Check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	verdict, err := ask(ctx, w.chain, func(n node) (source.Verdict, error) {
		if head, err := n.height(ctx); err != nil || head < seal.Height {
			return source.Unknown, err
		}
		blocks, err := n.blocks(ctx, seal.Height, seal.Height)
		switch {
		case err != nil:
			return source.Unknown, err
		case blocks[0].Hash != seal.Hash:
			return source.Forked, nil
		}
		return source.Stands, nil
	})
	if err == nil && verdict != source.Stands {
		w.chain.forget()
	}
	return verdict, err
}
