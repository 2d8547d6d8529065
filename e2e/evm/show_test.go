package evm

// These tests run the examples that need more than logs against Uniswap V2 and OpenZeppelin's tokens, and compare
// the tables with the node's own answers. Only anvil can replace blocks, so on geth the same transactions extend the chain.

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

const (
	pairCreatedTopic = "PairCreated(address,address,address,uint256)"
	swapTopic        = "Swap(address,uint256,uint256,uint256,uint256,address)"
)

// fork replaces the newest blocks with some transactions, or adds the transactions where the node cannot fork.
func fork(node evmkit.Node, depth int, transactions ...evmkit.Transaction) {
	node.T.Helper()
	if node.CanReorg() {
		node.Reorg(depth, transactions...)
		return
	}
	for _, tx := range transactions {
		node.Attempt(tx)
	}
}

func TestPairsHaveTheirTokensSymbolsAndSwapsTheirTraders(t *testing.T) {
	t.Parallel()
	node := evmkit.Start(t)
	uniswap := node.DeployUniswap()
	usd, eth, btc := node.DeployCoin("USD", 6), node.DeployCoin("ETH", 18), node.DeployCoin("BTC", 8)
	old, reverter, looper, noCode := node.Deploy("OldCoin"), node.Deploy("Reverter"), node.Deploy("Looper"), sim.Address(0x1234)
	described := map[string]string{usd: "USD|6", eth: "ETH|18", btc: "BTC|8", old: "MKR|18", reverter: "null|-1", looper: "null|-1", noCode: "null|-1"}
	pair := uniswap.OpenPair(usd, eth, 1e9, 1e9)
	for i, token := range []string{old, reverter, looper, noCode} {
		node.Send(uniswap.CreatePair(token, usd))
		node.Send(uniswap.Swap(pair, 1000+i, 0))
	}
	p := example(t, "evm-reads", node.URL, "FACTORY="+uniswap.Factory, "FOLLOW=latest", "START=0")
	awaitChain := func() {
		t.Helper()
		var pairs, swaps []string
		for _, created := range node.Logs(pairCreatedTopic) {
			token := func(topic int) string { return described[evmkit.Address(evmkit.Number(created.Topics[topic]))] }
			pairs = append(pairs, strings.Join([]string{evmkit.Address(evmkit.Words(created.Data)[0]), token(1), token(2), node.Account}, "|"))
		}
		for _, swap := range node.Logs(swapTopic) {
			reserves := node.ViewAt(swap.Height(), evmkit.Invoke(swap.Address, "getReserves()"))
			swaps = append(swaps, fmt.Sprintf("%s|%s|%s|%s|%d|%d", swap.Tx, swap.Address, uniswap.Router, node.Account, reserves[0], reserves[1]))
		}
		awaitRows(t, p, `SELECT pair, coalesce(symbol0, 'null'), coalesce(decimals0, -1), coalesce(symbol1, 'null'), coalesce(decimals1, -1), creator
			FROM pairs ORDER BY _height`, pairs...)
		awaitRows(t, p, "SELECT _tx, address, sender, trader, reserve0, reserve1 FROM swaps ORDER BY _height", swaps...)
	}
	daemon := p.Start()
	awaitChain()

	fork(node, 4, uniswap.Swap(pair, 0, 5000), uniswap.CreatePair(looper, old))
	node.Send(uniswap.Swap(uniswap.OpenPair(btc, eth, 1e6, 1e8), 300, 0))
	awaitChain()
	daemon.Stop()
	node.Finalize()
	p.MustRun("run", "--once")
	p.MustRun("verify", "pairs")
	p.MustRun("verify", "swaps")
}

