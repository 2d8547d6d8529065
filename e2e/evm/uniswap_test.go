package evm

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

// A trader sends random transactions to Uniswap's own contracts.
type trader struct {
	evmkit.Node
	uniswap evmkit.Uniswap
	random  *rand.Rand
	pairs   []string
}

// open gives a pair of two coins its first liquidity, in each coin's smallest unit.
func (tr *trader) open(a coin, ofA int, b coin, ofB int) {
	if b.address < a.address {
		ofA, ofB = ofB, ofA
	}
	pair := tr.uniswap.OpenPair(a.address, b.address, ofA, ofB)
	tr.Send(evmkit.Invoke(pair, "approve(address,uint256)", tr.uniswap.Router, int(9e18)))
	tr.pairs = append(tr.pairs, pair)
}

// next returns a trade, a change of liquidity or a gift of shares, of up to a fifth of what there is.
func (tr *trader) next() evmkit.Transaction {
	pair := tr.pairs[tr.random.IntN(len(tr.pairs))]
	percent := 1 + tr.random.Int64N(20)
	part := func(whole int64) int { return int(whole / 100 * percent) }
	reserves := tr.ViewAt(tr.Head(), evmkit.Invoke(pair, "getReserves()"))
	in0, in1 := part(reserves[0].Int64()), part(reserves[1].Int64())
	shares := part(tr.View(evmkit.Invoke(pair, "balanceOf(address)", tr.Account)).Int64())
	return []evmkit.Transaction{
		tr.uniswap.Swap(pair, in0, 0),
		tr.uniswap.Swap(pair, 0, in1),
		tr.uniswap.AddLiquidity(pair, in0, in1),
		tr.uniswap.RemoveLiquidity(pair, shares),
		evmkit.Invoke(pair, "transfer(address,uint256)", tr.random.IntN(3), shares),
	}[tr.random.IntN(5)]
}

func (tr *trader) trade(blocks int) {
	for range blocks {
		tr.Send(tr.next())
	}
}

func TestUniswapEqualsItsReplay(t *testing.T) {
	t.Parallel()
	node := evmkit.StartAnvil(t)
	tr := &trader{Node: node, uniswap: node.DeployUniswap(), random: rand.New(rand.NewPCG(21, 2))}
	coins := []coin{{"", "USDC", 6, 0}, {"", "WETH", 18, 1}, {"", "WBTC", 8, 2}, {"", "WHOLE", 0, 2}, {"", "FAR", 12, 2}}
	for i, c := range coins {
		coins[i].address = node.DeployCoin(c.symbol, c.decimals)
	}
	usdc, weth, wbtc, whole, far := coins[0], coins[1], coins[2], coins[3], coins[4]
	node.Send(evmkit.Invoke(tr.uniswap.Factory, "setFeeTo(address)", 0xfee))
	tr.open(usdc, 2000e6, weth, 1e18)
	tr.open(wbtc, 0.02e8, weth, 0.5e18)
	tr.open(wbtc, 0.02e8, usdc, 1001e6) // about as deep as the pair with WETH, so that the two take turns at setting the price
	tr.open(whole, 7000, weth, 0.1e18)
	tr.open(far, 3e12, whole, 9000)

	p := example(t, "evm-uniswap", node.URL, "FOLLOW=latest", "START=0", "FACTORY="+tr.uniswap.Factory,
		"USDC="+usdc.address, "WETH="+weth.address, "WBTC="+wbtc.address)
	if warnings := p.MustRun("check").Stderr; warnings != "" {
		t.Error(warnings)
	}
	settle := func() {
		t.Helper()
		awaitRows(t, p, marketRows, replayMarket(node, coins).rows()...)
	}
	daemon := p.Start()
	settle()
	// 1 WETH is 2,000 USDC, so 7,000 WHOLE are 200. FAR has no pair with either.
	wantRows(t, p, "SELECT symbol, trim_scale(price) FROM tokens ORDER BY 1", "FAR|", "USDC|1", "WBTC|50050", "WETH|2000", "WHOLE|0.028571428571428571")

	// A pair's events come from its stored rows, since the node alone does not say which pairs there are.
	node.Send(tr.uniswap.Swap(tr.pairs[0], 1e6, 1e6))
	settle()
	awaitCheckpoint(t, daemon, "exchange", node.Head())
	effect := p.MustRun("check", "--block", fmt.Sprint(node.Head()))
	if !strings.Contains(effect.Stderr, "exchange: 2 rows changed, 0 events rejected, after a replay") {
		t.Errorf("a trade should change a pool and a price:\n%s%s", effect.Stdout, effect.Stderr)
	}

	for round := range 6 {
		tr.trade(8)
		if round%2 == 0 {
			settle()
		} else {
			daemon.Kill()
			daemon = p.Start()
		}
		node.Reorg(1+round, tr.next())
		settle()
	}

	// A reorg takes away a pair, and with it FAR's price. Another pair is created in its place.
	tr.open(far, 1e12, usdc, 5e6)
	settle()
	tr.pairs = tr.pairs[:len(tr.pairs)-1]
	node.Reorg(3, tr.uniswap.CreatePair(far.address, weth.address))
	settle()

	// New rules make WBTC the anchor in place of WETH.
	coins[1].tier, coins[2].tier = 2, 1
	p.WriteFile("indexerd.yaml", strings.Replace(p.ReadFile("indexerd.yaml"), "${WETH:", "${WBTC:", 1))
	daemon.Signal(syscall.SIGHUP)
	tr.trade(4)
	settle()
	node.Reorg(2, tr.next())
	settle()
	p.MustRun("verify", "exchange")

	for _, pair := range tr.pairs {
		shares := func(function string, args ...any) string {
			return decimal(inUnits(node.View(evmkit.Invoke(pair, function, args...)), 18))
		}
		wantRows(t, p, fmt.Sprintf("SELECT trim_scale(shares) FROM pools WHERE address = '%s'", pair), shares("totalSupply()"))
		for _, holding := range p.Rows(fmt.Sprintf("SELECT owner, trim_scale(shares) FROM holdings WHERE pool = '%s'", pair)) {
			owner, held, _ := strings.Cut(holding, "|")
			if want := shares("balanceOf(address)", owner); held != want {
				t.Errorf("%s holds %s of %s, and the pair says %s", owner, held, pair, want)
			}
		}
	}
}
