package xl1_test

import (
	"fmt"
	"math/big"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/e2e/xl1/devnet"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/xl1"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	withheld = `{"schema":"com.example.move","game":"withheld","n":5}`
	// oddTransfer spells one recipient in three ways, and pays its own sender.
	oddTransfer = `{"onChain":[{"schema":"network.xyo.transfer","transfers":{"bb":"1","0xBB":"0x10","00000000000000000000000000000000000000bb":"0100","7e5f4552091a69125d5dfcb7b8c2659029395bdf":"05"}}]}`
)

func example(t *testing.T, name string, env ...string) *testkit.Project {
	t.Helper()
	p := testkit.NewProject(t, "")
	p.CopyDir(filepath.Join(testkit.Root(t), "examples", name))
	p.Env = env
	return p
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func await(t *testing.T, daemon *testkit.Process, stream, what string, holds func(status.Stream) bool) {
	t.Helper()
	testkit.Eventually(t, what, func() bool { return holds(daemon.Stream(stream)) })
}

func TestRealNode(t *testing.T) {
	node := devnet.Start(t)
	node.SubmitSample(t)
	node.Submit(t, oddTransfer)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *devnet.Node)
	}{
		{"conformance", testConformance},
		{"payloads", testPayloads},
		{"balances", testBalances},
		{"start after a hash", testStartAfterHash},
		{"init", testInit},
		// These come last, since they add to the chain.
		{"applications", testApplications},
		{"a number that was asked for too early", testRefusedNumber},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, node) })
	}
}

func testConformance(t *testing.T, node *devnet.Node) {
	conformance.Test(t, xl1.Driver, fmt.Sprintf(`
sources:
  xl1: {type: xl1, url: %q, datalake: %q, page_size: 5}
streams:
  moves: {source: xl1, events: {schema: com.example.move, json_schema: ../../examples/xl1-payloads/move.schema.json}}
  transfers: {source: xl1, events: {schema: network.xyo.transfer}}
`, node.URL, node.LakeURL))
}

func testPayloads(t *testing.T, node *devnet.Node) {
	p := example(t, "xl1-payloads", node.Env()...)
	const moves = `SELECT game, n, left("from", 4) FROM moves ORDER BY 1, 2, 3`
	valid := []string{
		"g1|1|7e5f", "g1|2|2b5a", "g1|2|6813", "g1|2|7e5f", "g1|3|7e5f", "g1|3|7e5f",
		"g2|1|7e5f", "g2|2|2b5a", "g2|3|6813", "g2|4|2b5a", "nul\ufffd00 é 😀 <&>|7|6813",
	}
	counts := func(quarantined, pending int64) func(status.Stream) bool {
		return func(s status.Stream) bool {
			return s.CaughtUp && s.Counters.Quarantined == quarantined && s.Counters.Pending == pending
		}
	}
	daemon := p.Start()
	await(t, daemon, "moves", "two invalid moves and one pending", counts(2, 1))
	expect(t, p.Rows(moves), valid...)
	if reasons := p.MustRun("quarantine", "moves").Stdout; strings.Count(reasons, "invalid by its JSON Schema") != 2 {
		t.Errorf("the quarantine holds:\n%s", reasons)
	}

	daemon.Kill()
	daemon = p.Start()
	await(t, daemon, "moves", "the move to be pending after a restart", counts(2, 1))
	node.Lake.Store(withheld)
	await(t, daemon, "moves", "the late move", counts(2, 0))
	daemon.Stop()
	p.MustRun("run", "--once")
	expect(t, p.Rows(moves), append(valid, "withheld|5|7e5f")...)
	expect(t, p.Rows(`SELECT n FROM moves WHERE n >= 4 ORDER BY _height, _index`), "4", "5", "7")
	expect(t, p.Rows(`SELECT game, moves, last_n FROM games WHERE game IN ('g1', 'withheld') ORDER BY 1`), "g1|6|3", "withheld|1|5")
}

func testBalances(t *testing.T, node *devnet.Node) {
	p := example(t, "xl1-balances", node.Env()...)
	p.MustRun("run", "--once")
	addresses := p.Rows(`SELECT address FROM balances ORDER BY 1`)
	var balances map[string]string
	testkit.CallRPC(t, node.URL, "accountBalanceViewer_qualifiedAccountBalances", &[]any{&balances}, addresses, struct{}{})
	var want []string
	for _, address := range addresses {
		balance, _ := new(big.Int).SetString(balances[address], 16)
		want = append(want, fmt.Sprint(address, "|", balance))
	}
	expect(t, p.Rows(`SELECT address, greatest(balance, 0) FROM balances ORDER BY 1`), want...)
	expect(t, p.Rows(`SELECT right(address, 2), balance FROM balances WHERE balance BETWEEN 1 AND 10000 ORDER BY 1`), "aa|2562", "bb|273")
	expect(t, p.Rows(`SELECT count(*), sum(balance) FROM balances`), "9|0")
	expect(t, p.Rows(`SELECT count(*), count(DISTINCT _tx) FROM transfers WHERE memo = 'funding' AND _time IS NOT NULL`), "2|1")
}

func testStartAfterHash(t *testing.T, node *devnet.Node) {
	p := testkit.NewProject(t, fmt.Sprintf(`
sources:
  xl1: {type: xl1, url: %q}
streams:
  transfers: {source: xl1, start: %s, events: {schema: network.xyo.transfer}}
`, node.URL, node.Headers(t)[5].Hash))
	p.MustRun("check")
	p.MustRun("run", "--once")
	expect(t, p.Rows(`SELECT min(_height) FROM transfers`), "6")
}

func testRefusedNumber(t *testing.T, node *devnet.Node) {
	next := len(node.Headers(t))
	refuses := func() bool { return testkit.TryRPC(t, node.URL, "blockViewer_blocksByNumber", nil, next, 1) != nil }
	if !refuses() {
		t.Fatal("the node has a block above its head")
	}
	node.Submit(t, oddTransfer)
	if !refuses() {
		t.Fatal("the node no longer repeats its refusal, so the source need not ask by hash")
	}
	p := testkit.NewProject(t, "")
	p.MustRun("init", "xl1", "--url", node.URL)
	p.MustRun("run", "--once")
	expect(t, p.Rows(fmt.Sprintf(`SELECT count(*) FROM transfers WHERE _height = %d AND "to" LIKE '%%00bb'`, next)), "3")
}

func testInit(t *testing.T, node *devnet.Node) {
	p := testkit.NewProject(t, "")
	p.MustRun("init", "xl1", "--url", node.URL)
	p.MustRun("run", "--once")
	expect(t, p.Rows(`SELECT "to", amount FROM transfers WHERE _height = 0`), "7e5f4552091a69125d5dfcb7b8c2659029395bdf|20000000000000000000000")
}
