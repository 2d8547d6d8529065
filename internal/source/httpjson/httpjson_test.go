package httpjson

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/value"
)

const transactions = "events: {records: txs.*, tx: data.id}"

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ keys, stream string }{
		"REST":     {byREST, transactions},
		"range":    {byRange, "events: {records: txs.*, with: {block: hash}, decode: {data.n: hex_number}}"},
		"JSON-RPC": {byRPC, transactions},
		"no hash":  {restHead + "final: 0, block: {get: '/block/{height}', height: header.n}", "events: {}"},
		"state":    {byRange, "state: {records: txs.*, key: data.id}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			toy := newToy(t)
			for n := range 12 {
				toy.mine(fmt.Sprintf(`"txs": [{"id": "a%d", "n": "%x"}, {"id": "b"}]`, n%5, n), `"txs": []`)
			}
			conformance.Test(t, Driver, toy.config(c.keys, c.stream))
		})
	}
}

func TestNestedRecordsSeeWhatHoldsThem(t *testing.T) {
	t.Parallel()
	toy := newToy(t)
	toy.mine(`"txs": [
		{"id": "a", "calls": [{"n": 340282366920938463463374607431768211457}, null, {"n": 0.10}], "fee": {"paid": [1, 2]}},
		{"id": "b"}, {"id": "c", "calls": "none"}, {"i\u0064": "d", "calls": [7]}]`)
	f := toy.open(byREST, `events: {records: "txs[*].calls[*]", tx: id, with: {id: "txs[*].id", fee: txs.*.fee.paid.-1, in: hash}}`)
	toy.expectRows(f, 0,
		`a {"data":{"n":340282366920938463463374607431768211457},"fee":2,"id":"a","in":"h1"}`,
		`a {"data":{"n":0.10},"fee":2,"id":"a","in":"h1"}`,
		`d {"data":7,"id":"d","in":"h1"}`)
}

func TestDecodersAndMatch(t *testing.T) {
	t.Parallel()
	toy := newToy(t)
	toy.mine(`"txs": [
		{"kind": "cGF5", "body": "eyJhbW91bnRzIjpbIjB4RkZGRkZGRkZGRkZGRkZGRkZGIiwiMGEiXX0=", "memo": "0x6869", "raw": "-_8"},
		{"kind": "cGF5", "memo": null},
		{"kind": "dm90ZQ==", "body": "?"},
		{"kind": "cGF5", "body": 5},
		{"kind": "?"},
		{}]`)
	f := toy.open(byREST, `events: {records: txs.*, match: {data.kind: [pay, mint]}, decode: {
		"data.body.amounts[*]": hex_number, data.kind: [base64, text], data.body: [base64, json], data.memo: [hex, text], data.raw: base64}}`)
	toy.expectRows(f, 0,
		`{"data":{"kind":"pay","body":{"amounts":["4722366482869645213695","10"]},"memo":"hi","raw":"0xfbff"}}`,
		`{"data":{"kind":"pay","memo":null}}`,
		"not selected",
		"cannot decode data.body: it is not a string",
		"cannot decode data.kind: illegal base64 data at input byte 0",
		"not selected")
}

func TestStateKeepsSelectedRecordsWithAKey(t *testing.T) {
	t.Parallel()
	toy := newToy(t)
	toy.mine(`"txs": [{"k": 1, "ok": true}, {"k": 1, "ok": false}, {"ok": true}, {"k": "x", "ok": true, "v": "z"}]`)
	f := toy.open(byREST, "state: {records: txs.*, key: data.k, match: {data.ok: true}, decode: {data.v: hex_number}}")
	toy.expectRows(f, 0, `1 {"data":{"k":1,"ok":true}}`, `x cannot decode data.v: text "0xz" is not a number`)
}

func TestMissingRecords(t *testing.T) {
	t.Parallel()
	toy := newToy(t)
	toy.mine(`"other": 1`, `"txs": null`, `"txs": 3`)
	f := toy.open(byREST, transactions)
	_, err := f.Fetch(t.Context(), source.Request{})
	expectError(t, err, `block 0: it has no txs: it has the keys "header, hash, other"`)
	toy.expectRows(f, 1)
	_, err = f.Fetch(t.Context(), source.Request{From: 2, To: 2})
	expectError(t, err, "needs a list at txs: txs is 3")
	toy.expectRows(toy.open(byREST, "events: {records: txs.*, optional: true}"), 0)
}

