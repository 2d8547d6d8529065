package thru

import (
	"bytes"
	"cmp"
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
)

// A Cut is a way for a stream to end.
type Cut int

// A stream that is cut by silence stays open, and sends nothing more.
const (
	ByError Cut = iota
	ByCleanEnd
	BySilence
)

var errCut = status.Error(codes.Unavailable, "the stream was reset")

// Cut ends the subscriptions that are in effect. No later slot reaches them.
func (n *Node) Cut(how Cut) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for cut := range n.subscriptions {
		cut <- how
	}
	clear(n.subscriptions)
}

// Subscriptions returns how many are in effect.
func (n *Node) Subscriptions() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.subscriptions)
}

// subscribe calls begin once the subscription is in effect, and then publish for each slot.
func (n *Node) subscribe(ctx context.Context, method string, begin func() error, publish func(*executed) error) error {
	if err := n.admit(ctx, method); err != nil {
		return err
	}
	if err := source.Sleep(ctx, n.now().SubscribeDelay); err != nil {
		return err
	}
	slots, stop := n.chain.watch()
	defer stop()
	cut := make(chan Cut, 1)
	n.mu.Lock()
	n.subscriptions[cut] = true
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.subscriptions, cut)
	}()
	err := begin()
	for err == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case how := <-cut:
			return how.end(ctx)
		case x, open := <-slots:
			if !open {
				return status.Error(codes.ResourceExhausted, "the subscriber was dropped")
			} else if len(cut) == 0 {
				err = publish(x)
			}
		}
	}
	return err
}

func (how Cut) end(ctx context.Context) error {
	switch how {
	case ByCleanEnd:
		return nil
	case BySilence:
		<-ctx.Done()
	}
	return errCut
}

func send[M any](n *Node, stream grpc.ServerStreamingServer[M], message *M) error {
	if n.chance(n.now().CutRate) {
		return errCut
	}
	return stream.Send(message)
}

