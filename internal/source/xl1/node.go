package xl1

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A span is an inclusive range of heights.
type span struct{ from, to int64 }

// blocks returns the verified, linked blocks of a span within one page.
func (c *chain) blocks(ctx context.Context, s span) ([]block, error) {
	return c.pages.Get(ctx, s, func() (blocks []block, size int, err error) {
		err = c.transport.Try(ctx, func(node *source.Endpoint) error {
			blocks, err = readBlocks(ctx, node, s)
			if s.to > s.from && errors.Is(err, source.ErrTimeout) {
				return source.Refused(err) // fewer blocks may come in time
			}
			return err
		})
		for _, b := range blocks {
			size += b.size
		}
		return blocks, size, err
	})
}

func readBlocks(ctx context.Context, node *source.Endpoint, s span) ([]block, error) {
	answer, err := askByNumber(ctx, node, s)
	if err != nil {
		return nil, err
	}
	blocks := make([]block, len(answer))
	for i, wire := range answer {
		height := s.from + int64(i)
		if blocks[i], err = wire.verify(height); err != nil {
			return nil, fmt.Errorf("block %d: %w", height, err)
		}
		if i > 0 && blocks[i].parent != blocks[i-1].hash {
			return nil, fmt.Errorf("block %d does not link to the block before it", height)
		}
	}
	return blocks, nil
}

// askByNumber returns as many blocks as the span has, oldest first.
func askByNumber(ctx context.Context, node *source.Endpoint, s span) ([]wireBlock, error) {
	var answer []wireBlock
	count := s.to - s.from + 1
	if err := jsonrpc.Do(ctx, node, "blockViewer_blocksByNumber", &answer, s.to, count); err != nil {
		return nil, err
	}
	if int64(len(answer)) != count {
		return nil, fmt.Errorf("the node gave %d of the %d blocks from %d on", len(answer), count, s.from)
	}
	slices.Reverse(answer)
	return answer, nil
}

func headerAt(ctx context.Context, node *source.Endpoint, height int64) (header, error) {
	answer, err := askByNumber(ctx, node, span{height, height})
	if err != nil {
		return header{}, err
	}
	return answer[0].headerAt(height)
}

func finalHeader(ctx context.Context, node *source.Endpoint) (header, error) {
	var head wireBlock
	if err := jsonrpc.Do(ctx, node, "finalizationViewer_head", &head); err != nil {
		return header{}, err
	}
	return head.header()
}

func (c *chain) check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	// A check follows a broken link, and the blocks that broke it must not be served again.
	c.pages.Clear()
	verdict := source.Unknown
	err := c.transport.Try(ctx, func(node *source.Endpoint) error {
		switch h, err := headerAt(ctx, node, seal.Height); {
		case refusedWith(err, "greater than head"):
		case err != nil:
			return err
		case h.Hash == seal.Hash:
			verdict = source.Stands
		default:
			verdict = source.Forked
		}
		return nil
	})
	return verdict, err
}

// heightOf finds the block that has a hash.
func (c *chain) heightOf(ctx context.Context, hash string) (height int64, err error) {
	unknown := source.Permanent(fmt.Errorf("the chain has no block with the hash %s; correct the stream's start", hash))
	err = c.transport.Try(ctx, func(node *source.Endpoint) error {
		var answer [1]wireBlock
		err := jsonrpc.Do(ctx, node, "blockViewer_blocksByHash", &answer, hash, 1)
		if refusedWith(err, "not found") || refusedWith(err, "is not a BlockBoundWitness") {
			return unknown
		} else if err != nil {
			return err
		}
		found, err := answer[0].header()
		if err != nil {
			return err
		}
		// A node may also know blocks that were never finalized.
		final, err := headerAt(ctx, node, found.Number)
		if err == nil && final.Hash != hash {
			return unknown
		}
		height = final.Number
		return err
	})
	return height, err
}

// refusedWith goes by the message, since the node has one code for all errors.
func refusedWith(err error, words string) bool {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && strings.Contains(refusal.Message, words)
}
