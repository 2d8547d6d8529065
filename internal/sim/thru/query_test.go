package thru

import (
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
)

// slots lists to the end, and returns each event's slot.
func slots(t *testing.T, n *Node, f *pb.Filter, order string) (got []uint64, err error) {
	request := &pb.ListEventsRequest{Filter: f, Page: &pb.PageRequest{OrderBy: &order}}
	for {
		page, err := n.ListEvents(t.Context(), request)
		for _, e := range page.GetEvents() {
			got = append(got, e.Slot)
		}
		if request.Page.PageToken = new(page.GetPage().GetNextPageToken()); request.Page.GetPageToken() == "" {
			return got, err
		}
	}
}

func TestListsObeyFiltersOrderAndLag(t *testing.T) {
	token, err := NewToken(Options{Slots: 6, Events: 2, Accounts: 2})
	if err != nil {
		t.Fatal(err)
	}
	node := NewNode(token.Chain, Switches{Lag: 1, ShortPages: 3, EmptyPages: true})
	params := map[string]*pb.FilterParamValue{"address": {Kind: &pb.FilterParamValue_BytesValue{BytesValue: token.program[:]}}}
	for _, c := range []struct {
		expression, order string
		want              []uint64
	}{
		{"event.slot >= uint(2)", "", []uint64{4, 4, 3, 3, 2, 2}},
		{"(event.slot > uint(3) || (event.slot == uint(3) && event.block_offset > uint(176))) && (event.program.value == params.address)", "slot asc", []uint64{3, 4, 4}},
		{`event.slot < uint(1) && first1Byte(event.payload) == uint(2) && !bytesPrefix(event.payload, b'\003')`, "slot asc", []uint64{0, 0}},
		{"event.slot > uint(4)", "slot asc", nil},
	} {
		if got, err := slots(t, node, &pb.Filter{Expression: c.expression, Params: params}, c.order); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s gave %v, %v; want %v", c.expression, got, err, c.want)
		}
	}
	for _, f := range []*pb.Filter{
		{Expression: "event.signature.value == b''"},
		{Expression: "event.slot + uint(1) > uint(2)"},
		{Expression: "(event.payload"},
		{Params: map[string]*pb.FilterParamValue{"program": params["address"]}},
	} {
		if _, err := slots(t, node, f, ""); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%v gave %v", f, err)
		}
	}
}