// StreamEvents implements the node's API.
func (n *Node) StreamEvents(request *pb.StreamEventsRequest, stream grpc.ServerStreamingServer[pb.StreamEventsResponse]) error {
	condition, err := eventFilters("event.signature.value").compile(request.GetFilter())
	if err != nil {
		return err
	}
	return n.subscribe(stream.Context(), "StreamEvents", func() error { return nil }, func(x *executed) error {
		for _, e := range x.events {
			if !condition.holds(e) {
				continue
			}
			if err := send(n, stream, n.now().streamed(e)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s Switches) streamed(e *pb.Event) *pb.StreamEventsResponse {
	m := &pb.StreamEventsResponse{
		EventId: s.id(e), Payload: e.Payload, Timestamp: timestamppb.Now(), Program: e.Program, CallIdx: e.CallIdx, Signature: e.TransactionSignature, Slot: e.Slot,
	}
	if !s.Legacy {
		m.BlockOffset = e.BlockOffset
	}
	if !s.Legacy && !s.BareEvents {
		m.FeePayer, m.BlockTimestamp = e.FeePayer, e.Timestamp
	}
	return m
}

type accountMessage = *pb.StreamAccountUpdatesResponse

var updateFilters = dialect[accountMessage]{
	numbers: map[string]func(accountMessage) uint64{
		"account_update.slot":           func(m accountMessage) uint64 { return m.GetUpdate().GetSlot() },
		"account_update.delete":         func(m accountMessage) uint64 { return flag(m.GetUpdate().GetDelete()) },
		"account_update.meta.data_size": func(m accountMessage) uint64 { return uint64(m.GetUpdate().GetMeta().GetDataSize()) },
		"snapshot.meta.data_size":       func(m accountMessage) uint64 { return uint64(m.GetSnapshot().GetMeta().GetDataSize()) },
	},
	bytes: map[string]func(accountMessage) []byte{
		"account_address.value": func(m accountMessage) []byte {
			return cmp.Or(m.GetUpdate().GetAddress(), m.GetSnapshot().GetAddress()).GetValue()
		},
		"account_update.meta.owner.value": func(m accountMessage) []byte { return m.GetUpdate().GetMeta().GetOwner().GetValue() },
		"snapshot.meta.owner.value":       func(m accountMessage) []byte { return m.GetSnapshot().GetMeta().GetOwner().GetValue() },
	},
	present: map[string]func(accountMessage) bool{
		"account_update.slot":       func(m accountMessage) bool { return m.GetUpdate() != nil },
		"account_update.meta.owner": func(m accountMessage) bool { return m.GetUpdate().GetMeta() != nil },
		"snapshot.address":          func(m accountMessage) bool { return m.GetSnapshot() != nil },
		"snapshot.meta.owner":       func(m accountMessage) bool { return m.GetSnapshot() != nil },
	},
	params: []string{"owner", "address", "addresses", "min_slot", "min_balance", "min_nonce", "min_seq", "min_data_size"},
}

// StreamAccountUpdates implements the node's API.
func (n *Node) StreamAccountUpdates(request *pb.StreamAccountUpdatesRequest, stream grpc.ServerStreamingServer[pb.StreamAccountUpdatesResponse]) error {
	condition, err := updateFilters.compile(request.GetFilter())
	if err != nil {
		return err
	}
	sendAll := func(messages []accountMessage) error {
		for _, m := range messages {
			if m.GetFinished() == nil && !condition.holds(m) {
				continue
			}
			if err := send(n, stream, m); err != nil {
				return err
			}
		}
		return nil
	}
	return n.subscribe(stream.Context(), "StreamAccountUpdates",
		func() error { return sendAll(n.greeting()) },
		func(x *executed) error { return sendAll(n.now().updates(x)) })
}

func (n *Node) greeting() (messages []accountMessage) {
	s := n.now()
	if s.StartMarker {
		// It names a slot that is long over.
		messages = append(messages, finished(uint64(max(n.chain.Head()-s.Lag, 0)), 0))
	}
	if s.Snapshots {
		for _, a := range n.chain.Accounts() {
			snapshot := &pb.StreamAccountUpdatesResponse_Snapshot{Snapshot: a.message(pb.AccountView_ACCOUNT_VIEW_FULL)}
			messages = append(messages, &pb.StreamAccountUpdatesResponse{Message: snapshot})
		}
	}
	return messages
}

func finished(slot, counter uint64) accountMessage {
	marker := &pb.BlockFinished{Slot: slot, GlobalActivatedStateCounter: counter}
	return &pb.StreamAccountUpdatesResponse{Message: &pb.StreamAccountUpdatesResponse_Finished{Finished: marker}}
}

func (s Switches) updates(x *executed) (messages []accountMessage) {
	for _, c := range x.changes {
		a := c.after
		for _, page := range c.pages() {
			u := &pb.AccountUpdate{
				Slot: x.slot, Address: &pb.Pubkey{Value: a.Address[:]}, Meta: a.meta(), Page: page,
				Delete: a.Deleted || a.Compressed && s.CompressDeletes, Seq: a.Seq * flag(!s.Legacy),
			}
			if a.Deleted && s.BareDeletes {
				u.Meta = nil
			}
			messages = append(messages, &pb.StreamAccountUpdatesResponse{Message: &pb.StreamAccountUpdatesResponse_Update{Update: u}})
		}
	}
	return append(messages, finished(x.slot, x.slot+1))
}

// pages returns those that have changed, or a single nil.
func (c change) pages() (pages []*pb.AccountPage) {
	const size = 4096
	var before []byte
	if c.before != nil {
		before = c.before.Data
	}
	for at := 0; at < len(c.after.Data); at += size {
		if page := c.after.Data[at:min(at+size, len(c.after.Data))]; !bytes.HasPrefix(before[min(at, len(before)):], page) {
			pages = append(pages, &pb.AccountPage{PageIdx: uint32(at / size), PageData: page})
		}
	}
	if pages == nil {
		return []*pb.AccountPage{nil}
	}
	return pages
}
