package thru

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/source"
)

var ourTransfers = "events: {kind: transaction, " + ours + ", abi: " + tokenABI + ", name: transfer"

func TestEveryFormOfBodyGivesTheSameInstructions(t *testing.T) {
	history, from, to, mint := newChain(), sim.Named("from"), sim.Named("to"), sim.Named("mint")
	call := func(program sim.Key, data []byte, code uint64) sim.Tx {
		return sim.Tx{Call: &sim.Call{Program: program, Writable: []sim.Key{from, to}, ReadOnly: []sim.Key{mint}, Data: data, ErrorCode: code}}
	}
	var want []string
	for slot := range uint64(10) {
		history.Add(call(program, sim.TransferInstruction(2, 3, slot), 0), call(mint, sim.TransferInstruction(2, 3, 99), 0), call(program, sim.TransferInstruction(3, 2, 7), 1<<63))
		want = append(want, fmt.Sprintf("%d %dms succeeded 0 0 %[1]d %[3]s", slot, 200*slot, to), fmt.Sprintf("%d %dms failed -765 9223372036854775808 7 %s", slot, 200*slot, from))
	}
	for name, switches := range map[string]sim.Switches{
		"wire": {}, "headless": {Body: sim.HeadlessBody}, "data": {Body: sim.DataBody}, "none": {Body: sim.NoBody},
		"lost headers": {LostHeaders: true}, "odd pages": {ShortPages: 3, EmptyPages: true},
	} {
		t.Run(name, func(t *testing.T) {
			node := thrutest.Serve(t, history, switches)
			f := open[*transactionFeed](t, "url: "+node.URL, ourTransfers+", failed: true}")
			var got []string
			for _, raw := range fetch(t, f, 0, 9).Records {
				v := must(f.Decode(raw))(t).Value
				accounts, data := v.Field("accounts").Items(), v.Field("data")
				dest := accounts[slices.Index([]string{"0", "1", "2", "3"}, data.Field("dest_account_index").String())]
				got = append(got, fmt.Sprintf("%d %dms %s %s %s %s %s", raw.Height, raw.Time.UnixMilli()-1_700_000_000_000,
					v.Field("status"), v.Field("vm_error"), v.Field("error_code"), data.Field("amount"), dest))
				if len(accounts) != 5 || v.Field("fee_payer").String() != sim.FeePayer.String() || v.Field("fee").String() != "1" {
					t.Fatalf("got %s", v)
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("got %q\nwant %q", got, want)
			}
			if reads := node.Requests("GetRawTransaction"); (reads > 0) != (switches.Body == sim.NoBody || switches.LostHeaders) {
				t.Errorf("%d transactions were read singly", reads)
			}
		})
	}
}

func TestFailedTransactionsAreSkippedUnlessAskedFor(t *testing.T) {
	history := newChain()
	history.Add(sim.Tx{Call: &sim.Call{Program: program, Data: []byte{2, 0}, ErrorCode: 1}})
	url := "url: " + thrutest.Serve(t, history, sim.Switches{}).URL
	plain, withFailed := open[*transactionFeed](t, url, ourTransfers+"}"), open[*transactionFeed](t, url, ourTransfers+", failed: true}")
	if a, b := plain.Info(), withFailed.Info(); a.FetchKey != b.FetchKey || a.DecodeKey == b.DecodeKey {
		t.Errorf("the keys are %q, %q and %q, %q", a.FetchKey, a.DecodeKey, b.FetchKey, b.DecodeKey)
	}
	raw := fetch(t, plain, 0, 0).Records[0]
	if _, err := plain.Decode(raw); !errors.Is(err, source.ErrSkip) {
		t.Errorf("got %v", err)
	}
	_, err := withFailed.Decode(raw)
	wantError(t, err, "too few bytes")
}

func TestBlockTimesCostFewCalls(t *testing.T) {
	for gap, calls := range map[int]int{0: 1, 500: 3} {
		history := newChain()
		for range 200 {
			history.Idle(gap)
			history.Add(sim.Tx{Call: &sim.Call{Program: program}})
		}
		node := thrutest.Serve(t, history, sim.Switches{})
		batch := fetch(t, open[*transactionFeed](t, "url: "+node.URL, "events: {kind: transaction, "+ours+"}"), 0, history.Head())
		const forTheSeal = 1
		if got := node.Requests("ListBlocks") - forTheSeal; got != calls || len(batch.Records) != 200 || batch.Records[199].Time.IsZero() {
			t.Errorf("%d transactions, %d slots apart, took %d calls", len(batch.Records), gap, got)
		}
	}
}
