package evm_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	offline = "url: http://127.0.0.1:1"
	menu    = "\ufeff" + `[
		"event Note(string text)", "event Note(string text)",
		"event Set(uint8 indexed a)", "event Set(bool indexed a)", "event Set(bool a)",
		"event Quiet(uint indexed a, uint indexed b) anonymous",
		"event Left(uint a) anonymous", "event Right(int a) anonymous"]`
	inMenu = "address: " + sim.Token + ", abi: abi.json, name: "
)

// reading selects transfers, with a read that has some further keys.
func reading(keys string) string {
	return transfer + `, reads: {a: {signature: "f(uint8) returns (uint8)", ` + keys + "}}"
}

func TestMistakesInTheConfig(t *testing.T) {
	for _, c := range []struct{ keys, events, want string }{
		{", chain_id: 0", transfer, "chain_id: must be"},
		{", batch_size: 0", transfer, "batch_size: must be"},
		{", finality_depth: -1", transfer, "finality_depth: must not"},
		{"", "address: " + sim.Token, "either abi and name, or signature"},
		{"", transfer + ", abi: abi.json", "either abi and name, or signature"},
		{"", transfer + ", address: 0x12", "40 hex digits"},
		{"", transfer + ", address: []", "leave the key out"},
		{"", transfer + ", address: null", "leave the key out"},
		{"", transfer + ", address: {stream: a}", "column"},
		{"", transfer + ", match: {value: 1}", "with where"},
		{"", transfer + ", match: {to: []}", "from 1 to 1000"},
		{"", transfer + ", match: {to: null}", "from 1 to 1000"},
		{"", transfer + ", match: {to: 7}", "match.to"},
		{"", `signature: "E(uint"`, "the signature ends"},
		{"", "kind: blocks", `did you mean "block"`},
		{"", "kind: null", "not a kind of record"},
		{"", "kind: block, every: 0", "at least 1"},
		{"", "kind: block, address: []", "leave the key out"},
		{"", "kind: block, " + transfer, "means nothing for `kind: block`"},
		{"", transfer + ", failed: true", "it is for `kind: transaction` or `kind: call`"},
		{"", "kind: call, match: {to: 1}", "it is for `kind: log`"},
		{"", "kind: call, from: null", "leave the key out"},
		{"", "kind: call, from: {stream: a, column: b}", "only `address` can name a factory"},
		{"", "kind: transaction, signature: null", "either abi and name, or signature"},
		{"", "kind: transaction, abi: abi.json, name: Note", `no function "Note"`},
		{"", "abi: absent.json, name: E", "absent.json"},
		{"", "abi: abi.json", "the choices are Left, Note"},
		{"", "abi: abi.json, name: Quiet", "give an address"},
		{"", inMenu + "Not", `did you mean "Note"`},
		{"", inMenu + "Set", `"Set(uint8 indexed a)" or "Set(bool indexed a)"`},
		{"", inMenu + `"Set(bool)"`, "say which"},
		{"", inMenu + "Left", "cannot be told apart"},
		{"", transfer + ", with: receipts", `did you mean "receipt"`},
		{"", "kind: block, with: transaction", "belong to no transaction"},
		{"", `kind: block, reads: {a: {signature: "f() returns (bool)"}}`, "needs an address"},
		{"", transfer + `, reads: {a: {signature: "f()"}}`, "returns nothing"},
		{"", transfer + `, reads: {a: {abi: abi.json}}`, "either abi and name, or signature"},
		{"", transfer + `, reads: {a: {abi: abi.json, name: f}}`, `has no function "f"`},
		{"", reading("address: null, args: [1]"), "has no value"},
		{"", reading("address: dta.to, args: [1]"), "neither a path of the record nor an address"},
		{"", reading("address: data.value, args: [1]"), "not an address"},
		{"", reading("gas: 5, args: [1]"), "at least 100000"},
		{"", reading("args: []"), "one value for each input of f(uint8)"},
		{"", reading("args: [256]"), "not a valid uint8"},
		{"", reading("args: [[1]]"), "not a valid uint8"},
		{"", reading("args: [{value: data.value}]"), "not a valid uint8"},
		{"", reading("args: [data]"), "takes uint8"},
		{"", reading("args: [data.valu]"), `did you mean "value"`},
		{"", reading("args: [item]"), "has no `each`"},
		{"", reading("args: [block.number]"), "add it to `with`"},
		{"", reading("args: [reads.a]"), "needs its own result"},
	} {
		_, err := tryOpen(t, offline+c.keys, c.events, menu)
		if _, placed := errors.AsType[*config.Error](err); !placed || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s%s: error = %v, want %q", c.events, c.keys, err, c.want)
		}
	}
}

func TestKeysFollowMeaningNotSpelling(t *testing.T) {
	info := func(events string) source.Info {
		s, err := tryOpen(t, offline, events, menu)
		must(t, err)
		return s.Info()
	}
	a, b := sim.Address(0xa), fmt.Sprintf("0x%040X", 0xb)
	base := info(fmt.Sprintf(`address: [%s, %s], abi: abi.json, name: "Set(uint8)", match: {a: [1, 2]}`, a, b))
	for events, want := range map[string][2]bool{
		fmt.Sprintf(`address: [%s, %s, %s], signature: "event Set( uint8 indexed a )", match: {a: [0x02, 1]}`, strings.ToLower(b), a, a): {true, true},
		fmt.Sprintf(`address: [%s, %s], signature: "Set(uint8 indexed b)", match: {b: [1, 2]}`, a, b):                                    {true, false},
		fmt.Sprintf(`address: [%s, %s], signature: "Set(uint8 indexed a)", match: {a: 1}`, a, b):                                         {false, true},
		`signature: "Set(uint8 indexed a)", match: {a: [1, 2]}`:                                                                          {false, true},
	} {
		other := info(events)
		if got := [2]bool{other.FetchKey == base.FetchKey, other.DecodeKey == base.DecodeKey}; got != want {
			t.Errorf("%s: equal fetch and decode keys = %v, want %v", events, got, want)
		}
	}
	if one := info(inMenu + "Note"); len(one.Columns) != 0 || len(base.Columns) != 1 {
		t.Errorf("default columns are %v for one contract and %v for two", one.Columns, base.Columns)
	}
	if bare := info(`signature: "Set(uint8)"`); len(bare.Warnings) != 1 || len(base.Warnings) != 0 {
		t.Errorf("warnings are %q without indexed and %q with", bare.Warnings, base.Warnings)
	}
}