func TestBadAnswersAreNotBelieved(t *testing.T) {
	t.Parallel()
	replace := func(from, to string) func([]string) []string {
		return func(blocks []string) []string {
			return []string{strings.ReplaceAll(strings.Join(blocks, ","), from, to)}
		}
	}
	for want, rewrite := range map[string]func([]string) []string{
		"gave 2 blocks for the heights 0 to 2": func(b []string) []string { return b[:2] },
		"gave block 0 in place of 1":           func(b []string) []string { return []string{b[0], b[0], b[2]} },
		`names the parent "h9"`:                replace(`"parent": "h2"`, `"parent": "h9"`),
		"no `parent` at header.parent":         replace(`"parent": "h2"`, `"parent": null`),
		"no `hash` at hash":                    replace(`"hash"`, `"id"`),
		"no `height` at header.n":              replace(`"0x1"`, `1.5`),
		"check `time_unit`":                    replace(`1001`, `1780000000000`),
		"invalid character":                    replace(`[]}`, `[`),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			toy := newToy(t)
			toy.mine(`"txs": []`, `"txs": []`, `"txs": []`)
			toy.change(func() { toy.rewrite = rewrite })
			_, err := toy.open(byRange, transactions).Fetch(t.Context(), source.Request{To: 2})
			expectError(t, err, want)
		})
	}
}

func TestFinalBlocksAndOthersAreSharedApart(t *testing.T) {
	t.Parallel()
	toy := newToy(t)
	toy.mine(`"txs": []`)
	feeds, err := toy.tryOpen(byRPC, transactions, "events: {}")
	must(t, err)
	for _, final := range []bool{true, false} {
		for _, f := range feeds {
			toy.fetch(f, source.Request{Final: final})
		}
	}
	if toy.reads != 2 {
		t.Errorf("%d reads, want one when final and one when not", toy.reads)
	}
}

func TestReorg(t *testing.T) {
	t.Parallel()
	toy := newToy(t)
	toy.mine(slices.Repeat([]string{`"txs": []`}, 4)...)
	f := toy.open(byRPC+", follow: latest", transactions)
	if head, err := f.chain.Head(t.Context()); head != (source.Head{Latest: 3, Final: 1}) || err != nil {
		t.Errorf("head = %v, %v", head, err)
	}
	seal := toy.fetch(f, source.Request{From: 3, To: 3}).Seal
	for want, step := range []func(){
		source.Unknown: func() { toy.change(func() { toy.blocks = toy.blocks[:3] }) },
		source.Stands:  func() { toy.mine(`"txs": []`); seal.Hash = "h4" },
		source.Forked: func() {
			toy.change(func() { toy.blocks, toy.hashes = toy.blocks[:3], toy.hashes[:3] })
			toy.mine(`"txs": []`)
		},
	} {
		step()
		if got, err := f.Check(t.Context(), seal); int(got) != want || err != nil {
			t.Errorf("verdict = %d, %v, want %d", got, err, want)
		}
	}
}

func TestFailoverStaysOnOneChain(t *testing.T) {
	t.Parallel()
	first, other := newToy(t), newToy(t)
	other.name = "another"
	other.mine(`"txs": [{"id": "other"}]`)
	first.mine(`"txs": [{"id": "first"}]`)
	first.url += ", " + other.url
	first.rewrite = func(blocks []string) []string { return blocks[:min(first.reads-1, 1)] } // fails once
	first.expectRows(first.open(byRPC, transactions), 0, `first {"data":{"id":"first"}}`)
}

func TestTimes(t *testing.T) {
	want := time.Date(2026, 5, 28, 20, 26, 40, 0, time.UTC)
	for text, unit := range map[string]string{
		"1780000000": "seconds", "0x6a18a500": "seconds", "1780000000000": "milliseconds",
		"1780000000000000000": "nanoseconds", "2026-05-28T22:26:40+02:00": "seconds",
	} {
		if got, err := readTime(value.OfText(text), unit); !got.Equal(want) || err != nil {
			t.Errorf("%s %s = %s, %v", text, unit, got.UTC(), err)
		}
	}
}

