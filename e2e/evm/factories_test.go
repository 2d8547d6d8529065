package evm

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

func TestChildrenOfSeveralColumnsAndStreams(t *testing.T) {
	t.Parallel()
	a := evmkit.StartAnvil(t)
	factory, registry := a.Deploy("Factory"), a.Deploy("Token")
	left, right, stranger := a.Deploy("Pair"), a.Deploy("Pair"), a.Deploy("Pair")
	swap := func(pair string, amount int) evmkit.Transaction {
		return evmkit.Invoke(pair, "swap(uint256,uint256)", amount, 1)
	}
	// A transfer of the registry names two pairs.
	name := func(first, second string) evmkit.Transaction {
		tx := evmkit.Invoke(registry, "move(address,address,uint256)")
		tx.Data += fmt.Sprintf("%064x%064x%064x", evmkit.Number(first), evmkit.Number(second), 0)
		return tx
	}
	streams := func(address string) string {
		return fmt.Sprintf(`
  pairs: {source: chain, events: {address: %s, signature: "PairCreated(address indexed token0, address indexed token1, address pair, uint number)"}}
  named: {source: chain, events: {address: %s, signature: %q}}
  swaps: {source: chain, events: {address: %s, signature: %q}}`, factory, registry, transferSignature, address, swapSignature)
	}
	p := project(t, a.URL, streams("[{stream: pairs, column: pair}, {stream: named, column: [from, to]}]"))
	// A swap of 1 is by a pair that nothing has named yet.
	awaitChain := func() {
		t.Helper()
		all := chainLogs(a, "Swap(address,uint256,uint256,uint256,uint256,address)", math.MaxInt64)
		awaitRows(t, p, logRows("swaps", "amount0_in"), slices.DeleteFunc(all, func(row string) bool { return strings.HasSuffix(row, "|1") })...)
	}
	a.Send(swap(left, 1))
	a.Send(evmkit.Invoke(factory, "create(uint256)", 10))
	a.Send(name(left, left))
	a.Send(swap(left, 20))
	a.Send(swap(right, 1))
	daemon := p.Start()
	awaitChain()

	created := fmt.Sprintf("0x%040x", a.View(evmkit.Invoke(factory, "pairs(uint256)", 0)))
	a.Send(name(created, right))
	a.Send(swap(created, 30))
	a.Send(swap(right, 40))
	a.Send(swap(stranger, 1))
	awaitChain()

	a.Reorg(4, swap(right, 1), swap(created, 50), name(sim.Address(0), stranger), swap(stranger, 60))
	a.Send(evmkit.Invoke(factory, "create(uint256)", 70))
	awaitChain()
	daemon.Stop()
	p.MustRun("verify", "swaps")

	// The order of the columns is no part of the fetch key.
	const fetchKeys = "SELECT fetch_key FROM public_indexerd.datasets ORDER BY 1"
	before := p.Rows(fetchKeys)
	reordered := project(t, a.URL, streams("[{stream: named, column: [to, from, to]}, {stream: pairs, column: pair}]"))
	p.WriteFile("indexerd.yaml", reordered.ReadFile("indexerd.yaml"))
	p.MustRun("run", "--once")
	wantRows(t, p, fetchKeys, before...)
}

func TestMistakesInFactories(t *testing.T) {
	t.Parallel()
	url := serve(t, sim.New(sim.Behaviour{}))
	for address, want := range map[string]string{
		"[{stream: root, column: x}, " + sim.Token + "]":         "address[1]: a list has either addresses or {stream, column}",
		"{stream: root, column: []}":                             "address.column: is empty",
		"{stream: root, column: [x, y]}":                         `root has no column "y"`,
		"[{stream: root, column: x}, {stream: leaf, column: x}]": "would take its addresses from itself",
	} {
		p := project(t, url, `
  root: {source: chain, events: {signature: A(address x)}}
  middle: {source: chain, events: {signature: B(address x), address: `+address+`}}
  leaf: {source: chain, events: {signature: C(address x), address: {stream: middle, column: x}}}`)
		if got := p.Run("check").Stderr; !strings.Contains(got, "indexerd.yaml:5:") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s", address, got)
		}
	}
}

func TestDependantsGoOnWhileTheirFactoryIsRebuilt(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string][2]string{
		"where":     {"where: n < 100", "where: n < 200"},
		"start":     {"start: 2", "start: 0"},
		"addresses": {"address: [", "address: [" + sim.Address(0xf2) + ", "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := sim.New(sim.Behaviour{Finality: 2})
			create := func(factory, pool, n int) sim.Log {
				return sim.Log{Address: sim.Address(factory), Topics: []string{sim.Topic("Created(address,uint256)")}, Data: sim.Data(pool, n)}
			}
			swap := func(pool int) sim.Log { return sim.Transfer(sim.Address(pool), 1, 2, pool) }
			// Each edit lets in one of the pools 10, 11 and 12.
			node.Mine(create(0xf1, 10, 1), swap(10))
			node.Mine(create(0xf1, 11, 150), create(0xf2, 12, 2), create(0xf1, 20, 3), swap(11), swap(12), swap(20))
			node.MineEmpty(5)
			p := project(t, serve(t, node), fmt.Sprintf(`
  pools: {source: chain, start: 2, where: n < 100, events: {address: [%s], signature: "Created(address pool, uint256 n)"}}
  swaps:
    source: chain
    events: {address: {stream: pools, column: pool}, signature: %q}
    extra_columns: {n: {lookup: pools.n, match: {pool: address}, required: true}}`, sim.Address(0xf1), transferSignature))
			p.MustRun("run", "--once")

			// A column of the user's own holds each swap back.
			p.Exec("ALTER TABLE pools ADD mine text; ALTER TABLE swaps ADD mine text")
			rewrite(p, edit[0], edit[1])
			daemon := p.Start()
			node.Mine(create(0xf1, 21, 4), swap(21), swap(20))
			const swaps = "SELECT value, n FROM swaps ORDER BY _height, _index"
			awaitRows(t, p, swaps, "20|3", "21|4", "20|3")
			node.Reorg(1, []sim.Log{create(0xf1, 22, 5), swap(21), swap(22)}, nil)
			awaitRows(t, p, swaps, "20|3", "22|5")
			awaitStream(t, daemon, "swaps", "to be rebuilt while it goes on", func(s status.Stream) bool { return s.Rebuilding && !s.StandingStill })

			// The factory's new table names an address that the old table of the child lacks.
			p.Exec("ALTER TABLE pools DROP mine")
			awaitStream(t, daemon, "swaps", "to stand still", func(s status.Stream) bool { return s.StandingStill })
			wantRows(t, p, swaps, "20|3", "22|5")
			p.Exec("ALTER TABLE swaps DROP mine")
			awaitRows(t, p, swaps, map[string]string{"where": "11|150", "start": "10|1", "addresses": "12|2"}[name], "20|3", "22|5")
		})
	}
}
