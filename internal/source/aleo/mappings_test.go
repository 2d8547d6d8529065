package aleo_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/source"
)

// edition is a program whose function f writes one key of m.
func edition(key, more string) sim.Tx {
	return sim.Tx{Deploy: `program a.aleo;
mapping m: key as u8.public; value as u8.public;
function f: input r0 as u8.public; output r1 as a.aleo/f.future;
finalize f: input r0 as u8.public; input r1 as u8.public; add r0 r1 into r2; set 1u8 into m[` + key + "];\n" + more}
}

func callOf(function string, arguments ...string) sim.Tx {
	return sim.Tx{Calls: []sim.Call{{Program: "a.aleo", Function: function, Inputs: []string{"99u8"}, Finalize: arguments}}}
}

func wantKeys(t *testing.T, feed source.Feed, height int64, want ...string) []source.Raw {
	t.Helper()
	records := must(fetch(t, feed, height, height))(t).Records
	var got []string
	for _, r := range records {
		got = append(got, r.Key)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the keys at height %d are %q, want %q", height, got, want)
	}
	return records
}

const mappingM = "state: {program: a.aleo, name: m"

func TestEveryEditionGivesTriggers(t *testing.T) {
	node := sim.NewNode(1)
	node.Mine(edition("r0", ""))
	old := node.Mine(callOf("f", "1u8", "2u8"))
	node.Mine(edition("r1", ""))
	feed := connectTo(t, node).open(mappingM + "}")
	wantKeys(t, feed, old, "1u8", "2u8")

	upgrade := node.Mine(edition("r2", "function g: finalize g: input r0 as u8.public; remove m[r0]; constructor: set 0u8 into m[7u8];"))
	if warnings := feed.Info().Warnings; warnings != nil {
		t.Errorf("warned early: %q", warnings)
	}
	// The call is fetched before the upgrade that it follows.
	wantKeys(t, feed, node.Mine(callOf("g", "3u8")), "3u8")
	wantKeys(t, feed, upgrade, "7u8")
	if warnings := fmt.Sprint(feed.Info().Warnings); !strings.Contains(warnings, "a.aleo/f writes m[r2]") || !strings.Contains(warnings, "triggers: [{name: f, key: PATH}]") {
		t.Errorf("the warnings are %s", warnings)
	}
}

func TestConfiguredKeysStandInForComputedOnes(t *testing.T) {
	node := sim.NewNode(1)
	node.Mine(edition("r2", ""))
	called := node.Mine(callOf("f", "1u8", "2u8"))
	rejected := callOf("f", "1u8", "2u8")
	rejected.Rejected = true
	feed := connectTo(t, node).open(mappingM + ", keys: [0_5u8], triggers: [{name: f, key: inputs.0}]}")
	wantKeys(t, feed, called, "5u8", "99u8")
	wantKeys(t, feed, node.Mine(rejected))
	if warnings := feed.Info().Warnings; warnings != nil {
		t.Errorf("a trigger covers %q", warnings)
	}
}

func TestAKeyThatCannotBeReadNeverDecodes(t *testing.T) {
	node := sim.NewNode(1)
	node.Mine(edition("r0", ""))
	feed := connectTo(t, node).open(mappingM + "}")
	for message, tx := range map[string]sim.Tx{"finalize[0]: invalid Aleo value": callOf("f", "1u8", `"a"b"`), "has no function h": callOf("h")} {
		height := node.Mine(tx)
		records := must(fetch(t, feed, height, height))(t).Records
		if len(records) != 1 || records[0].Pending {
			t.Fatalf("got %v", records)
		}
		_, err := feed.Decode(records[0])
		wantError(t, err, message)
	}
}

func TestOnlyAnAnswerSettlesAKey(t *testing.T) {
	node := sim.NewNode(1)
	node.Mine(edition("r0", ""))
	write := callOf("f", "1u8", "0u8")
	write.Writes = []sim.Write{{Program: "a.aleo", Mapping: "m", Key: "1u8", Value: "8u8"}}
	height := node.Mine(write, callOf("f", "2u8", "0u8"), callOf("f", "3u8", "0u8"))
	feed := connectTo(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/3u8") {
			fmt.Fprint(w, `{"height": 9}`)
			return
		}
		node.ServeHTTP(w, r)
	})).open(mappingM + "}")
	pending := wantKeys(t, feed, height, "1u8", "2u8", "3u8")

	node.SetFaults(sim.Faults{Lag: 1})
	arrived, err := feed.(source.Completer).Complete(t.Context(), pending[:1])
	if wantError(t, err, "has yet to reach"); arrived != nil {
		t.Errorf("a lagging node settled %v", arrived)
	}

	node.SetFaults(sim.Faults{})
	arrived, err = feed.(source.Completer).Complete(t.Context(), pending)
	wantError(t, err, "key 3u8: mapping: the answer has no data")
	var got []string
	for _, r := range arrived {
		got = append(got, fmt.Sprintf("%s=%s %t", r.Key, r.Data, r.Deleted))
	}
	if slices.Sort(got); !slices.Equal(got, []string{"1u8=8u8 false", "2u8= true"}) {
		t.Errorf("got %q", got)
	}
}

func TestAValueOfTheBlockBeforeIsReadAgain(t *testing.T) {
	node := sim.NewNode(1)
	node.Mine(edition("r0", ""))
	height := node.Mine(put("1u8", "8u8"))
	stale := fmt.Sprintf(`{"data": "7u8", "height": %d}`, height)
	feed := connectTo(t, failing(node, "/mapping/", 1, http.StatusOK, stale)).open(mappingM + "}")
	batch := must(fetch(t, feed, height, height))(t)
	batch.Records[0].Data = batch.Writes[0].Data
	for range 2 {
		if got := must(feed.(source.Completer).Complete(t.Context(), batch.Records))(t)[0].Data; string(got) != "8u8" {
			t.Errorf("got %s", got)
		}
	}
	if got := node.Requests("mapping"); got != 2 {
		t.Errorf("the node itself was asked %d times for two readings", got)
	}
}

func TestAStreamAtTheHeadAsksNothingOfEditions(t *testing.T) {
	node := sim.NewNode(1)
	node.Mine(edition("r0", ""))
	feed := connectTo(t, node).open(mappingM + "}")
	wantKeys(t, feed, node.Mine())
	before := node.Traffic().Requests
	wantKeys(t, feed, node.Mine(callOf("f", "1u8", "2u8")), "1u8")
	wantKeys(t, feed, node.Mine(edition("r1", "")))
	wantKeys(t, feed, node.Mine(callOf("f", "1u8", "2u8")), "1u8", "2u8")
	if got := node.Traffic().Requests - before; got != 3 {
		t.Errorf("three blocks took %d requests", got)
	}
}
