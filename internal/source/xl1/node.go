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

// readBlocks returns verified blocks that link to each other.
func readBlocks(ctx context.Context, node *source.Endpoint, from, to int64) (blocks []block, size int, err error) {
	answer, err := askByNumber(ctx, node, from, to)
	if err != nil {
		return nil, 0, err
	}
	blocks = make([]block, len(answer))
	for i, wire := range answer {
		height := from + int64(i)
		blocks[i], err = wire.verify(height)
		if err != nil {
			return nil, 0, fmt.Errorf("block %d: %w", height, err)
		}
		if i > 0 && blocks[i].parent != blocks[i-1].hash {
			return nil, 0, fmt.Errorf("block %d does not link to the block before it", height)
		}
		size += blocks[i].size
	}
	return blocks, size, nil
}

// askByNumber returns as many blocks as were asked for, oldest first.
func askByNumber(ctx context.Context, node *source.Endpoint, from, to int64) ([]wireBlock, error) {
	var answer []wireBlock
	count := to - from + 1
	if err := jsonrpc.Do(ctx, node, "blockViewer_blocksByNumber", &answer, to, count); err != nil {
		return nil, err
	}
	if int64(len(answer)) != count {
		return nil, fmt.Errorf("the node gave %d of the %d blocks from %d on", len(answer), count, from)
	}
	slices.Reverse(answer)
	return answer, nil
}

func headerAt(ctx context.Context, node *source.Endpoint, height int64) (header, error) {
	answer, err := askByNumber(ctx, node, height, height)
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
	// A check may follow a broken link, and the blocks that broke it must not be served again.
	c.pages.Clear()
	verdict := source.Unknown
	err := c.transport.Try(ctx, func(node *source.Endpoint) error {
		h, err := headerAt(ctx, node, seal.Height)
		switch {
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
		}
		if err != nil {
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
