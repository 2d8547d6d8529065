package thru

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/testkit"
)

var ourEvents = "events: {" + ours + "}"

// nested emits, makes a call that emits twice, and emits again.
func nested(mark byte) sim.Tx {
	event := func(call uint32, n byte) sim.Event {
		return sim.Event{Program: program, Call: call, Payload: []byte{mark, n}}
	}
	return sim.Tx{Events: []sim.Event{event(0, 0), event(1, 2), event(1, 3), {Program: sim.Named("other"), Payload: []byte{9}}, event(0, 1)}}
}

func nestedChain(slots int) (history *sim.Chain, payloads []byte) {
	history = newChain()
	for slot := range byte(slots) {
		history.Add(nested(2*slot), nested(2*slot+1))
		payloads = append(payloads, 2*slot, 0, 2*slot, 1, 2*slot, 2, 2*slot, 3, 2*slot+1, 0, 2*slot+1, 1, 2*slot+1, 2, 2*slot+1, 3)
	}
	return history, payloads
}

type fetcher interface {
	source.Feed
	source.Fetcher
}

func fetch(t testing.TB, f fetcher, from, to int64) source.Batch {
	t.Helper()
	request := source.Request{From: from, To: to}
	batch := must(f.Fetch(t.Context(), request))(t)
	if err := batch.Validate(request, f.Info()); err != nil {
		t.Fatal(err)
	}
	return batch
}

func TestEveryKindOfNodeGivesTheSameEvents(t *testing.T) {
	history, want := nestedChain(30)
	history.Idle(70)
	for name, switches := range map[string]sim.Switches{
		"later": {}, "0.3.7": {Legacy: true}, "odd ids": {OddIDs: true},
		"odd pages": {ShortPages: 7, EmptyPages: true}, "failing": {ShortPages: 40, FailRate: 0.1},
	} {
		t.Run(name, func(t *testing.T) {
			f := open[*eventFeed](t, "url: "+thrutest.Serve(t, history, switches).URL, ourEvents)
			var got []byte
			for _, raw := range fetch(t, f, 0, 35).Records {
				record := must(f.Decode(raw))(t)
				got = append(got, must(record.Value.Field("payload").Bytes())(t)...)
				id := record.Value.Field("id").String()
				if !slices.ContainsFunc(history.Events(), func(e *pb.Event) bool {
					return (e.EventId == id || switches.OddIDs && e.EventId[:len(e.EventId)-2] == id) && e.EventId[:90] == record.Tx && e.Timestamp.AsTime().Equal(raw.Time)
				}) {
					t.Fatalf("the node has no event %s in %s at %s", id, record.Tx, raw.Time)
				}
			}
			if !bytes.Equal(got, want) {
				t.Errorf("got %v\nwant %v", got, want)
			}
		})
	}
}