func TestAnAnonymousEventSkipsItsNeighbours(t *testing.T) {
	node := sim.New(sim.Behaviour{})
	node.Mine(
		sim.Log{Address: sim.Token, Topics: []string{sim.Topic("Set(uint8)"), sim.Word(1)}},
		sim.Log{Address: sim.Token, Topics: []string{sim.Word(1), sim.Word(2)}},
		sim.Log{Address: sim.Token, Data: sim.Data(1)})
	s, err := tryOpen(t, "url: "+serve(t, node), inMenu+"Quiet", menu)
	must(t, err)
	batch, err := s.Fetch(t.Context(), source.Request{To: 1})
	must(t, err)
	var got []string
	for _, raw := range batch.Records {
		record, err := s.Decode(raw)
		got = append(got, fmt.Sprint(record.Value.Field("data"), err))
	}
	if skip := fmt.Sprint(" ", source.ErrSkip); !slices.Equal(got, []string{skip, `{"a":"1","b":"2"} <nil>`, skip}) {
		t.Errorf("outcomes = %q", got)
	}
}

func propose(t *testing.T, node *sim.Node, abiText string) source.Scaffold {
	t.Helper()
	hints := source.Hints{Dir: t.TempDir(), ABI: "abi.json", Addresses: []string{sim.Token}}
	must(t, os.WriteFile(filepath.Join(hints.Dir, hints.ABI), []byte(abiText), 0o644))
	scaffold, err := open(t, node, transfer).Source.(source.Scaffolder).Scaffold(t.Context(), hints)
	must(t, err)
	return scaffold
}

func TestAProposedStartLosesNoLog(t *testing.T) {
	for name, c := range map[string]struct {
		behaviour      sim.Behaviour
		start, warning string
	}{
		"an archive":                {sim.Behaviour{CodeFrom: 400}, "400", ""},
		"pruned state":              {sim.Behaviour{CodeFrom: 900}, "500", ""},
		"pruned state and receipts": {sim.Behaviour{CodeFrom: 900, PrunedBelow: 900}, "", "block 900"},
		"short ranges":              {sim.Behaviour{CodeFrom: 900, MaxBlocks: 5}, "", "block 900"},
	} {
		scaffold := propose(t, sparse(c.behaviour, 1000, 1000, true), `["event Paused()"]`)
		if start, warnings := scaffold.Streams[0].Start, strings.Join(scaffold.Warnings, ""); start != c.start || !strings.Contains(warnings, c.warning) {
			t.Errorf("%s: start %q, with the warnings %q", name, start, warnings)
		}
	}
}

func TestAnEventOfAnUnknownTypeCostsOnlyItsOwnStream(t *testing.T) {
	const text = `["event Moved(uint8 kind)", {"type":"event","name":"Moved","inputs":[{"name":"kind","type":"Ballot.Kind"}]}]`
	scaffold := propose(t, sim.New(sim.Behaviour{}), text)
	if len(scaffold.Streams) != 1 || len(scaffold.Warnings) != 1 || !strings.Contains(scaffold.Warnings[0], "Ballot.Kind") {
		t.Fatalf("scaffold = %+v", scaffold)
	}
	_, err := tryOpen(t, offline, fmt.Sprintf("abi: abi.json, name: %q", scaffold.Streams[0].Selector[1][1]), text)
	must(t, err)
}

func TestEveryProposalOpens(t *testing.T) {
	hints := source.Hints{Dir: t.TempDir(), ABI: "abi.json", Addresses: []string{sim.Token}}
	must(t, os.WriteFile(filepath.Join(hints.Dir, hints.ABI), []byte(menu), 0o644))
	scaffolder := open(t, sim.New(sim.Behaviour{}), transfer).Source.(source.Scaffolder)
	scaffold, err := scaffolder.Scaffold(t.Context(), hints)
	must(t, err)
	var names []string
	for _, stream := range scaffold.Streams {
		keys := []string{"address: " + stream.Addresses[0]}
		for _, pair := range stream.Selector {
			keys = append(keys, fmt.Sprintf("%s: %q", pair[0], pair[1]))
		}
		if s, err := tryOpen(t, offline, strings.Join(keys, ", "), menu); err != nil || !strings.HasPrefix(s.Info().DecodeKey, stream.Comment) {
			t.Errorf("%v does not select its event: %v", stream, err)
		}
		names = append(names, stream.Name)
	}
	if want := []string{"Note", "Set", "Set_2", "Set_3", "Quiet"}; !slices.Equal(names, want) {
		t.Errorf("streams = %q, want %q", names, want)
	}
	_, err = scaffolder.Scaffold(t.Context(), source.Hints{Addresses: []string{sim.Token}})
	wantError(t, err, "give --abi")
}