func TestASharePriceFollowsTheVault(t *testing.T) {
	t.Parallel()
	node := evmkit.Start(t)
	node.Mine(1)
	coin := node.DeployCoin("USD", 6)
	vault := node.Deploy("Vault", coin)
	deployed := node.Head()
	earn := func(amount int) evmkit.Transaction {
		return evmkit.Invoke(coin, "mint(address,uint256)", vault, amount)
	}
	deposit := func(amount int) evmkit.Transaction {
		return evmkit.Invoke(vault, "deposit(uint256,address)", amount, node.Account)
	}
	node.Send(evmkit.Invoke(coin, "mint(address,uint256)", node.Account, int(1e9)))
	node.Send(evmkit.Invoke(coin, "approve(address,uint256)", vault, int(1e9)))
	for round := range 3 {
		node.Send(deposit(1e6))
		node.Send(earn(7777 + round))
	}
	p := example(t, "evm-vault", node.URL, "VAULT="+vault, "EVERY=2", "FOLLOW=latest")
	awaitPrices := func() {
		t.Helper()
		var want []string
		for height := int64(0); height <= node.Head(); height += 2 {
			if height < deployed {
				want = append(want, fmt.Sprintf("%d|-1|-1", height))
				continue
			}
			price := node.ViewAt(height, evmkit.Invoke(vault, "convertToAssets(uint256)", int(1e18)))[0]
			want = append(want, fmt.Sprintf("%d|%d|6", height, price))
		}
		awaitRows(t, p, "SELECT _height, coalesce(assets, -1), coalesce(decimals, -1) FROM share_prices ORDER BY 1", want...)
	}
	p.Start()
	awaitPrices()
	wantRows(t, p, "SELECT count(DISTINCT assets) > 2 FROM share_prices", "t")
	fork(node, 4, earn(100), deposit(5e6), earn(300))
	node.Send(earn(1))
	awaitPrices()
}

func TestAllowancesEqualTheTokensAfterTransferFrom(t *testing.T) {
	t.Parallel()
	node := evmkit.Start(t)
	coin := node.DeployCoin("USD", 6)
	vault := node.Deploy("Vault", coin)
	owners := []string{sim.Address(1), sim.Address(2), node.Account}
	for _, owner := range owners {
		node.Send(evmkit.Invoke(coin, "mint(address,uint256)", owner, int(1e9)))
	}
	node.Send(evmkit.Invoke(coin, "approveFor(address,uint256)", owners[0], 1000))
	node.Send(evmkit.Invoke(coin, "approveFor(address,uint256)", owners[1], 2000))
	node.Send(evmkit.Invoke(coin, "approve(address,uint256)", vault, 3000))
	spend := func(owner, amount int) evmkit.Transaction {
		return evmkit.Invoke(coin, "transferFrom(address,address,uint256)", owner, 3, amount)
	}
	// Here the spender is the vault, which neither the Transfer nor the transaction names as such.
	deposit := func(amount int) evmkit.Transaction {
		return evmkit.Invoke(vault, "deposit(uint256,address)", amount, 3)
	}
	node.Send(spend(1, 10))
	node.Attempt(spend(1, 5000))
	node.Send(deposit(30))
	node.Send(spend(2, 20))

	p := example(t, "evm-allowances", node.URL, "TOKEN="+coin, "FOLLOW=latest", "START=0")
	awaitAllowances := func() {
		t.Helper()
		var want []string
		for i, spender := range []string{node.Account, node.Account, vault} {
			allowance := node.View(evmkit.Invoke(coin, "allowance(address,address)", owners[i], spender))
			want = append(want, fmt.Sprintf("%s|%s|%d", owners[i], spender, allowance))
		}
		awaitRows(t, p, "SELECT owner, spender, remaining FROM allowances ORDER BY 1", want...)
	}
	p.Start()
	awaitAllowances()
	wantRows(t, p, "SELECT remaining FROM allowances ORDER BY owner", "990", "1980", "2970")
	fork(node, 2, spend(1, 400))
	node.Send(deposit(700))
	awaitAllowances()
}

// tipsEarned is what the node's account has been paid as the miner of blocks, which it is on geth.
func tipsEarned(node evmkit.Node) *big.Int {
	total := new(big.Int)
	for height := range node.Head() + 1 {
		block := fmt.Sprintf("%#x", height)
		if memberOf(node, "miner", "eth_getBlockByNumber", block, false) != node.Account {
			continue
		}
		baseFee := evmkit.Number(memberOf(node, "baseFeePerGas", "eth_getBlockByNumber", block, false))
		for _, receipt := range evmkit.Call[[]map[string]any](node, "eth_getBlockReceipts", block) {
			tip := new(big.Int).Sub(evmkit.Number(receipt["effectiveGasPrice"].(string)), baseFee)
			total.Add(total, tip.Mul(tip, evmkit.Number(receipt["gasUsed"].(string))))
		}
	}
	return total
}

