package aleo_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/source"
)

const callsOfA = "start: 0, events: {program: a.aleo}"

var transfer = sim.Tx{Calls: []sim.Call{{Program: "credits.aleo", Function: "transfer_private"}}}

func nested(tx sim.Tx) sim.Tx {
	tx.Calls = append(tx.Calls, sim.Call{Program: "router.aleo", Function: "route"})
	return tx
}

func put(key, value string) sim.Tx {
	tx := callOf("f", key, "0u8")
	tx.Writes = []sim.Write{{Program: "a.aleo", Mapping: "m", Key: key, Value: value}}
	return tx
}

// chainWith has a transaction at some heights, and a transfer in each hundredth block without one.
func chainWith(head int64, txs map[int64]sim.Tx) *sim.Node {
	node := sim.NewNode(1)
	node.Mine(edition("r0", ""))
	for height := int64(2); height <= head; height++ {
		switch tx, given := txs[height]; {
		case given:
			node.Mine(tx)
		case height%100 == 0:
			node.Mine(transfer)
		default:
			node.Skip(1)
		}
	}
	node.SetFaults(hosted)
	return node
}

func listing(t *testing.T, node http.Handler) client {
	return connectWith(t, "call_list: true", serve(t, node)+"/v2/testnet")
}

func flat(node *sim.Node) *sim.Node {
	node.SetFaults(sim.Faults{Hosted: true, Rate: unlimited, FlatList: true})
	return node
}

func TestAListThatLagsLosesNoCall(t *testing.T) {
	txs := map[int64]sim.Tx{}
	for height := int64(7); height < 20_000; height += 150 {
		txs[height] = put("1u8", "1u8")
	}
	for _, lag := range []int64{0, 999, 5000, 30_000} {
		node := chainWith(20_000, txs)
		node.SetFaults(sim.Faults{Hosted: true, Rate: unlimited, ListLag: lag})
		c := listing(t, node)
		if got := must(walkAll(t, c, c.open(callsOfA), 0, 20_000))(t).Records; len(got) != len(txs) {
			t.Errorf("with a lag of %d: got %d calls of %d", lag, len(got), len(txs))
		}
	}
}

func TestAListWithoutNestedCallsIsRefutedBeforeItIsUsed(t *testing.T) {
	c := listing(t, flat(chainWith(20_000, map[int64]sim.Tx{5001: nested(put("1u8", "1u8")), 19_501: nested(put("2u8", "1u8"))})))
	for range 2 {
		got, err := walkAll(t, c, c.open(callsOfA), 0, 20_000)
		wantError(t, err, "block 19501 has a call that it lacks. Remove call_list")
		if got.Seal.Height != 0 || !source.Classify(err).Permanent {
			t.Errorf("read to %d, and then %v", got.Seal.Height, err)
		}
	}
}

func TestACallAtTheHeadTestsTheListLater(t *testing.T) {
	node := flat(chainWith(5000, nil))
	c := listing(t, node)
	feed := c.open(callsOfA)
	called := node.Mine(nested(put("1u8", "1u8")))
	must(walkAll(t, c, feed, 0, called))(t)
	node.Skip(1000)
	_, err := walkAll(t, c, feed, called+1, node.Mine(transfer))
	wantError(t, err, "block 5001 has a call that it lacks")
}

func TestAListedCallMustBeInItsBlock(t *testing.T) {
	node := chainWith(20_000, map[int64]sim.Tx{5001: put("1u8", "1u8")})
	c := listing(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		node.ServeHTTP(answer, r)
		w.WriteHeader(answer.Code)
		fmt.Fprint(w, strings.ReplaceAll(answer.Body.String(), `"block_number":5001`, `"block_number":5002`))
	}))
	_, err := walkAll(t, c, c.open(callsOfA), 0, 20_000)
	wantError(t, err, "it has a call at height 5002, and that block has none")
}

func TestAValueAtTheHeadShowsAMissedLastWrite(t *testing.T) {
	for _, hidden := range []bool{false, true} {
		node := chainWith(20_000, map[int64]sim.Tx{3001: put("1u8", "1u8"), 6001: nested(put("1u8", "2u8"))})
		if hidden {
			flat(node)
		}
		c := listing(t, node)
		feed := c.open(mappingM + "}")
		// The key is read before the walk has come to its later write, as in any backfill.
		early := must(walkAll(t, c, feed, 1, 4000))(t)
		pending := early.Records[0]
		pending.Data = early.Writes[0].Data
		must(feed.(source.Completer).Complete(t.Context(), []source.Raw{pending}))(t)
		_, err := feed.(source.Fetcher).Fetch(t.Context(), source.Request{From: 4001, To: 20_000, Final: true})
		if hidden {
			wantError(t, err, "a mapping changed between the heights 3002 and 20000")
		} else if err != nil {
			t.Error(err)
		}
	}
}

func TestANodeWithoutTheListNamesTheOption(t *testing.T) {
	node := chainWith(5000, nil)
	node.SetFaults(sim.Faults{})
	c := listing(t, node)
	_, err := walkAll(t, c, c.open(callsOfA), 0, 5000)
	wantError(t, err, "remove call_list from the source")
}

func TestACursorMustMove(t *testing.T) {
	const page = `{"next_cursor": {"block_number": 4000, "transition_id": "au1"}, "calls": [{"block_number": 4000}]}`
	c := listing(t, failing(chainWith(5000, nil), "/programs/a.aleo", always, http.StatusOK, page))
	_, err := walkAll(t, c, c.open(callsOfA), 0, 5000)
	wantError(t, err, "repeats its page")
}
