package evm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

func TestNFTOwnersEqualTheContract(t *testing.T) {
	t.Parallel()
	a, random := evmkit.Start(t), rand.New(rand.NewPCG(1, 0))
	collection, token := a.Deploy("Collection"), a.Deploy("Token")
	a.Send(evmkit.Invoke(token, "move(address,address,uint256)", 1, 2, 3))
	for i := range 20 {
		a.Send(evmkit.Invoke(collection, "move(address,uint256)", random.IntN(4), i%5))
	}
	a.Finalize()
	p := example(t, "evm-nft-owners", a.URL)
	p.MustRun("run", "--once")

	var want []string
	held := 0
	for id := range 5 {
		owner := a.View(evmkit.Invoke(collection, "ownerOf(uint256)", id))
		want, held = append(want, fmt.Sprintf("%s|%d|0x%040x|4", collection, id, owner)), held+owner.Sign()
	}
	wantRows(t, p, "SELECT collection, token_id, owner, transfers FROM nfts ORDER BY 2", want...)
	wantRows(t, p, "SELECT sum(tokens) FROM collectors", fmt.Sprint(held))
}

func TestHoldingsEqualTheContract(t *testing.T) {
	t.Parallel()
	a := evmkit.Start(t)
	items := a.Deploy("Items")
	for i, count := range []int{4, 1, 0, 2, 4, 3, 1, 4} {
		a.Send(evmkit.Invoke(items, "move(address,address,uint256,uint256)", 1+i%2, 2-i%2, count, 1000+i*i))
	}
	a.Finalize()
	p := example(t, "evm-erc1155", a.URL)
	p.MustRun("run", "--once")

	var want []string
	for holder := 1; holder <= 2; holder++ {
		for id := range 4 {
			want = append(want, fmt.Sprintf("%s|%d|%d", sim.Address(holder), id, a.View(evmkit.Invoke(items, "balanceOf(address,uint256)", holder, id))))
		}
	}
	wantRows(t, p, "SELECT holder, id, balance FROM holdings ORDER BY 1, 2", want...)
}

func TestCandles(t *testing.T) {
	t.Parallel()
	const hour = 1_700_002_800
	a := evmkit.StartAnvil(t)
	uniswap := a.DeployUniswap()
	// The pair sells token1 so cheaply that it accepts each of the prices below.
	pair := uniswap.OpenPair(a.DeployCoin("A", 6), a.DeployCoin("B", 18), 1e6, 9e18)
	for _, swap := range []struct{ second, usdc, weth int }{
		{0, 2000e6, 1e18}, {10, 1050e6, 0.5e18}, {20, 3800e6, 2e18}, {3599, 195e6, 0.1e18},
		{3600, 1e6, 0.0005e18}, {3601, 1e6, 0.0003e18},
	} {
		a.Do("evm_setNextBlockTimestamp", hour+swap.second)
		a.Send(evmkit.Invoke(uniswap.Router, "swapExactly(address,uint256,uint256,uint256,uint256)", pair, swap.usdc, 0, 0, swap.weth))
	}
	a.Finalize()
	p := example(t, "evm-candles", a.URL, "PAIR="+pair, "START=0")
	p.MustRun("run", "--once")
	wantRows(t, p, fmt.Sprintf("SELECT extract(epoch FROM hour)::bigint - %d, open, high, low, close, volume, swaps FROM candles ORDER BY 1", hour),
		"0|2000.000000|2100.000000|1900.000000|1950.000000|7045.000000|4",
		"3600|2000.000000|3333.333333|2000.000000|3333.333333|2.000000|2")
}

func TestAFactoryIsFollowedThroughRestartsAndReorgs(t *testing.T) {
	t.Parallel()
	a := evmkit.StartAnvil(t)
	factory := a.Deploy("Factory")
	create := func(amount int) evmkit.Transaction { return evmkit.Invoke(factory, "create(uint256)", amount) }
	swap := func(pair, amount int) evmkit.Transaction {
		return evmkit.Invoke(factory, "swap(uint256,uint256)", pair, amount)
	}
	p := example(t, "evm-factory", a.URL, "FACTORY="+factory, "FOLLOW=latest", "START=0")
	awaitChain := func() {
		t.Helper()
		awaitRows(t, p, logRows("swaps", "amount0_in"), chainLogs(a, "Swap(address,uint256,uint256,uint256,uint256,address)", math.MaxInt64)...)
	}
	a.Send(create(10))
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT _index, amount0_in FROM swaps ORDER BY 1", "0|10", "2|11")

	a.Send(swap(0, 20))
	daemon := p.Start()
	a.Send(create(30))
	a.Send(swap(1, 40))
	awaitChain()
	a.Reorg(2, swap(0, 50), create(60)) // the same child, a block later
	a.Send(swap(1, 70))
	awaitChain()

	daemon.Kill()
	a.Reorg(3, create(80), create(90), swap(2, 100))
	daemon = p.Start()
	awaitChain()
	if got := daemon.Query("{ pairs(order_by: {number: desc}, limit: 1) { swaps { amount0_in } } }"); strings.Count(got, "amount0_in") != 3 {
		t.Errorf("the last pair's swaps: %s", got)
	}

	a.Send(evmkit.Invoke(a.Deploy("Pair"), "swap(uint256,uint256)", 110, 1))
	awaitCheckpoint(t, daemon, "swaps", a.Head())
	wantRows(t, p, "SELECT count(*) FROM swaps WHERE amount0_in = 110", "0")
}

func TestInitRunsUneditedForEveryKindOfEvent(t *testing.T) {
	t.Parallel()
	a := evmkit.Start(t)
	a.Mine(5)
	zoo := a.Deploy("Zoo")
	a.Send(evmkit.Invoke(zoo, "show()"))
	a.Finalize()
	artifact, err := json.Marshal(evmkit.Compiled(t, "Zoo"))
	must(t, err)
	p := testkit.NewProject(t, "")
	p.WriteFile("out/Zoo.json", string(artifact))
	p.MustRun("init", "evm", "--url", a.URL, "--address", zoo, "--abi", "out/Zoo.json")
	if config := p.ReadFile("indexerd.yaml"); !strings.Contains(config, "start: 6") {
		t.Errorf("the config does not start at the contract's block:\n%s", config)
	}
	p.MustRun("run", "--once")

	wantRows(t, p, "SELECT _height, _index FROM paused", "7|0")
	wantRows(t, p, "SELECT text FROM note ORDER BY _index", "x", "", "ab\uFFFD00")
	wantRows(t, p, "SELECT arg0, arg1::text FROM note_2", "7|true")
	wantRows(t, p, `SELECT "least" = -(2::numeric ^ 255), most = 2::numeric ^ 256 - 1, small, large, selector::text, root FROM extremes`,
		`t|t|-9223372036854775808|18446744073709551615|\xdeadbeef|`+sim.Word(1))
	wantRows(t, p, "SELECT tag, legs::jsonb -> 1, blobs::jsonb FROM nested",
		sim.Topic("abc")+`|{"side": 1, "ticks": [-1, 2], "venue": "é"}|["0xaa", "0x"]`)
	wantRows(t, p, "SELECT a, b, c, d FROM quiet", "1|2|3|4")
}
