package evm

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

const transferTopic = "Transfer(address,address,uint256)"

// A namedChain is one of several chains, with a token at an address of its own.
type namedChain struct {
	devNode
	name, token string
}

func startNamedChains(t *testing.T, names ...string) []namedChain {
	t.Helper()
	var chains []namedChain
	for i, name := range names {
		a := startAnvilWith(t, "--chain-id", fmt.Sprint(100+i))
		for range i {
			a.deploy("Token") // moves the next address
		}
		chains = append(chains, namedChain{devNode: a, name: name, token: a.deploy("Token")})
	}
	return chains
}

func (c namedChain) move(from, to, amount int) transaction {
	return invoke(c.token, "move(address,address,uint256)", from, to, amount)
}

func TestOneTokenOnThreeChains(t *testing.T) {
	t.Parallel()
	const holders = 3
	chains, random := startNamedChains(t, "arbitrum", "base", "ethereum"), rand.New(rand.NewPCG(1, 0))
	p := example(t, "evm-multichain", "", "FOLLOW=latest")
	for _, c := range chains {
		p.Env = append(p.Env, strings.ToUpper(c.name)+"_URL="+c.url, strings.ToUpper(c.name)+"_TOKEN="+c.token)
		for i := range 2 * holders {
			c.send(c.move(i%holders, (i+1)%holders, random.IntN(1000)))
		}
	}
	awaitChains := func() {
		t.Helper()
		var balances, leaderboard []string
		for _, c := range chains {
			own := "(SELECT * FROM transfers WHERE _source = '" + c.name + "') AS own"
			awaitRows(t, p, logRows(own, "value"), c.logs(transferTopic, math.MaxInt64)...)
		}
		for holder := range holders {
			total := new(big.Int)
			for _, c := range chains {
				balance := c.view(invoke(c.token, "balanceOf(address)", holder))
				total.Add(total, balance)
				balances = append(balances, fmt.Sprintf("%s|%s|%d", sim.Address(holder), c.name, balance))
			}
			leaderboard = append(leaderboard, fmt.Sprintf("%s|%d", sim.Address(holder), total))
		}
		awaitRows(t, p, "SELECT holder, chain, balance FROM balances ORDER BY 1, 2", balances...)
		awaitRows(t, p, "SELECT holder, balance FROM leaderboard ORDER BY 1", leaderboard...)
	}
	daemon := p.Start()
	awaitChains()

	base, ethereum := chains[1], chains[2]
	base.reorg(2, base.move(0, 2, 5000))
	base.send(base.move(2, 1, 7))
	awaitChains()

	daemon.Kill()
	ethereum.reorg(3, ethereum.move(1, 0, 9000))
	ethereum.mine(1)
	daemon = p.Start()
	awaitChains()

	// Every chain has a row at this position, so only _source tells them apart.
	want := p.Rows("SELECT value FROM transfers_base WHERE _height = 4")[0]
	got := daemon.Query(`{ transfers_by_pk(_height: 4, _index: 0, _source: "base") { value account { chain } } }`)
	if !strings.Contains(got, `{"value":"`+want+`","account":{"chain":"base"}}`) {
		t.Errorf("the transfer of %s on base: %s", want, got)
	}
}

func TestAStreamGainsSourcesAndColumns(t *testing.T) {
	t.Parallel()
	chains := startNamedChains(t, "a", "b")
	a, b := chains[0], chains[1]
	a.send(a.move(1, 2, 10))
	b.send(b.move(3, 4, 20))
	p := testkit.NewProject(t, "")
	configure := func(name, source, columns string) {
		p.WriteFile("indexerd.yaml", fmt.Sprintf(`
sources:
  a: {type: evm, follow: latest, url: %s}
  b: {type: evm, follow: latest, url: %s}
streams:
  %s: {source: %s, events: {signature: %q}, columns: {%s}}
`, a.url, b.url, name, source, transferSignature, columns))
	}
	const senders = "SELECT _source, sender FROM transfers ORDER BY 1"
	want := []string{"a|" + sim.Address(1), "b|" + sim.Address(3)}
	configure("transfers", "a", "sender: data.from, receiver: data.to")
	p.MustRun("run", "--once")

	// The old table holds the view's name until it is pruned. The stream on b has its columns in another order.
	configure("transfers_a", "a", "sender: data.from, receiver: data.to")
	p.MustRun("run", "--once")
	p.MustRun("prune", "--yes")
	configure("transfers", "[a, b]", "receiver: data.to, sender: data.from")
	p.MustRun("run", "--once")
	wantRows(t, p, senders, want...)

	configure("transfers", "[a, b]", "amount: data.value, sender: data.from")
	p.MustRun("run", "--once")
	wantRows(t, p, senders, want...)
	wantRows(t, p, "SELECT sum(amount) FROM transfers", "30")

	configure("transfers", "[b]", "amount: data.value, sender: data.from")
	p.MustRun("run", "--once")
	p.MustRun("prune", "--yes")
	wantRows(t, p, senders, want[1])
}

func TestWhatNamesAStreamOnSeveralChains(t *testing.T) {
	t.Parallel()
	a, b := startAnvilWith(t, "--chain-id", "100"), startAnvilWith(t, "--chain-id", "101")
	// The factories, and so their pairs, have the same address on both chains.
	factory := a.deploy("Factory")
	b.deploy("Factory")
	a.send(invoke(factory, "create(uint256)", 10))
	b.mine(1)
	b.send(invoke(factory, "create(uint256)", 20))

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
`, a.url, b.url, factory, swapSignature, hook))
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
