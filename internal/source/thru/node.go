package thru

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

// A node is an endpoint, and what it has shown that it can do.
type node struct {
	pb.QueryServiceClient
	pb.StreamingServiceClient
	endpoint *source.Endpoint
	margin   int64
	// batches says that it reads many accounts in one call.
	batches bool
	// durable says that it reveals the last slot that it has stored.
	durable bool
	// retained is the lowest slot that had not expired when the node was last asked.
	retained atomic.Int64
	// shown is the cursor that the node gave last.
	shown atomic.Pointer[shownCursor]
	polls atomic.Int64
	// probes lets the listings that begin together share one reading of the cursor.
	probes source.Flights[struct{}, cursor]
}

// try is Transport.Try for a node.
func (c *chain) try(ctx context.Context, attempt func(*node) error) error {
	return c.transport.Try(ctx, func(e *source.Endpoint) error {
		n, _ := c.nodes.Load(e)
		return attempt(n.(*node))
	})
}

// admit tells the API generations apart by what they do, since no version number is known to.
func (c *chain) admit(ctx context.Context, e *source.Endpoint) error {
	n := &node{QueryServiceClient: pb.NewQueryServiceClient(e), StreamingServiceClient: pb.NewStreamingServiceClient(e), endpoint: e, margin: c.margin}
	n.retained.Store(math.MaxInt64)
	n.shown.Store(&shownCursor{cursor: cursor{-1, -1}})
	_, err := n.BatchGetRawAccounts(ctx, batchRequest([]string{string(make([]byte, abi.AddressSize))}, fullView))
	n.batches = err == nil
	if n.batches {
		// Release 0.3.7 has this call too, but answers from slots that it has not stored.
		_, err = n.GetActiveStateHashes(ctx, &pb.GetActiveStateHashesRequest{EndSlot: new(uint64(1 << 53))})
		n.durable = status.Code(err) == codes.FailedPrecondition
	}
	switch status.Code(err) {
	case codes.OK, codes.Unimplemented, codes.FailedPrecondition, codes.InvalidArgument, codes.NotFound, codes.OutOfRange:
		c.nodes.Store(e, n)
		return nil
	}
	return err
}

// A cursor is how far a node's lists reach. They trail its height, and beyond them answer
// with nothing rather than with an error. A slot is -1 while there is none.
type cursor struct {
	// stored is the newest slot of which something is stored.
	stored int64
	// complete is the newest slot through which everything is.
	complete int64
}

type shownCursor struct {
	cursor
	at time.Time
}

func (n *node) cursor(ctx context.Context) (cursor, error) {
	at, err := n.readCursor(ctx)
	if err == nil {
		n.shown.Store(&shownCursor{at, time.Now()})
	}
	return at, err
}

// lastCursor returns what the node has shown before, at no cost.
func (n *node) lastCursor() cursor { return n.shown.Load().cursor }

// recentCursor asks the node only if no poll has done so within maxAge. Callers that ask together share the answer.
func (n *node) recentCursor(ctx context.Context, maxAge time.Duration) (cursor, error) {
	shown := n.shown.Load()
	if time.Since(shown.at) < maxAge {
		return shown.cursor, nil
	}
	return n.probes.Do(ctx, struct{}{}, func() (cursor, error) { return n.cursor(ctx) })
}

// hasShown is hasStored, but content with what the node has shown before.
func (n *node) hasShown(ctx context.Context, slot int64) error {
	if n.lastCursor().stored >= slot {
		return nil
	}
	return n.hasStored(ctx, slot)
}

func (n *node) readCursor(ctx context.Context) (cursor, error) {
	if !n.durable {
		newest, err := n.newestBlock(ctx, math.MaxInt64)
		return cursor{newest.slot, max(newest.slot-n.margin, -1)}, err
	}
	hashes, err := n.GetActiveStateHashes(ctx, &pb.GetActiveStateHashesRequest{})
	slot := int64(-1)
	for _, entry := range hashes.GetActiveStateHashes() {
		slot = max(slot, signed(entry.GetSlot()))
	}
	return cursor{slot, slot}, err
}

