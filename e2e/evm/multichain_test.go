package evm

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

const transferTopic = "Transfer(address,address,uint256)"

// A namedChain is one of several chains, with a token at an address of its own.
type namedChain struct {
	evmkit.Node
	name, token string
}

func startNamedChains(t *testing.T, names ...string) []namedChain {
	t.Helper()
	var chains []namedChain
	for i, name := range names {
		// Only one chain is geth's, since all of those have one id.
		start := evmkit.Start
		if i > 0 {
			start = func(t *testing.T) evmkit.Node { return evmkit.StartAnvil(t, "--chain-id", fmt.Sprint(100+i)) }
		}
		a := start(t)
		for range i {
			a.Deploy("Token") // moves the next address
		}
		chains = append(chains, namedChain{Node: a, name: name, token: a.DeployCoin("USD", 6)})
	}
	return chains
}

func (c namedChain) mint(to, amount int) evmkit.Transaction {
	return evmkit.Invoke(c.token, "mint(address,uint256)", to, amount)
}

func (c namedChain) move(from, to, amount int) evmkit.Transaction {
	return evmkit.Invoke(c.token, "move(address,address,uint256)", from, to, amount)
}

func TestAStreamGainsSourcesAndColumns(t *testing.T) {
	t.Parallel()
	chains := startNamedChains(t, "a", "b")
	a, b := chains[0], chains[1]
	a.Send(a.mint(1, 10))
	b.Send(b.mint(3, 20))
	p := testkit.NewProject(t, "")
	configure := func(name, source, columns string) {
		p.WriteFile("indexerd.yaml", fmt.Sprintf(`
sources:
  a: {type: evm, follow: latest, url: %s}
  b: {type: evm, follow: latest, url: %s}
streams:
  %s: {source: %s, events: {signature: %q}, columns: {%s}}
`, a.URL, b.URL, name, source, transferSignature, columns))
	}
	const receivers = "SELECT _source, receiver FROM transfers ORDER BY 1"
	want := []string{"a|" + sim.Address(1), "b|" + sim.Address(3)}
	configure("transfers", "a", "sender: data.from, receiver: data.to")
	p.MustRun("run", "--once")

	// The old table holds the view's name until it is pruned. The stream on b has its columns in another order.
	configure("transfers_a", "a", "sender: data.from, receiver: data.to")
	p.MustRun("run", "--once")
	p.MustRun("prune", "--yes")
	configure("transfers", "[a, b]", "receiver: data.to, sender: data.from")
	p.MustRun("run", "--once")
	wantRows(t, p, receivers, want...)

	configure("transfers", "[a, b]", "amount: data.value, receiver: data.to")
	p.MustRun("run", "--once")
	wantRows(t, p, receivers, want...)
	wantRows(t, p, "SELECT sum(amount) FROM transfers", "30")

	configure("transfers", "[b]", "amount: data.value, receiver: data.to")
	p.MustRun("run", "--once")
	p.MustRun("prune", "--yes")
	wantRows(t, p, receivers, want[1])
}

func TestWhatNamesAStreamOnSeveralChains(t *testing.T) {
	t.Parallel()
	a, b := evmkit.StartAnvil(t, "--chain-id", "100"), evmkit.StartAnvil(t, "--chain-id", "101")
	// The factories, and so their pairs, have the same address on both chains.
	factory := a.Deploy("Factory")
	b.Deploy("Factory")
	a.Send(evmkit.Invoke(factory, "create(uint256)", 10))
	b.Mine(1)
	b.Send(evmkit.Invoke(factory, "create(uint256)", 20))

	var mu sync.Mutex
	var posted []string
	hook := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct {
			Stream string `json:"stream"`
			Rows   []struct {
				Amount string `json:"amount"`
			} `json:"rows"`
		}
		if err := json.UnmarshalRead(r.Body, &message); err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, row := range message.Rows {
			posted = append(posted, message.Stream+" "+row.Amount)
		}
	}))
	p := testkit.NewProject(t, fmt.Sprintf(`
sources:
  a: {type: evm, follow: latest, url: %s}
  b-test: {type: evm, follow: latest, url: %s}
streams:
  pairs:
    source: [a, b-test]
    events: {address: %s, signature: "PairCreated(address indexed token0, address indexed token1, address pair, uint number)"}
  swaps:
    source: [a, b-test]
    events: {address: {stream: pairs, column: pair}, signature: %q}
    columns: {address: address, amount: data.amount0In}
    relations:
      pair: {column: address, references: pairs.pair, reverse: swaps}
rollups:
  totals:
    - {from: swaps, where: "_source <> 'a'", by: {chain: upper(_source)}, sum: {volume: amount * length(_source)}, max: {most: amount}}
webhooks:
  hook: {stream: swaps, url: %s, history: true, where: "_source = 'a' OR amount = 21"}
`, a.URL, b.URL, factory, swapSignature, hook))
	daemon := p.Start()
	awaitRows(t, p, "SELECT _source, amount FROM swaps ORDER BY 2", "a|10", "a|11", "b-test|20", "b-test|21")
	awaitRows(t, p, "SELECT chain, volume, most FROM totals", "B-TEST|246|21")
	testkit.Eventually(t, "the webhook's rows", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return slices.Equal(slices.Sorted(slices.Values(posted)), []string{"swaps_a 10", "swaps_a 11", "swaps_b_test 21"})
	})
	for query, want := range map[string]string{
		`{ pairs(where: {_source: {_eq: "a"}}) { swaps { amount } } }`: `[{"swaps":[{"amount":"10"},{"amount":"11"}]}]`,
		`{ swaps(where: {amount: {_eq: 20}}) { pair { _source } } }`:   `[{"pair":{"_source":"b-test"}}]`,
		`{ pairs_b_test { swaps { amount } } }`:                        `[{"swaps":[{"amount":"20"},{"amount":"21"}]}]`,
	} {
		testkit.Eventually(t, query, func() bool { return strings.Contains(daemon.Query(query), want) })
	}
}

const swapSignature = "Swap(address indexed sender, uint amount0In, uint amount1In, uint amount0Out, uint amount1Out, address indexed to)"

func TestAMistakeOnSeveralChainsIsToldOnceWithItsLine(t *testing.T) {
	t.Parallel()
	url := serve(t, sim.New(sim.Behaviour{}))
	for streams, want := range map[string]string{
		"t: {source: [a, b], events: {signature: A(uint x)}, columns: {y: data.y}}":                                                         "indexerd.yaml:3: streams.t.columns.y:",
		"t: {source: [a, b], events: {signature: A(uint x)},\n  per_source: {b: {events: {address: 1}}}}":                                   "indexerd.yaml:4: streams.t.per_source.b.events.address:",
		"t: {source: [a], events: {signature: A(address x)}},\n  u: {source: b, events: {signature: B(), address: {stream: t, column: x}}}": "indexerd.yaml:4: streams.u.events: t is not on the source b",
	} {
		p := testkit.NewProject(t, fmt.Sprintf("sources: {a: {type: evm, url: %q}, b: {type: evm, url: %[1]q}}\nstreams: {\n  %s}", url, streams))
		if got := p.Run("check").Stderr; strings.Count(got, want) != 1 {
			t.Errorf("%s: got %s", streams, got)
		}
	}
}
