package thru

import (
	"context"
	"time"

	"google.golang.org/grpc"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
)

// maxWaitingBytes bounds the updates that are not stored yet. Past it they are left to a reconciliation.
const maxWaitingBytes = 128 << 20

// A follower applies the update stream, whole slots at a time.
type follower struct {
	*mirror
	open      []update           // of the slot in progress
	waiting   map[string]history // of finished slots
	bytes     int                // in both, at the last commit
	snapshots []source.Raw
	ready     []source.Raw // for the next commit
	// finished is the last slot that has ended, or -1; markers counts such slots since the subscription began.
	finished int64
	markers  int
	// dirty says that there may be something to store, and broken that the subscription has ended.
	dirty, broken      bool
	advanced, repaired time.Time
}

func (m *mirror) follow(ctx context.Context) error {
	messages := make(chan *pb.StreamAccountUpdatesResponse, 1024)
	group, ctx := source.NewGroup(ctx)
	group.Go(func() error {
		return subscription[pb.StreamAccountUpdatesResponse]{silence: m.silence, open: m.subscribe, receive: func(message *pb.StreamAccountUpdatesResponse) {
			select {
			case messages <- message:
			case <-ctx.Done():
			}
		}}.run(ctx, m.chain)
	})
	group.Go(func() error {
		return (&follower{mirror: m, waiting: map[string]history{}, finished: -1}).run(ctx, messages)
	})
	return group.Wait()
}

// subscribe leaves sizes out of the filter, which would hide resizes, and asks for every delete, since one may name no owner.
func (m *mirror) subscribe(ctx context.Context, n *node) (grpc.ServerStreamingClient[pb.StreamAccountUpdatesResponse], error) {
	if err := m.sameChain(ctx, n); err != nil {
		return nil, err
	}
	f := filter("(has(snapshot.meta.owner) && snapshot.meta.owner.value == params.owner) || "+
		"(has(account_update.meta.owner) && account_update.meta.owner.value == params.owner) || account_update.delete",
		map[string][]byte{"owner": m.program})
	if len(m.addresses) == 1 {
		f = filter("account_address.value == params.address", map[string][]byte{"address": []byte(m.addresses[0])})
	}
	return n.StreamAccountUpdates(ctx, &pb.StreamAccountUpdatesRequest{View: fullView, Filter: f})
}

func (f *follower) run(ctx context.Context, messages <-chan *pb.StreamAccountUpdatesResponse) error {
	ticker := time.NewTicker(f.poll)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			f.dirty = true
		case message := <-messages:
			// What has queued up during one commit goes into the next.
			for queued := len(messages); f.receive(message) && queued > 0; queued-- {
				message = <-messages
			}
		}
		if f.dirty {
			if err := f.store(ctx); err != nil {
				return err
			}
		}
		if f.broken || f.bytes > maxWaitingBytes {
			f.startOver()
		}
	}
}

// receive takes a message in, and reports whether more may follow before the next commit.
func (f *follower) receive(message *pb.StreamAccountUpdatesResponse) bool {
	switch m := message.GetMessage().(type) {
	case *pb.StreamAccountUpdatesResponse_Update:
		u := fromUpdate(m.Update)
		f.heard.Store(max(f.heard.Load(), u.version.Height))
		if f.follows(u.key) {
			f.open = append(f.open, u)
			f.noteArchiving(u)
		}
	case *pb.StreamAccountUpdatesResponse_Snapshot:
		a := fromMessage(m.Snapshot)
		if f.selects(a) && a.whole() {
			f.snapshots, f.dirty = append(f.snapshots, f.record(a)), true
		}
	case *pb.StreamAccountUpdatesResponse_Finished:
		f.finish(m.Finished)
	}
	f.broken = f.broken || message == nil
	return !f.broken
}

func (f *follower) noteArchiving(u update) {
	if u.archived && !f.settles(u) {
		f.archived.Store(u.key, u.account)
	} else {
		f.archived.Delete(u.key)
	}
}

func (f *follower) finish(marker *pb.BlockFinished) {
	slot := signed(marker.GetSlot())
	f.streamed(slot)
	// Pages of later slots may still be missing.
	open := f.open
	f.open = nil
	for _, u := range open {
		if u.version.Height > slot {
			f.open = append(f.open, u)
		} else {
			f.waiting[u.key], f.dirty = f.extend(f.waiting[u.key], u), true
		}
	}
	// The subscription may have begun inside its first slot, and a start-up marker does not even tell which that is.
	startUp := f.markers == 0 && marker.GetGlobalActivatedStateCounter() == 0 && marker.GetGlobalDeactivatedStateCounter() == 0
	f.finished, f.markers = max(f.finished, slot), f.markers+1
	if !startUp {
		f.update(func(c *coverage) { c.gap = min(c.gap, f.finished) })
	}
}

// startOver gives up what is not stored, and leaves it to a reconciliation.
func (f *follower) startOver() {
	*f = follower{mirror: f.mirror, waiting: map[string]history{}, finished: -1}
	f.update(func(c *coverage) { *c = coverage{subscription: c.subscription + 1, gap: openEnded} })
}