// hasStored fails unless the node has reached a slot.
func (n *node) hasStored(ctx context.Context, slot int64) error {
	at, err := n.cursor(ctx)
	if err == nil && at.stored < slot {
		return lagging(at.stored, slot)
	}
	return err
}

func lagging(has, needed int64) error {
	return fmt.Errorf("the node lags: its lists reach slot %d, and slot %d is needed", has, needed)
}

// retains fails unless the node shows that it still has a slot, since a list over expired slots may come back empty.
func (n *node) retains(ctx context.Context, slot int64) error {
	_, err := n.GetBlock(ctx, &pb.GetBlockRequest{Slot: new(uint64(slot)), View: pb.BlockView_BLOCK_VIEW_HEADER_ONLY})
	code := status.Code(err)
	switch {
	case notRetained(err):
		return errExpired(slot)
	case code == codes.NotFound || code == codes.Unimplemented:
		// The slot may have had no block. Slots expire oldest first, so any earlier block shows that.
		first, err := n.firstSlot(ctx)
		if err != nil {
			return err
		}
		if first > slot {
			return fmt.Errorf("%w; its first block is in slot %d", errExpired(slot), first)
		}
	case err != nil:
		return err
	}
	n.retained.Store(slot)
	return nil
}

// firstSlot returns where the node's history begins. A chain may have no block in slot 0.
func (n *node) firstSlot(ctx context.Context) (int64, error) {
	first, err := n.listBlock(ctx, "block.header.slot >= uint(0)", new("slot asc"))
	switch {
	case err == nil && first == noBlock:
		return 0, errors.New("the node lists no block")
	case first.slot <= 1:
		return 0, err
	}
	return first.slot, err
}

func errExpired(slot int64) error {
	return source.Permanent(fmt.Errorf("the node no longer has slot %d: use a node with more history, or a later start", slot))
}

func notRetained(err error) bool { return errorType(err) == pb.ErrorType_ERROR_TYPE_NOT_RETAINED }

func errorType(err error) pb.ErrorType {
	s, _ := status.FromError(err)
	for _, detail := range s.Proto().GetDetails() {
		var d pb.ErrorDetail
		if strings.HasSuffix(detail.GetTypeUrl(), ".ErrorDetail") && proto.Unmarshal(detail.GetValue(), &d) == nil {
			return d.GetErrorType()
		}
	}
	return pb.ErrorType_ERROR_TYPE_UNSPECIFIED
}

// tooLarge reports whether an answer was refused for its size. The same code also stands for the rate limit, which says nothing of size.
func tooLarge(err error) bool {
	return status.Code(err) == codes.ResourceExhausted && source.Classify(err).Wait == 0
}

var errSameToken = errors.New("the node gave the same page token twice")

// eachPage calls list with the same request and each token, until the listing ends or list has had enough.
// A short or empty page is not the end.
func eachPage(page *pb.PageRequest, list func() (next *pb.PageResponse, enough bool, err error)) error {
	for page.PageToken = nil; ; {
		next, enough, err := list()
		token := next.GetNextPageToken()
		switch {
		case err != nil || enough || token == "":
			return err
		case token == page.GetPageToken():
			return errSameToken
		}
		page.PageToken = &token
	}
}

func filter(expression string, params map[string][]byte) *pb.Filter {
	f := &pb.Filter{Expression: expression, Params: map[string]*pb.FilterParamValue{}}
	for name, b := range params {
		f.Params[name] = &pb.FilterParamValue{Kind: &pb.FilterParamValue_BytesValue{BytesValue: b}}
	}
	return f
}

// signed turns a slot or a sequence number into a part of a position.
func signed(n uint64) int64 { return int64(min(n, math.MaxInt64)) }
