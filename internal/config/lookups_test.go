package config

import (
	"fmt"
	"strings"
	"testing"
)

const withLookups = `
sources: {a: {type: evm, url: "http://127.0.0.1:1"}, b: {type: evm, url: "http://127.0.0.1:2"}}
streams:
  pairs: {source: a, events: {}, extra_columns: {last: {lookup: mints.amount}}}
  mints: {source: a, events: {}}
  holders: {source: a, state: {}}
  abroad: {source: b, events: {}}
  everywhere: {source: [a, b], events: {}}
  only_b: {source: [b], events: {}}
  swaps: {source: a, %s: {}, extra_columns: {x: %s}}
rollups: {totals: [{from: mints, count: n}]}
`

func TestALookupOfAUnionMeansItsOwnSource(t *testing.T) {
	cfg, err := Parse("indexerd.yaml", fmt.Appendf(nil, withLookups, "events", "{lookup: everywhere.y, match: {m: one, k: two}}"))
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(cfg.LookupKeys("everywhere_a"), cfg.LookupKeys("everywhere_b")); got != "[[k m]] []" {
		t.Errorf("the keys are %s", got)
	}
}

func TestLookupsThatCannotWorkAreRefusedWithTheReason(t *testing.T) {
	for _, c := range []struct{ kind, column, want string }{
		{"events", "{lookup: pairs}", "must be a stream's name and its column"},
		{"events", "{lookup: pair.y}", `there is no stream "pair"; did you mean "pairs"?`},
		{"events", "{lookup: pairs.y, path: data.y}", "neither a `path` nor an `sql`"},
		{"events", "{sql: y, match: {k: k}}", "needs a `lookup`"},
		{"events", "{lookup: pairs.y, match: {}}", "match: is empty"},
		{"events", "{lookup: swaps.y}", "a cycle, swaps to swaps,"},
		{"events", "{lookup: holders.y}", "holders is a state stream"},
		{"events", "{lookup: totals.n}", "totals is not a stream"},
		{"events", "{lookup: abroad.y}", "abroad is on the source b"},
		{"events", "{lookup: only_b.y}", "only_b is not on the source a"},
		{"state", "{lookup: pairs.y}", "a state stream's rows have no place"},
	} {
		_, err := Parse("indexerd.yaml", fmt.Appendf(nil, withLookups, c.kind, c.column))
		if err == nil || !strings.Contains(err.Error(), "indexerd.yaml:10:") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v", c.column, err)
		}
	}
	circular := strings.Replace(fmt.Sprintf(withLookups, "events", "{lookup: pairs.y}"), "mints.amount", "swaps.amount", 1)
	_, err := Parse("indexerd.yaml", []byte(circular))
	if err == nil || !strings.Contains(err.Error(), "a cycle, pairs to swaps to pairs,") {
		t.Errorf("got %v", err)
	}
}