func TestIDsThatDoNotParseStayApartAndVerbatim(t *testing.T) {
	ids := []string{"", "", "ts7_1_0", "a:7:1:0:taProgram", "a:7:1:0:99999999999999999999", "a:7:4294967295:0:70000", "a:7:4294967295:0:70001"}
	var events []event
	for _, id := range ids {
		events = append(events, listed(&pb.Event{EventId: id, Slot: 7, Payload: []byte{1}}))
	}
	batch := source.Batch{From: 7, Seal: source.Seal{Height: 7}, Records: appendRecords(nil, events)}
	var got []string
	for _, raw := range batch.Records {
		got = append(got, must(storedEvent(raw))(t).oddID)
	}
	slices.Sort(got)
	if err := batch.Validate(source.Request{From: 7, To: 7}, source.Info{}); err != nil || !slices.Equal(got, slices.Sorted(slices.Values(ids))) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestNothingIsFinalBeforeItIsListed(t *testing.T) {
	history, _ := nestedChain(100)
	for final, switches := range map[int64]sim.Switches{79: {Lag: 20}, 25: {Legacy: true, Lag: 20, BlockLead: 10}} {
		f := open[*eventFeed](t, "url: "+thrutest.Serve(t, history, switches).URL, ourEvents)
		if head := must(f.Head(t.Context()))(t); head.Final != final || head.Latest != 99 {
			t.Errorf("%+v has the head %+v", switches, head)
		}
		if batch := fetch(t, f, 0, 99); batch.Seal.Height != final || len(batch.Records) != 8*int(final+1) {
			t.Errorf("%+v gave %d events through slot %d", switches, len(batch.Records), batch.Seal.Height)
		}
	}
}

func TestAPollIsOneCall(t *testing.T) {
	history, _ := nestedChain(1)
	node := thrutest.Serve(t, history, sim.Switches{})
	f := open[*eventFeed](t, "url: "+node.URL, ourEvents)
	must(f.Head(t.Context()))(t)
	before := node.Served()
	for range 10 {
		slot := history.Add()
		if head := must(f.Head(t.Context()))(t); head.Final != slot || head.Latest != slot {
			t.Errorf("at slot %d the head is %+v", slot, head)
		}
	}
	if calls := node.Served() - before; calls != 10 {
		t.Errorf("10 polls took %d calls", calls)
	}
}

func TestOldSlotsNeedNoCursorButALaggingNodeIsStillFound(t *testing.T) {
	history, _ := nestedChain(20)
	history.Idle(settledSlots)
	node := thrutest.Serve(t, history, sim.Switches{})
	f := open[*eventFeed](t, "url: "+node.URL, ourEvents)
	must(f.Head(t.Context()))(t)
	before := node.Requests("GetActiveStateHashes")
	if batch := fetch(t, f, 0, 9); len(batch.Records) != 80 || node.Requests("GetActiveStateHashes") != before {
		t.Errorf("got %d events, after %d more readings of the cursor", len(batch.Records), node.Requests("GetActiveStateHashes")-before)
	}
	node.Set(func(s *sim.Switches) { s.Lag = settledSlots + 5 })
	if batch := fetch(t, f, 10, 19); batch.Seal.Height != 14 || len(batch.Records) != 40 {
		t.Errorf("a node that has stored slot 14 gave %d events through slot %d", len(batch.Records), batch.Seal.Height)
	}
}

func TestARateLimitShrinksNoPage(t *testing.T) {
	history, _ := nestedChain(100)
	node := thrutest.Serve(t, history, sim.Switches{})
	node.Intercept(func(method string) error {
		if method == "ListEvents" && node.Requests(method) <= 5 {
			return status.Error(codes.ResourceExhausted, "rate limit exceeded")
		}
		return nil
	})
	if batch := fetch(t, open[*eventFeed](t, "url: "+node.URL, ourEvents), 0, 99); len(batch.Records) != 800 || node.Requests("ListEvents") != 6 {
		t.Errorf("%d events took %d calls", len(batch.Records), node.Requests("ListEvents"))
	}
}

func TestALaggingEndpointIsPassedOver(t *testing.T) {
	history, _ := nestedChain(50)
	behind, ahead := thrutest.Serve(t, history, sim.Switches{Lag: 30}), thrutest.Serve(t, history, sim.Switches{})
	f := open[*eventFeed](t, fmt.Sprintf("url: [%q, %q]", behind.URL, ahead.URL), ourEvents)
	if batch := fetch(t, f, 40, 49); len(batch.Records) != 80 || behind.Requests("ListEvents") != 0 {
		t.Errorf("got %d events; the lagging node was asked %d times", len(batch.Records), behind.Requests("ListEvents"))
	}
}

func TestALargeRangeEndsOnAWholeSlot(t *testing.T) {
	history := newChain()
	for range 20 {
		history.Add(sim.Tx{Events: slices.Repeat([]sim.Event{{Program: program, Payload: make([]byte, 50_000)}}, 7)})
	}
	batch := fetch(t, open[*eventFeed](t, "page_size: 10, url: "+thrutest.Serve(t, history, sim.Switches{}).URL, ourEvents), 0, 19)
	if last := batch.Seal.Height; last > 10 || len(batch.Records) != 7*int(last+1) {
		t.Errorf("got %d events through slot %d", len(batch.Records), last)
	}
}

func TestRefusalsNeedAPerson(t *testing.T) {
	history, _ := nestedChain(20)
	url := "url: " + thrutest.Serve(t, history, sim.Switches{Expired: 5}).URL
	for want, c := range map[string]struct {
		filter string
		from   int64
	}{"no longer has slot 2": {"true", 2}, "event.colour": {"event.colour == uint(1)", 5}} {
		_, err := open[*eventFeed](t, url, "events: {"+ours+", filter: "+c.filter+"}").Fetch(t.Context(), source.Request{From: c.from, To: 9})
		if wantError(t, err, want); !source.Classify(err).Permanent {
			t.Errorf("%v would be retried", err)
		}
	}
}

func TestSlotsBeforeTheNodesFirstBlockAreNotTakenForEmpty(t *testing.T) {
	history := newChain()
	history.Skip(1)
	history.Add(nested(1))
	history.Skip(3)
	history.Idle(20)
	node := thrutest.Serve(t, history, sim.Switches{SilentExpiry: true})
	f := open[*eventFeed](t, "url: "+node.URL, ourEvents)
	if first, skipped := fetch(t, f, 0, 9), fetch(t, f, 3, 9); len(first.Records) != 4 || len(skipped.Records) != 0 {
		t.Errorf("slots without blocks gave %d and %d events", len(first.Records), len(skipped.Records))
	}
	node.Set(func(s *sim.Switches) { s.Expired = 7 })
	for _, to := range []int64{5, 9} {
		_, err := f.Fetch(t.Context(), source.Request{From: 0, To: to})
		if wantError(t, err, "its first block is in slot 7"); !source.Classify(err).Permanent {
			t.Errorf("%v would be retried", err)
		}
	}
}

func TestSlotsThatExpireDuringABackfillAreNotTakenForEmpty(t *testing.T) {
	history, _ := nestedChain(20)
	node := thrutest.Serve(t, history, sim.Switches{})
	f := open[*eventFeed](t, "url: "+node.URL, ourEvents)
	fetch(t, f, 0, 4)
	node.Intercept(func(method string) error {
		if method == "ListEvents" {
			node.Set(func(s *sim.Switches) { s.Expired = 8 })
		}
		return nil
	})
	_, err := f.Fetch(t.Context(), source.Request{From: 5, To: 9})
	wantError(t, err, "no longer has slot 5")
}

func TestTheIDGivesWhatOptionalFieldsLeaveOut(t *testing.T) {
	history, _ := nestedChain(3)
	for _, full := range history.Events() {
		bare := &pb.Event{EventId: full.EventId, TransactionSignature: full.TransactionSignature, Payload: full.Payload, Timestamp: full.Timestamp, FeePayer: full.FeePayer}
		if got, want := listed(bare), listed(full); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	}
}

func TestCheckTellsAResetFromALag(t *testing.T) {
	history, _ := nestedChain(20)
	history.Skip(5)
	history.Idle(5)
	node := thrutest.Serve(t, history, sim.Switches{})
	f := open[*eventFeed](t, "url: "+node.URL, ourEvents)
	seal := fetch(t, f, 21, 23).Seal
	expect := func(when string, want source.Verdict) {
		t.Helper()
		if got := must(f.Check(t.Context(), seal))(t); got != want {
			t.Errorf("%s the verdict is %d, want %d", when, got, want)
		}
	}
	expect("over slots without blocks", source.Stands)
	node.Set(func(s *sim.Switches) { s.Lag = 15 })
	expect("on a lagging node", source.Unknown)
	node.Set(func(s *sim.Switches) { s.Lag = 0 })
	history.Reset()
	history.Idle(3)
	expect("on a new, short chain", source.Forked)
	history.Idle(30)
	expect("on a new, long chain", source.Forked)
}

// preview returns a function that gives what has been previewed of a slot.
func preview(t *testing.T, f *eventFeed) func(slot int64) []source.Raw {
	var slots sync.Map
	var running sync.WaitGroup
	running.Go(func() {
		err := f.Preview(t.Context(), func(b source.Batch) error {
			for slot := b.From; slot <= b.Seal.Height; slot++ {
				slots.Store(slot, slices.DeleteFunc(slices.Clone(b.Records), func(r source.Raw) bool { return r.Height != slot }))
			}
			return b.Validate(source.Request{From: b.From, To: b.Seal.Height}, f.Info())
		})
		if !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	return func(slot int64) []source.Raw {
		raws, _ := slots.LoadOrStore(slot, []source.Raw{})
		return raws.([]source.Raw)
	}
}

func TestPreviewsShareASubscriptionAndEqualTheListing(t *testing.T) {
	history, _ := nestedChain(1)
	node := thrutest.Serve(t, history, sim.Switches{})
	f := open[*eventFeed](t, "url: "+node.URL, ourEvents)
	first, second := preview(t, f), preview(t, f)
	for _, how := range []sim.Cut{sim.ByError, sim.ByCleanEnd} {
		testkit.Eventually(t, "a subscription", func() bool { return node.Subscriptions() > 0 })
		slot := history.Add(nested(1), nested(2))
		want := fetch(t, f, slot, slot).Records
		testkit.Eventually(t, "both previews to equal the listing", func() bool {
			return reflect.DeepEqual(first(slot), want) && reflect.DeepEqual(second(slot), want)
		})
		if n := node.Subscriptions(); n != 1 {
			t.Errorf("there are %d subscriptions", n)
		}
		node.Cut(how)
	}
}

func TestAnOldNodesPreviewHasTheListedPositionsAndNoTime(t *testing.T) {
	history, _ := nestedChain(1)
	node := thrutest.Serve(t, history, sim.Switches{Legacy: true})
	f := open[*eventFeed](t, "safety_margin: 0, url: "+node.URL, ourEvents)
	seen := preview(t, f)
	testkit.Eventually(t, "a subscription", func() bool { return node.Subscriptions() > 0 })
	slot := history.Add(nested(1), nested(2))
	want := fetch(t, f, slot, slot).Records
	testkit.Eventually(t, "the preview", func() bool {
		return slices.EqualFunc(seen(slot), want, func(a, b source.Raw) bool { return a.Position == b.Position && a.Time.IsZero() })
	})
}

func BenchmarkFetchAndDecode(b *testing.B) {
	const slots, events = 400, 20
	node := thrutest.Serve(b, thrutest.Token(b, slots, events, 1000).Chain, sim.Switches{})
	f := open[*eventFeed](b, "url: "+node.URL, "events: {program: "+sim.TokenProgram+", abi: "+tokenABI+", name: transfer}")
	b.Run("fetch", func(b *testing.B) {
		for b.Loop() {
			fetch(b, f, 0, slots-1)
		}
	})
	raw := fetch(b, f, 0, 0).Records[0]
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			must(f.Decode(raw))(b)
		}
	})
}
