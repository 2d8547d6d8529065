package thru

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
)

// namedSlots is how many slots one filter can name, within the length that a node takes.
const namedSlots = 80

// blockTimes reads the times of the blocks in some ascending slots. Each call lists
// a page's worth of consecutive slots, or names single slots if that covers more of them.
func (n *node) blockTimes(ctx context.Context, slots []int64) (map[int64]time.Time, error) {
	times := make(map[int64]time.Time, len(slots))
	for len(slots) > 0 {
		inPage, _ := slices.BinarySearch(slots, slots[0]+maxPageSize)
		asked := slots[:max(inPage, min(namedSlots, len(slots)))]
		slots = slots[len(asked):]
		request := &pb.ListBlocksRequest{
			Filter: filter(slotCondition(asked), nil),
			Page:   &pb.PageRequest{PageSize: new(uint32(maxPageSize))},
			View:   pb.BlockView_BLOCK_VIEW_HEADER_ONLY,
		}
		err := eachPage(request.Page, func() (*pb.PageResponse, bool, error) {
			page, err := n.ListBlocks(ctx, request)
			for _, b := range page.GetBlocks() {
				times[signed(b.GetHeader().GetSlot())] = blockTime(b.GetHeader().GetBlockTime())
			}
			return page.GetPage(), false, err
		})
		if err != nil {
			return nil, err
		}
		for _, slot := range asked {
			_, listed := times[slot]
			if !listed {
				return nil, fmt.Errorf("the node lists a transaction in slot %d, but no block", slot)
			}
		}
	}
	return times, nil
}

func slotCondition(slots []int64) string {
	condition := fmt.Sprintf("block.header.slot >= uint(%d) && block.header.slot <= uint(%d)", slots[0], slots[len(slots)-1])
	if len(slots) > namedSlots {
		return condition
	}
	names := make([]string, len(slots))
	for i, slot := range slots {
		names[i] = fmt.Sprintf("block.header.slot == uint(%d)", slot)
	}
	return condition + " && (" + strings.Join(names, " || ") + ")"
}
