package thru

import (
	"context"
	"encoding/hex"
	"fmt"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
)

// A block is evidence of a chain. Blocks name no parent, and a slot may have none,
// so a seal holds the newest stored block at or below its height.
type block struct {
	slot int64 // -1 for no block
	time int64 // in Unix nanoseconds; 0 when unknown
	hash string
}

var noBlock = block{slot: -1}

const sealLayout = "%d:%d:%s"

func (b block) seal(height int64) source.Seal {
	if b.hash == "" {
		return source.Seal{Height: height}
	}
	return source.Seal{Height: height, Hash: fmt.Sprintf(sealLayout, b.slot, b.time, b.hash)}
}

// newestBlock returns the last stored block at or below a slot.
func (n *node) newestBlock(ctx context.Context, slot int64) (block, error) {
	newest, err := n.listBlock(ctx, fmt.Sprintf("block.header.slot <= uint(%d)", slot), nil)
	if newest.slot > slot {
		return noBlock, fmt.Errorf("the node listed block %d among those through slot %d", newest.slot, slot)
	}
	return newest, err
}

// listBlock returns the first block of a listing, which descends unless an order is given.
func (n *node) listBlock(ctx context.Context, condition string, order *string) (block, error) {
	request := &pb.ListBlocksRequest{
		Filter: filter(condition, nil),
		Page:   &pb.PageRequest{PageSize: new(uint32(1)), OrderBy: order},
		View:   pb.BlockView_BLOCK_VIEW_HEADER_ONLY,
	}
	first := noBlock
	err := eachPage(request.Page, func() (*pb.PageResponse, bool, error) {
		page, err := n.ListBlocks(ctx, request)
		if len(page.GetBlocks()) == 0 {
			return page.GetPage(), false, err
		}
		header := page.Blocks[0].GetHeader()
		first = block{signed(header.GetSlot()), header.GetBlockTime().AsTime().UnixNano(), hex.EncodeToString(header.GetBlockHash().GetValue())}
		return nil, true, nil
	})
	return first, err
}

// Check finds a network that was reset, which keeps its chain id.
func (c *chain) Check(ctx context.Context, seal source.Seal) (verdict source.Verdict, err error) {
	var sealed block
	_, err = fmt.Sscanf(seal.Hash, sealLayout, &sealed.slot, &sealed.time, &sealed.hash)
	if err != nil || sealed.slot < 0 {
		return source.Unknown, source.Permanent(fmt.Errorf("the checkpoint's hash %q is not one of a Thru source", seal.Hash))
	}
	err = c.try(ctx, func(n *node) error {
		verdict, err = n.check(ctx, sealed)
		return err
	})
	return verdict, err
}

func (n *node) check(ctx context.Context, sealed block) (source.Verdict, error) {
	found, err := n.newestBlock(ctx, sealed.slot)
	switch {
	case err != nil || found == noBlock:
		return source.Unknown, err
	case found.slot == sealed.slot && found.hash == sealed.hash:
		return source.Stands, nil
	case found.slot == sealed.slot:
		return source.Forked, nil
	case sealed.time != 0 && found.time > sealed.time:
		// A lagging node's blocks are older. This chain began again, and is still short.
		return source.Forked, nil
	}
	// The block is missing. That proves something only if the node had passed its slot before it was asked.
	at, err := n.cursor(ctx)
	if err != nil || at.complete < sealed.slot {
		return source.Unknown, err
	}
	found, err = n.newestBlock(ctx, sealed.slot)
	if err != nil || found.slot == sealed.slot && found.hash == sealed.hash {
		return source.Unknown, err
	}
	return source.Forked, nil
}