func TestAWalletsHistoryAddsUpToItsBalance(t *testing.T) {
	c := newCourierChain(t, evmkit.Start)
	c.runErrands(c.Account)
	c.runErrands(friend)
	p := example(t, "evm-wallet", c.URL, "WALLET="+c.Account, "FOLLOW=latest")
	daemon := p.Start()
	awaitHead := func() {
		t.Helper()
		awaitRows(t, p, sentRows, transactionsOf(c.Node)...)
		balance := fmt.Sprintf("SELECT %s + %s + (%s) - sum(gas_fee) FROM sent", balanceAt(c.Node, c.Account, "0x0"), tipsEarned(c.Node), netOf("payments", c.Account))
		awaitRows(t, p, balance, balanceAt(c.Node, c.Account, "latest").String())
	}
	awaitHead()
	fork(c.Node, 5, c.errand(7, "regret", c.Account), c.errand(70, "relay", c.second, c.Account))
	awaitHead()
	c.Send(c.errand(700, "bequeath", c.Account))
	fork(c.Node, 1, c.errand(7000, "forgive", c.second, c.Account))
	awaitHead()
	daemon.Stop()
	c.Finalize()
	p.MustRun("run", "--once")
	p.MustRun("verify", "payments")
	p.MustRun("verify", "sent")
}

func TestOneTokenOnThreeChains(t *testing.T) {
	t.Parallel()
	const holders = 3
	chains, random := startNamedChains(t, "arbitrum", "base", "ethereum"), rand.New(rand.NewPCG(1, 0))
	p := example(t, "evm-multichain", "", "FOLLOW=latest")
	for _, c := range chains {
		p.Env = append(p.Env, strings.ToUpper(c.name)+"_URL="+c.URL, strings.ToUpper(c.name)+"_TOKEN="+c.token)
		for holder := range holders {
			c.Send(c.mint(1+holder, 10_000+random.IntN(1000)))
		}
		for i := range holders {
			c.Send(c.move(1+i, 1+(i+1)%holders, random.IntN(1000)))
		}
	}
	awaitChains := func() {
		t.Helper()
		var balances, leaderboard []string
		for _, c := range chains {
			own := "(SELECT * FROM transfers WHERE _source = '" + c.name + "') AS own"
			awaitRows(t, p, logRows(own, "value"), chainLogs(c.Node, transferTopic, math.MaxInt64)...)
		}
		for holder := 1; holder <= holders; holder++ {
			total := new(big.Int)
			for _, c := range chains {
				balance := c.View(evmkit.Invoke(c.token, "balanceOf(address)", holder))
				total.Add(total, balance)
				balances = append(balances, fmt.Sprintf("%s|%s|%d", sim.Address(holder), c.name, balance))
			}
			leaderboard = append(leaderboard, fmt.Sprintf("%s|%d", sim.Address(holder), total))
		}
		// The zero address, which mints come from, owes the whole supply.
		awaitRows(t, p, "SELECT holder, chain, balance FROM balances WHERE balance > 0 ORDER BY 1, 2", balances...)
		awaitRows(t, p, "SELECT holder, balance FROM leaderboard WHERE balance > 0 ORDER BY 1", leaderboard...)
	}
	daemon := p.Start()
	awaitChains()

	base, ethereum := chains[1], chains[2]
	fork(base.Node, 2, base.move(1, 3, 5000))
	base.Send(base.move(3, 2, 7))
	awaitChains()

	daemon.Kill()
	fork(ethereum.Node, 3, ethereum.move(2, 1, 9000))
	ethereum.Mine(1)
	daemon = p.Start()
	awaitChains()

	// Every chain has a row at this position, so only _source tells them apart.
	want := p.Rows("SELECT value FROM transfers_base WHERE _height = 4")[0]
	got := daemon.Query(`{ transfers_by_pk(_height: 4, _index: 0, _source: "base") { value account { chain } } }`)
	if !strings.Contains(got, `{"value":"`+want+`","account":{"chain":"base"}}`) {
		t.Errorf("the transfer of %s on base: %s", want, got)
	}
}
