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
	blocks, err := w.chain.pages.Get(ctx, request)
	if err != nil {
		return source.Batch{}, err
	}
	batch, size := source.Batch{From: request.From, Parent: blocks[0].Parent}, 0
	for _, b := range blocks {
		records, err := pick(b)
		if err != nil {
			return source.Batch{}, err
		}
		batch.Seal, batch.Records = source.Seal{Height: b.height(), Hash: b.Hash}, append(batch.Records, records...)
		for _, r := range records {
			size += len(r.Key) + len(r.Data)
		}
		if size >= source.MaxBatchBytes {
			break
		}
	}
	return batch, nil
}

func readPage(ctx context.Context, e *source.Endpoint, from, to int64) (blocks []*block, bytes int, err error) {
	blocks, err = node{e}.blocks(ctx, from, to)
	for _, b := range blocks {
		bytes += b.bytes
	}
	return blocks, bytes, err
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
