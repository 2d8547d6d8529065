package thru

import (
	"bytes"
	"context"
	"math"
	"slices"
	"sort"
	"sync"
	"time"

	"google.golang.org/grpc"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	// tipSlots is how far a stream may fall behind the subscription. What it misses is listed later.
	tipSlots = 32
	// The event stream has no heartbeat, so a quiet one cannot be told from a dead one.
	eventSilence = time.Minute

	nothingNew = math.MaxInt64
)

// A tip is one subscription's newest events, shared by the streams of a fetch key.
type tip struct {
	mu      sync.Mutex // guards the rest, and the viewers' `from`
	events  []event    // by slot
	viewers map[*viewer]bool
	stop    context.CancelFunc
}

type viewer struct {
	from   int64 // the lowest slot that has changed since it last looked
	wake   chan struct{}
	failed chan error
}

// Preview emits slots as they fill. Whatever arrives during one emit goes into the next.
func (f *eventFeed) Preview(ctx context.Context, emit func(source.Batch) error) error {
	shared, _ := f.tips.LoadOrStore(f.info.FetchKey, &tip{viewers: map[*viewer]bool{}})
	t := shared.(*tip)
	v := t.join(f)
	defer t.leave(v)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-v.failed:
			return err
		case <-v.wake:
		}
		if raws := appendRecords(nil, t.changes(v)); len(raws) > 0 {
			if err := emit(source.Batch{From: raws[0].Height, Seal: source.Seal{Height: raws[len(raws)-1].Height}, Records: raws}); err != nil {
				return err
			}
		}
	}
}

func (t *tip) join(f *eventFeed) *viewer {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stop == nil {
		var ctx context.Context
		ctx, t.stop = context.WithCancel(context.Background())
		var background source.Group
		background.Go(func() error { return t.subscribe(ctx, f) })
	}
	v := &viewer{wake: make(chan struct{}, 1), failed: make(chan error, 1)}
	v.wake <- struct{}{}
	t.viewers[v] = true
	return v
}

func (t *tip) leave(v *viewer) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.viewers[v] && len(t.viewers) == 1 {
		t.end()
	}
	delete(t.viewers, v)
}

func (t *tip) end() {
	t.stop()
	t.stop, t.events = nil, nil
	clear(t.viewers)
}

func (t *tip) subscribe(ctx context.Context, f *eventFeed) error {
	events := subscription[pb.StreamEventsResponse]{
		silence: eventSilence,
		open: func(ctx context.Context, n *node) (grpc.ServerStreamingClient[pb.StreamEventsResponse], error) {
			return n.StreamEvents(ctx, &pb.StreamEventsRequest{Filter: f.filter(f.condition(programList{f.program}))})
		},
		receive: func(e *pb.StreamEventsResponse) {
			if program := e.GetProgram().GetValue(); e != nil && (program == nil || bytes.Equal(program, f.program)) {
				f.streamed(signed(e.GetSlot()))
				t.add(streamed(e))
			}
		},
	}
	err := source.Guard(func() error { return events.run(ctx, f.chain) })
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() == nil {
		for v := range t.viewers {
			v.failed <- err
		}
		t.end()
	}
	return err
}

func (t *tip) add(e event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Slots go back when the subscription moves to a lagging node, which then sends them again.
	t.events = append(t.events[t.find(e.slot-tipSlots):t.find(e.slot+1)], e)
	for v := range t.viewers {
		v.from = min(v.from, e.slot)
		select {
		case v.wake <- struct{}{}:
		default:
		}
	}
}

// changes returns the slots that a viewer has not seen as they are now.
func (t *tip) changes(v *viewer) []event {
	t.mu.Lock()
	defer t.mu.Unlock()
	events := slices.Clone(t.events[t.find(v.from):])
	v.from = nothingNew
	return events
}

// find returns where the events of a slot begin.
func (t *tip) find(slot int64) int {
	return sort.Search(len(t.events), func(i int) bool { return t.events[i].slot >= slot })
}
