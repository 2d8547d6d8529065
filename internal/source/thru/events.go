package thru

import (
	"context"
	"fmt"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
	"github.com/indexerd/indexerd/internal/value"
)

// An eventFeed is the events of one program.
type eventFeed struct {
	*chain
	selection
	layout      layout
	info        source.Info
	names       []string
	programText value.Value
}

func (c *chain) openEvents(ctx context.Context, selector source.Selector, s eventsSelector) (_ source.Feed, err error) {
	if s.Failed {
		return nil, selector.Section.Get("failed").Errorf("needs kind: transaction")
	}
	f := &eventFeed{chain: c, programText: value.OfText(s.Program)}
	if f.program, err = address(selector.Section.Get("program"), s.Program); err != nil {
		return nil, err
	}
	if f.layout, err = c.openLayout(ctx, selector, eventsRoot); err != nil {
		return nil, err
	}
	fetchKey, err := f.readFilter(selector.Section.Get("filter"), "events of "+s.Program)
	if err != nil {
		return nil, err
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

const eventProgram = "event.program.value"

func (f *eventFeed) condition(programs programList) string {
	return f.narrow("(" + eventProgram + " == params.address" + programs.orOthers(eventProgram) + ")")
}

func (f *eventFeed) ShareKey() string { return "events where " + f.userFilter }

func (f *eventFeed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	shared, err := f.FetchShared(ctx, request, nil)
	return shared.Batch, err
}

func (f *eventFeed) FetchShared(ctx context.Context, request source.Request, others []source.Peer) (source.Shared, error) {
	return fetchSlots(ctx, f.chain, lister[event]{f.programsWith(eventProgram, others), f.list, f.records}, request)
}

func (f *eventFeed) list(ctx context.Context, n *node, programs programList, from, to int64, page *pb.PageRequest) ([]event, *pb.PageResponse, error) {
	condition := fmt.Sprintf("event.slot >= uint(%d) && event.slot < uint(%d) && %s", from, to+1, f.condition(programs))
	response, err := n.ListEvents(ctx, &pb.ListEventsRequest{Filter: f.filter(condition), Page: page})
	events := make([]event, len(response.GetEvents()))
	for i, e := range response.GetEvents() {
		program := e.GetProgram().GetValue()
		if program == nil && len(programs) == 1 {
			program = f.program
		}
		if !programs.has(program) {
			return nil, nil, fmt.Errorf("the node listed the event %.150q against the filter", e.GetEventId())
		}
		events[i] = listed(e)
		events[i].program = program
	}
	return events, response.GetPage(), err
}

func (f *eventFeed) records(_ context.Context, _ *node, events []event) (recordsByProgram, error) {
	programOf := func(e event) []byte { return e.program }
	return divide(events, programOf, func(own []event) []source.Raw { return appendRecords(nil, own) }), nil
}
