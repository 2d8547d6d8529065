package thru

import (
	"context"
	"sort"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
)

// stored is the last slot that lists and reads see. The caller holds the chain's lock.
func (c *Chain) stored(s Switches) int64 { return int64(c.slots) - 1 - s.Lag }

// GetChainInfo implements the node's API.
func (n *Node) GetChainInfo(context.Context, *pb.GetChainInfoRequest) (*pb.GetChainInfoResponse, error) {
	return &pb.GetChainInfoResponse{ChainId: 1}, nil
}

// GetHeight implements the node's API.
func (n *Node) GetHeight(context.Context, *pb.GetHeightRequest) (*pb.GetHeightResponse, error) {
	head := uint64(max(n.chain.Head(), 0))
	return &pb.GetHeightResponse{Finalized: head, LocallyExecuted: head, ClusterExecuted: head * flag(n.now().Legacy)}, nil
}

// GetActiveStateHashes implements the node's API.
func (n *Node) GetActiveStateHashes(_ context.Context, request *pb.GetActiveStateHashesRequest) (*pb.GetActiveStateHashesResponse, error) {
	end := n.chain.Head()
	if s := n.now(); !s.Legacy {
		if end -= s.Lag; end < 0 {
			return nil, status.Error(codes.Unavailable, "no slot is durable yet")
		} else if request.GetEndSlot() > uint64(end) {
			return nil, status.Error(codes.FailedPrecondition, "end_slot is above the durable cursor")
		}
	}
	if request.EndSlot != nil && request.GetEndSlot() < uint64(end) {
		end = int64(request.GetEndSlot())
	}
	response := &pb.GetActiveStateHashesResponse{}
	for slot := max(end-127, 0); slot <= end; slot++ {
		response.ActiveStateHashes = append(response.ActiveStateHashes, &pb.ActiveStateHashEntry{Slot: uint64(slot)})
	}
	return response, nil
}

// between returns the items of the slots from first to last.
func between[T any](items []T, slot func(T) uint64, first, last int64) (lo, hi int) {
	lo = sort.Search(len(items), func(i int) bool { return int64(slot(items[i])) >= first })
	return lo, max(lo, sort.Search(len(items), func(i int) bool { return int64(slot(items[i])) > last }))
}

func blockSlot(b *pb.Block) uint64 { return b.Header.Slot }

func notRetained(what string) error {
	detail, _ := proto.Marshal(&pb.ErrorDetail{ErrorType: pb.ErrorType_ERROR_TYPE_NOT_RETAINED}) // cannot fail
	refusal := status.New(codes.NotFound, "the "+what+" is not retained").Proto()
	refusal.Details = []*anypb.Any{{TypeUrl: "type.googleapis.com/thru.common.v1.ErrorDetail", Value: detail}}
	return status.ErrorProto(refusal)
}

// GetBlock implements the node's API.
func (n *Node) GetBlock(_ context.Context, request *pb.GetBlockRequest) (*pb.Block, error) {
	s, c, slot := n.now(), n.chain, int64(request.GetSlot())
	if slot < s.Expired && !s.SilentExpiry {
		return nil, notRetained("block")
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if lo, hi := between(c.blocks, blockSlot, max(slot, s.Expired), min(slot, c.stored(s)+s.BlockLead)); lo < hi {
		return c.blocks[lo], nil
	}
	return nil, status.Error(codes.NotFound, "no such block")
}

var blockFilters = dialect[*pb.Block]{
	numbers:  map[string]func(*pb.Block) uint64{"block.header.slot": blockSlot},
	params:   []string{"slot", "u64", "producer"},
	sortedBy: "block.header.slot",
}

// ListBlocks implements the node's API.
func (n *Node) ListBlocks(_ context.Context, request *pb.ListBlocksRequest) (*pb.ListBlocksResponse, error) {
	s, c := n.now(), n.chain
	c.mu.RLock()
	defer c.mu.RUnlock()
	l := listing[*pb.Block]{dialect: blockFilters, item: func(i int) *pb.Block { return c.blocks[i] }, key: position, descends: true}
	l.lo, l.hi = between(c.blocks, blockSlot, s.Expired, c.stored(s)+s.BlockLead)
	blocks, page, err := l.page(request.GetFilter(), request.GetPage(), s)
	return &pb.ListBlocksResponse{Blocks: blocks, Page: page}, err
}

// eventFilters returns the fields of listed or of streamed events, which name the signature differently.
func eventFilters(signature string) dialect[*pb.Event] {
	return dialect[*pb.Event]{
		numbers: map[string]func(*pb.Event) uint64{
			"event.slot":         (*pb.Event).GetSlot,
			"event.call_idx":     func(e *pb.Event) uint64 { return uint64(e.CallIdx) },
			"event.block_offset": func(e *pb.Event) uint64 { return uint64(e.BlockOffset) },
		},
		bytes: map[string]func(*pb.Event) []byte{
			"event.payload":         (*pb.Event).GetPayload,
			"event.program.value":   func(e *pb.Event) []byte { return e.Program.Value },
			"event.fee_payer.value": func(e *pb.Event) []byte { return e.FeePayer.Value },
			signature:               func(e *pb.Event) []byte { return e.TransactionSignature.Value },
		},
		params:   []string{"slot", "u64", "address", "signature", "prefix", "timestamp"},
		sortedBy: "event.slot",
	}
}

// ListEvents implements the node's API.
func (n *Node) ListEvents(_ context.Context, request *pb.ListEventsRequest) (*pb.ListEventsResponse, error) {
	s, c := n.now(), n.chain
	c.mu.RLock()
	defer c.mu.RUnlock()
	l := listing[*pb.Event]{dialect: eventFilters("event.transaction_signature.value"), item: func(i int) *pb.Event { return c.events[i] }, key: position, descends: true}
	l.numbers["event.payload_size"] = func(e *pb.Event) uint64 { return uint64(len(e.Payload)) }
	l.lo, l.hi = between(c.events, (*pb.Event).GetSlot, s.Expired, c.stored(s))
	events, page, err := l.page(request.GetFilter(), request.GetPage(), s)
	for i := 0; s.OddIDs && i < len(events); i++ {
		events[i] = proto.CloneOf(events[i])
		events[i].EventId = s.id(events[i])
	}
	return &pb.ListEventsResponse{Events: events, Page: page}, err
}

func (s Switches) id(e *pb.Event) string {
	if s.OddIDs {
		return e.EventId[:strings.LastIndexByte(e.EventId, ':')]
	}
	return e.EventId
}
