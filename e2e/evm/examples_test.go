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
)

func TestNFTOwnersEqualTheContract(t *testing.T) {
	t.Parallel()
	a, random := startNode(t), rand.New(rand.NewPCG(1, 0))
	collection, token := a.deploy("Collection"), a.deploy("Token")
	a.send(invoke(token, "move(address,address,uint256)", 1, 2, 3))
	for i := range 20 {
		a.send(invoke(collection, "move(address,uint256)", random.IntN(4), i%5))
	}
	a.finalize()
	p := example(t, "evm-nft-owners", a.url)
	p.MustRun("run", "--once")

	var want []string
	held := 0
	for id := range 5 {
		owner := a.view(invoke(collection, "ownerOf(uint256)", id))
		want, held = append(want, fmt.Sprintf("%s|%d|0x%040x|4", collection, id, owner)), held+owner.Sign()
	}
	wantRows(t, p, "SELECT collection, token_id, owner, transfers FROM nfts ORDER BY 2", want...)
	wantRows(t, p, "SELECT sum(tokens) FROM collectors", fmt.Sprint(held))
}

func TestHoldingsEqualTheContract(t *testing.T) {
	t.Parallel()
	a := startNode(t)
	items := a.deploy("Items")
	for i, count := range []int{4, 1, 0, 2, 4, 3, 1, 4} {
		a.send(invoke(items, "move(address,address,uint256,uint256)", 1+i%2, 2-i%2, count, 1000+i*i))
	}
	a.finalize()
	p := example(t, "evm-erc1155", a.url)
	p.MustRun("run", "--once")

	var want []string
	for holder := 1; holder <= 2; holder++ {
		for id := range 4 {
			want = append(want, fmt.Sprintf("%s|%d|%d", sim.Address(holder), id, a.view(invoke(items, "balanceOf(address,uint256)", holder, id))))
		}
	}
	wantRows(t, p, "SELECT holder, id, balance FROM holdings ORDER BY 1, 2", want...)
}

func TestCandles(t *testing.T) {
	t.Parallel()
	const hour = 1_700_002_800
	a := startAnvil(t)
	pair := a.deploy("Pair")
	for _, swap := range []struct{ second, usdc, weth int }{
		{0, 2000e6, 1e18}, {10, 1050e6, 0.5e18}, {20, 3800e6, 2e18}, {3599, 195e6, 0.1e18},
		{3600, 1e6, 0}, {3601, 1e6, 0.0003e18},
	} {
		a.do("evm_setNextBlockTimestamp", hour+swap.second)
		a.send(invoke(pair, "swap(uint256,uint256)", swap.usdc, swap.weth))
	}
	a.finalize()
	p := example(t, "evm-candles", a.url, "PAIR="+pair, "START=0")
	p.MustRun("run", "--once")
	wantRows(t, p, fmt.Sprintf("SELECT extract(epoch FROM hour)::bigint - %d, open, high, low, close, volume, swaps FROM candles ORDER BY 1", hour),
		"0|2000.000000|2100.000000|1900.000000|1950.000000|7045.000000|4",
		"3600|3333.333333|3333.333333|3333.333333|3333.333333|2.000000|2")
}

func TestAFactoryIsFollowedThroughRestartsAndReorgs(t *testing.T) {
	t.Parallel()
	a := startAnvil(t)
	factory := a.deploy("Factory")
	create := func(amount int) transaction { return invoke(factory, "create(uint256)", amount) }
	swap := func(pair, amount int) transaction { return invoke(factory, "swap(uint256,uint256)", pair, amount) }
	p := example(t, "evm-factory", a.url, "FACTORY="+factory, "FOLLOW=latest", "START=0")
	awaitChain := func() {
		t.Helper()
		awaitRows(t, p, logRows("swaps", "amount0_in"), a.logs("Swap(address,uint256,uint256,uint256,uint256,address)", math.MaxInt64)...)
	}
	a.send(create(10))
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT _index, amount0_in FROM swaps ORDER BY 1", "0|10", "2|11")

	a.send(swap(0, 20))
	daemon := p.Start()
	a.send(create(30))
	a.send(swap(1, 40))
	awaitChain()
	a.reorg(2, swap(0, 50), create(60)) // the same child, a block later
	a.send(swap(1, 70))
	awaitChain()

	daemon.Kill()
	a.reorg(3, create(80), create(90), swap(2, 100))
	daemon = p.Start()
	awaitChain()
	if got := daemon.Query("{ pairs(order_by: {number: desc}, limit: 1) { swaps { amount0_in } } }"); strings.Count(got, "amount0_in") != 3 {
		t.Errorf("the last pair's swaps: %s", got)
	}

	a.send(invoke(a.deploy("Pair"), "swap(uint256,uint256)", 110, 1))
	awaitCheckpoint(t, daemon, "swaps", a.head())
	wantRows(t, p, "SELECT count(*) FROM swaps WHERE amount0_in = 110", "0")
}

func TestInitRunsUneditedForEveryKindOfEvent(t *testing.T) {
	t.Parallel()
	a := startNode(t)
	a.mine(5)
	zoo := a.deploy("Zoo")
	a.send(invoke(zoo, "show()"))
	a.finalize()
	artifact, err := json.Marshal(compiled(t, "Zoo"))
	must(t, err)
	p := testkit.NewProject(t, "")
	p.WriteFile("out/Zoo.json", string(artifact))
	p.MustRun("init", "evm", "--url", a.url, "--address", zoo, "--abi", "out/Zoo.json")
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
