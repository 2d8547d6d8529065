package aleo

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

func deployed(programs ...string) *sim.Node {
	node := sim.NewNode(1)
	for _, text := range programs {
		node.Mine(sim.Tx{Deploy: text, Payer: sim.Address(0)})
	}
	return node
}

func callOf(function string, inputs ...string) sim.Call {
	return sim.Call{Program: "a.aleo", Function: function, Inputs: inputs}
}

func executing(calls ...sim.Call) sim.Tx { return sim.Tx{Calls: calls, Payer: sim.Address(0)} }

func TestEachAcceptedCallIsOneRow(t *testing.T) {
	node := deployed("program a.aleo; function pay: input r0 as u64.public; function other:")
	namesake := sim.Call{Program: "b.aleo", Function: "pay", Inputs: []string{"3u64"}}
	rejected := executing(callOf("pay", "4u64"))
	rejected.Rejected = true
	node.Mine(executing(callOf("pay", "1u64"), callOf("other"), callOf("pay", "2u64"), namesake), rejected)
	node.Mine(sim.Tx{Deploy: "program a.aleo;", Payer: sim.Address(0), Rejected: true}, sim.Tx{Calls: []sim.Call{callOf("pay", "5u64")}})
	const config = sources + "streams:\n  pay: {source: aleo, events: {program: a.aleo, name: pay%s}}"
	p := project(t, node, fmt.Sprintf(config, ""))
	for range 2 {
		p.MustRun("run", "--once")
		wantRows(t, p, "SELECT _height, _index, input_0 FROM pay ORDER BY 1, 2", "2|0|1", "2|2|2", "3|100|5")
	}

	before := node.Requests("blocks")
	p.MustRun("run", "--once")
	idle := node.Requests("blocks") - before
	p.WriteFile("indexerd.yaml", fmt.Sprintf(config, ", rejected: true"))
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT input_0, status FROM pay ORDER BY 1", "1|accepted", "2|accepted", "4|rejected", "5|accepted")
	if rebuilding := node.Requests("blocks") - before - idle; rebuilding > idle {
		t.Errorf("the rebuild asked for blocks %d times, and a run with nothing to do %d", rebuilding, idle)
	}
}

func TestEveryNumberIsExact(t *testing.T) {
	values := []string{
		"255u8", "65535u16", "4294967295u32", "18446744073709551615u64", "340282366920938463463374607431768211455u128",
		"-128i8", "-32768i16", "-2147483648i32", "-9223372036854775808i64", "-170141183460469231731687303715884105728i128",
		"8444461749428370424248824938781546531375899335154063827935233455917409239040field", "2group", "9scalar",
	}
	text := "program a.aleo; struct S: small as u32; wide as [i64; 1u32]; function f:"
	var columns, want []string
	for i, literal := range values {
		suffix := strings.TrimLeft(literal, "-0123456789")
		text += fmt.Sprintf(" input r%d as %s.public;", i, suffix)
		columns, want = append(columns, fmt.Sprint("input_", i)), append(want, strings.TrimSuffix(literal, suffix))
	}
	node := sim.NewNode(1)
	node.Skip(1 << 31)
	node.Mine(sim.Tx{Deploy: text + " input r13 as u8.private; output r14 as S.public;"})
	call := callOf("f", append(values, sim.Private)...)
	call.Outputs = []string{sim.Struct("small", "4294967295u32", "wide", "[-1i64]")}
	node.Mine(executing(call))
	p := project(t, node, sources+"streams:\n  f: {source: aleo, events: {program: a.aleo, name: f}}")
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT "+strings.Join(columns, ", ")+" FROM f", strings.Join(want, "|"))
	wantRows(t, p, "SELECT _height, output_0::text FROM f", `2147483650|{"wide": ["-1"], "small": 4294967295}`)
	if got := p.Start().Query("{f {input_3}}"); !strings.Contains(got, `"18446744073709551615"`) {
		t.Errorf("GraphQL gave %s", got)
	}
}

func TestABadValueFailsOnlyWhereItIsUsed(t *testing.T) {
	node := deployed("program a.aleo; function f: input r0 as string.public; input r1 as u8.public;")
	node.Mine(executing(callOf("f", `"a"b"`, "1u8")), executing(callOf("f", "\"ab\x00\"", "2u8")))
	p := project(t, node, sources+`
streams:
  texts: {source: aleo, events: {program: a.aleo, name: f}}
  numbers: {source: aleo, events: {program: a.aleo, name: f}, columns: {n: inputs.1, inputs: inputs}}
`)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT input_0, input_1 FROM texts", "ab\uFFFD00|2")
	wantRows(t, p, "SELECT n, inputs->>0 FROM numbers ORDER BY 1", `1|"a"b"`, "2|ab\uFFFD00")
	if got := p.MustRun("quarantine", "texts").Stdout; strings.Count(got, "invalid Aleo value") != 1 {
		t.Errorf("the quarantine holds %s", got)
	}
}

func TestTenStreamsAskLittleMoreThanOne(t *testing.T) {
	// requests counts the requests for blocks in a backfill, and then for single new blocks.
	requests := func(streams int) (backfill, live int) {
		node := sim.NewNode(1)
		config := sources + "streams:\n"
		var calls []sim.Call
		for i := range streams {
			config += fmt.Sprintf("  s%d: {source: aleo, start: 0, events: {program: p%[1]d.aleo}}\n", i)
			calls = append(calls, sim.Call{Program: fmt.Sprintf("p%d.aleo", i), Function: "f"})
		}
		node.Skip(5000)
		daemon := project(t, node, config).Start()
		mine := func() int {
			head := node.Mine(executing(calls...))
			testkit.Eventually(t, "every stream to reach the head", func() bool {
				all := daemon.Status().Streams
				return len(all) == streams && !slices.ContainsFunc(all, func(s status.Stream) bool { return s.CheckpointHeight < head })
			})
			return node.Requests("blocks")
		}
		backfill = mine()
		for range 10 {
			live = mine() - backfill
		}
		daemon.Stop()
		return backfill, live
	}
	backfill, live := requests(1)
	if tenBackfill, tenLive := requests(10); 10*tenBackfill > 12*backfill || 10*tenLive > 12*live {
		t.Errorf("one stream made %d and %d requests, and ten made %d and %d", backfill, live, tenBackfill, tenLive)
	}
}