func TestConfigMistakes(t *testing.T) {
	t.Parallel()
	block := func(keys string) string { return restHead + "block: {height: n, " + keys + "}" }
	for want, c := range map[string]struct{ keys, stream string }{
		"exactly one of `block` and `blocks`":     {"head: {get: /head}", transactions},
		"exactly one of `get`":                    {block("get: /a, method: b"), transactions},
		"begins with /":                           {block("get: 'http://127.0.0.1/{height}'"), transactions},
		"must say what it wants":                  {block("get: /block"), transactions},
		"{number} is not one of":                  {block("get: '/block/{number}'"), transactions},
		"{from} is not one of":                    {block("method: m, params: '[{from}]'"), transactions},
		"or hex as in {height:hex}":               {block("get: '/{height:x}'"), transactions},
		"params: must be a JSON array in single":  {block("method: m, params: ['{height}']"), transactions},
		"for named parameters":                    {block(`method: m, params: '{"n": {height}}'`), transactions},
		"body: must be JSON":                      {block("post: /, body: '[{height:hex}]'"), transactions},
		"parent: needs `hash`":                    {block("get: '/{height}', parent: p"), transactions},
		"follow: a reorg shows only":              {block("get: '/{height}'") + ", follow: latest, final: 5", transactions},
		"`final: 0` if blocks are final at once":  {block("get: '/{height}'"), transactions},
		"follow: say with `final`":                {byREST + ", follow: 3", transactions},
		"final: must be a number":                 {byREST + ", final: -1", transactions},
		"`records` must begin with logs[*]":       {byREST, "events: {records: txs.*, with: {a: logs.*.id}}"},
		"`data` is the record itself":             {byREST, "events: {with: {data: hash}}"},
		"tx: a path in the record begins with da": {byREST, "events: {tx: id}"},
		`did you mean "base64"`:                   {byREST, "events: {decode: {data.a: base46}}"},
		"must lead to one value":                  {byREST, "events: {match: {data.*: a}}"},
		"key: is required":                        {byREST, "state: {records: txs.*}"},
	} {
		_, err := newToy(t).tryOpen(c.keys, c.stream)
		expectError(t, err, want)
	}
}

func TestLargeObjectsAndListsAreSearchedLikeSmallOnes(t *testing.T) {
	root := &node{text: []byte(`{"a": 1, ` + strings.Repeat(`"x": 0, `, 2*keptMembers) + `"a": [5, 6, 7]}`)}
	for range 2 {
		for step, want := range map[value.Step]string{"0": "5", "-1": "7", "3": "", "-4": "", "a": ""} {
			if got := root.at(path{"a", step}).scalar().String(); got != want {
				t.Errorf("a.%s is %q, want %q", step, got, want)
			}
		}
	}
	if root.members != nil || len(root.found) != 1 {
		t.Errorf("it keeps %d members and %d steps", len(root.members), len(root.found))
	}
}

// FuzzRecords checks that splitting JSON lazily finds what parsing all of it does.
func FuzzRecords(f *testing.F) {
	f.Add(`{"a": 1, "\u0061": [{"b": ["x", null, {"c": 1e400}]}, 5, {"b": {}}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		whole, err := value.ParseJSON([]byte(text))
		if err != nil {
			return
		}
		elements := func(v value.Value) []value.Value {
			if v.Kind() != value.List {
				return nil
			}
			return slices.DeleteFunc(slices.Clone(v.Items()), value.Value.IsNull)
		}
		var got, want []string
		for _, outer := range elements(whole.Field("a")) {
			for _, inner := range elements(outer.Field("b")) {
				want = append(want, inner.String())
			}
		}
		must(t, (&node{text: []byte(text)}).walk(path{"a", wildcard, "b", wildcard}, nil, func(trail []*node) error {
			found, err := value.ParseJSON(trail[len(trail)-1].text)
			got = append(got, found.String())
			return err
		}))
		if !slices.Equal(got, want) {
			t.Fatalf("%s gives %q, want %q", text, got, want)
		}
	})
}
