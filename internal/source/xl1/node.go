package xl1

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// errAboveHead stands for a question that was not asked, since the node does not have the block yet.
var errAboveHead = errors.New("the block is above the node's head")

// heads holds the height that each node last gave as its head.
type heads struct {
	mu sync.Mutex
	of map[*source.Endpoint]int64
}

func (h *heads) get(node *source.Endpoint) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.of[node]
}

func (h *heads) set(node *source.Endpoint, height int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.of[node] = height
}

// readBlocks returns verified blocks that link to each other.
func (c *chain) readBlocks(ctx context.Context, node *source.Endpoint, from, to int64) (blocks []block, size int, err error) {
	answer, err := c.askByNumber(ctx, node, from, to)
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
//
// A node that is asked for a number above its head refuses that number from then on, even to its own validation of transactions.
// So no such number is asked for, and one that is refused all the same is reached by hashes from a later block.
func (c *chain) askByNumber(ctx context.Context, node *source.Endpoint, from, to int64) ([]wireBlock, error) {
	if to > c.heads.get(node) {
		if _, err := c.headFrom(ctx, node, to); err != nil {
			return nil, err
		}
	}
	blocks, err := ask(ctx, node, "blockViewer_blocksByNumber", to, from, to)
	if !refusedWith(err, "greater than head") {
		return blocks, err
	}
	later, err := c.headFrom(ctx, node, to)
	if err == nil && later.Number > to+maxPage {
		later, err = c.headerAt(ctx, node, to+maxPage)
	}
	if err != nil {
		return nil, err
	}
	blocks, err = askBackFrom(ctx, node, later, from)
	if err != nil {
		return nil, err
	}
	return blocks[:to-from+1], nil
}

// askBackFrom returns the blocks from a height through a known one, oldest first.
func askBackFrom(ctx context.Context, node *source.Endpoint, newest header, from int64) (blocks []wireBlock, err error) {
	hash := newest.Hash
	for to := newest.Number; to >= from; to -= maxPage {
		first := max(from, to-maxPage+1)
		page, err := ask(ctx, node, "blockViewer_blocksByHash", hash, first, to)
		if err != nil {
			return nil, err
		}
		oldest, err := page[0].headerAt(first)
		if err != nil {
			return nil, err
		}
		hash = oldest.Previous
		blocks = append(page, blocks...)
	}
	return blocks, nil
}

// ask returns the blocks of some heights, oldest first. The method names the last of them by its number or its hash.
func ask[Name int64 | string](ctx context.Context, node *source.Endpoint, method string, last Name, from, to int64) ([]wireBlock, error) {
	var answer []wireBlock
	count := to - from + 1
	if err := jsonrpc.Do(ctx, node, method, &answer, last, count); err != nil {
		return nil, err
	}
	if int64(len(answer)) != count {
		return nil, fmt.Errorf("the node gave %d of the %d blocks from %d on", len(answer), count, from)
	}
	slices.Reverse(answer)
	return answer, nil
}

func (c *chain) headerAt(ctx context.Context, node *source.Endpoint, height int64) (header, error) {
	answer, err := c.askByNumber(ctx, node, height, height)
	if err != nil {
		return header{}, err
	}
	return answer[0].headerAt(height)
}

func (c *chain) finalHeader(ctx context.Context, node *source.Endpoint) (header, error) {
	var head wireBlock
	if err := jsonrpc.Do(ctx, node, "finalizationViewer_head", &head); err != nil {
		return header{}, err
	}
	h, err := head.header()
	if err == nil {
		c.heads.set(node, h.Number)
	}
	return h, err
}

// headFrom returns the node's head, and fails with errAboveHead if that is below a height.
func (c *chain) headFrom(ctx context.Context, node *source.Endpoint, height int64) (header, error) {
	head, err := c.finalHeader(ctx, node)
	if err == nil && head.Number < height {
		return head, fmt.Errorf("block %d: %w, which is %d", height, errAboveHead, head.Number)
	}
	return head, err
}

func (c *chain) check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	// A check may follow a broken link, and the blocks that broke it must not be served again.
	c.pages.Clear()
	verdict := source.Unknown
	err := c.transport.Try(ctx, func(node *source.Endpoint) error {
		h, err := c.headerAt(ctx, node, seal.Height)
		switch {
		case errors.Is(err, errAboveHead):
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
		final, err := c.headerAt(ctx, node, found.Number)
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
