package thru

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
	"github.com/indexerd/indexerd/internal/value"
)

// maxFilterLength leaves room, in the node's 4096 characters, for the conditions that every listing has.
const maxFilterLength = 3900

// An eventFeed is the events of one program.
type eventFeed struct {
	*chain
	layout      layout
	info        source.Info
	names       []string
	program     []byte
	programText value.Value
	condition   string
}

func (c *chain) openEvents(ctx context.Context, selector source.Selector) (source.Feed, error) {
	var s eventsSelector
	err := selector.Section.Decode(&s)
	if err != nil {
		return nil, err
	}
	f := &eventFeed{chain: c, programText: value.OfText(s.Program), condition: "event.program.value == params.address"}
	if f.program, err = address(selector.Section.Get("program"), s.Program); err != nil {
		return nil, err
	}
	if f.layout, err = c.openLayout(ctx, selector); err != nil {
		return nil, err
	}
	fetchKey := "events of " + s.Program
	if s.Filter = strings.TrimSpace(s.Filter); len(s.Filter) > maxFilterLength {
		return nil, selector.Section.Get("filter").Errorf("is longer than the %d characters that a node takes", maxFilterLength)
	} else if s.Filter != "" {
		f.condition, fetchKey = f.condition+" && ("+s.Filter+")", fetchKey+" where "+s.Filter
	}
	f.info = f.layout.describe(fetchKey,
		value.Member("id", value.ID), value.Member("program", value.ID), value.Member("fee_payer", value.ID), value.Member("payload", value.Bytes))
	f.names = f.info.Shape.Names()
	return f, nil
}

func (f *eventFeed) Info() source.Info { return f.info }

func (f *eventFeed) Decode(raw source.Raw) (source.Record, error) {
	e, err := storedEvent(raw)
	if err != nil {
		return source.Record{}, err
	}
	var room [usualIDLength]byte
	tx := e.appendTx(room[:0])
	data, root, err := f.layout.decode(e.payload)
	if err != nil {
		return source.Record{Tx: string(tx)}, err
	}
	// The transaction is the beginning of a regular id, so they share one string.
	regularID, id, feePayer := string(e.appendCoordinates(tx)), e.oddID, value.Value{}
	if e.regular {
		id = regularID
	}
	if len(e.feePayer) == abi.AddressSize {
		feePayer = abi.AsAddress.Of(e.feePayer)
	}
	fields := []value.Value{data, root, value.OfText(id), f.programText, feePayer, value.OfBytes(e.payload)}
	return source.Record{Tx: regularID[:len(tx)], Value: value.OfStruct(f.names, fields)}, nil
}

func (f *eventFeed) filter(expression string) *pb.Filter {
	return filter(expression, map[string][]byte{"address": f.program})
}

// Fetch believes a listing only as far as the same node had shown itself complete beforehand.
func (f *eventFeed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	l := &eventListing{feed: f, from: request.From, through: request.From - 1, pageSize: f.pageSize}
	batch := source.Batch{From: request.From}
	err := f.try(ctx, func(n *node) error {
		at, err := n.probes.Do(ctx, struct{}{}, func() (cursor, error) { return n.cursor(ctx) })
		if err != nil {
			return err
		}
		if needed := max(request.From, l.through); at.complete < needed {
			return lagging(at.complete, needed)
		}
		if err := l.extend(ctx, n, min(request.To, at.complete)); err != nil {
			return err
		}
		newest, err := n.newestBlock(ctx, l.through)
		if err != nil {
			return err
		}
		batch.Seal = newest.seal(l.through)
		return l.confirm(ctx, n, newest)
	})
	if err != nil {
		return source.Batch{}, err
	}
	batch.Records = l.records
	return batch, nil
}

// An eventListing keeps its whole slots from one attempt to the next, so that a failed page costs little.
type eventListing struct {
	feed     *eventFeed
	from     int64
	pageSize uint32
	// records are all those through the slot `through`, and events those listed beyond it.
	records []source.Raw
	through int64
	events  []event
	bytes   int
}

// extend lists on through the slot `to`, or until the batch is full.
func (l *eventListing) extend(ctx context.Context, n *node, to int64) error {
	if l.full() || l.through >= to {
		return nil
	}
	if first := l.through + 1; first < n.retained.Load() {
		if err := n.retains(ctx, first); err != nil {
			return err
		}
	}
	request := &pb.ListEventsRequest{
		Filter: l.feed.filter(fmt.Sprintf("event.slot >= uint(%d) && event.slot < uint(%d) && %s", l.through+1, to+1, l.feed.condition)),
		Page:   &pb.PageRequest{PageSize: new(l.pageSize), OrderBy: new("slot asc")},
	}
	l.events = nil
	err := eachPage(request.Page, func() (*pb.PageResponse, bool, error) {
		page, err := n.ListEvents(ctx, request)
		if err == nil {
			err = l.add(page, to)
		}
		return page.GetPage(), l.full(), err
	})
	if notRetained(err) {
		return errExpired(l.through + 1)
	}
	if status.Code(err) == codes.ResourceExhausted {
		l.pageSize = max(l.pageSize/4, 1)
	}
	return err
}

// confirm makes sure that the first slot had not expired by the time it was listed, unless an event or a block shows that.
func (l *eventListing) confirm(ctx context.Context, n *node, newest block) error {
	if len(l.records) > 0 && l.records[0].Height == l.from || newest != noBlock && newest.slot <= l.from {
		return nil
	}
	err := n.retains(ctx, l.from)
	if err != nil {
		l.restart()
	}
	return err
}

func (l *eventListing) restart() { l.records, l.through, l.bytes = nil, l.from-1, 0 }

func (l *eventListing) full() bool { return l.bytes >= source.MaxBatchBytes }

// add takes in a page, which can end in the middle of a slot.
func (l *eventListing) add(page *pb.ListEventsResponse, to int64) error {
	through, whole := l.through, 0
	l.events = slices.Grow(l.events, len(page.GetEvents()))
	for _, e := range page.GetEvents() {
		v := listed(e)
		if program := e.GetProgram().GetValue(); v.slot <= through || v.slot > to || program != nil && !bytes.Equal(program, l.feed.program) {
			l.restart() // what seemed whole may not be
			return fmt.Errorf("the node listed the event %.150q out of order, or against the filter", e.GetEventId())
		}
		if v.slot-1 > through {
			through, whole = v.slot-1, len(l.events)
		}
		l.events = append(l.events, v)
	}
	if page.GetPage().GetNextPageToken() == "" {
		through, whole = to, len(l.events)
	}
	for _, e := range l.events[:whole] {
		l.bytes += e.size()
	}
	l.records, l.through = appendRecords(l.records, l.events[:whole]), through
	l.events = slices.Delete(l.events, 0, whole)
	return nil
}
