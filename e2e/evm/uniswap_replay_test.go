package evm

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

// This file states the rules of the example evm-uniswap again, in Go, over the node's own logs.

const nobody = "0x0000000000000000000000000000000000000000"

// A coin is what the test knows of a token that it deployed.
type coin struct {
	address, symbol string
	decimals, tier  int
}

type pricedCoin struct {
	coin
	price *big.Rat // nil while unknown
}

type pool struct {
	coins          [2]*pricedCoin
	reserves       [2]*big.Rat
	shares, volume *big.Rat
	holdings       map[string]*big.Rat
}

// A market is the state of the exchange.
type market struct {
	deployed []coin
	coins    map[string]*pricedCoin
	pools    map[string]*pool
	trades   []string
}

func replayMarket(node evmkit.Node, deployed []coin) *market {
	m := &market{deployed: deployed, coins: map[string]*pricedCoin{}, pools: map[string]*pool{}}
	type event struct {
		evmkit.Log
		apply func(evmkit.Log)
	}
	var events []event
	for signature, apply := range map[string]func(evmkit.Log){
		"PairCreated(address,address,address,uint256)":          m.create,
		"Sync(uint112,uint112)":                                 m.sync,
		"Swap(address,uint256,uint256,uint256,uint256,address)": m.swap,
		"Transfer(address,address,uint256)":                     m.transfer,
	} {
		for _, log := range node.Logs(signature) {
			events = append(events, event{log, apply})
		}
	}
	slices.SortFunc(events, func(a, b event) int {
		return cmp.Or(cmp.Compare(a.Height(), b.Height()), evmkit.Number(a.Index).Cmp(evmkit.Number(b.Index)))
	})
	for _, e := range events {
		e.apply(e.Log)
	}
	return m
}

func topicAddress(log evmkit.Log, i int) string { return evmkit.Address(evmkit.Number(log.Topics[i])) }

func inUnits(amount *big.Int, decimals int) *big.Rat {
	return new(big.Rat).SetFrac(amount, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(decimals)), nil))
}

func (m *market) create(log evmkit.Log) {
	p := &pool{reserves: [2]*big.Rat{{}, {}}, shares: &big.Rat{}, volume: &big.Rat{}, holdings: map[string]*big.Rat{}}
	for side := range p.coins {
		address := topicAddress(log, 1+side)
		if m.coins[address] == nil {
			c := &pricedCoin{coin: m.deployed[slices.IndexFunc(m.deployed, func(c coin) bool { return c.address == address })]}
			if c.tier == 0 {
				c.price = big.NewRat(1, 1)
			}
			m.coins[address] = c
		}
		p.coins[side] = m.coins[address]
	}
	m.pools[evmkit.Address(evmkit.Words(log.Data)[0])] = p
}

// sidesByTier returns 0 and 1, with the side of the lower tier first.
func (p *pool) sidesByTier() []int {
	if p.coins[1].tier < p.coins[0].tier {
		return []int{1, 0}
	}
	return []int{0, 1}
}

func (m *market) sync(log evmkit.Log) {
	p := m.pools[log.Address]
	for side, reserve := range evmkit.Words(log.Data) {
		p.reserves[side] = inUnits(reserve, p.coins[side].decimals)
	}
	for _, side := range p.sidesByTier() {
		if p.coins[side].tier > 0 {
			m.reprice(p.coins[side])
		}
	}
}

func (m *market) reprice(c *pricedCoin) {
	c.price = nil
	deepest := &big.Rat{}
	for _, address := range slices.Sorted(maps.Keys(m.pools)) {
		p := m.pools[address]
		side := slices.Index(p.coins[:], c)
		if side < 0 {
			continue
		}
		anchor := p.coins[1-side]
		if anchor.tier >= c.tier || anchor.price == nil {
			continue
		}
		dollars := new(big.Rat).Mul(anchor.price, p.reserves[1-side])
		if dollars.Cmp(deepest) > 0 {
			deepest = dollars
			exact := new(big.Rat).Quo(dollars, p.reserves[side])
			scaled := new(big.Int).Mul(exact.Num(), big.NewInt(1e18))
			c.price = inUnits(scaled.Quo(scaled, exact.Denom()), 18)
		}
	}
}

func (m *market) swap(log evmkit.Log) {
	p, words := m.pools[log.Address], evmkit.Words(log.Data)
	var gained [2]*big.Rat
	for side := range gained {
		gained[side] = inUnits(new(big.Int).Sub(words[side], words[2+side]), p.coins[side].decimals)
	}
	m.trades = append(m.trades, fmt.Sprintf("%d|%s|%s|%s", log.Height(), log.Address, decimal(gained[0]), decimal(gained[1])))
	side := p.sidesByTier()[0]
	if anchor := p.coins[side]; anchor.tier < 2 && anchor.price != nil {
		dollars := new(big.Rat).Mul(gained[side], anchor.price)
		p.volume.Add(p.volume, dollars.Abs(dollars))
	}
}

func (m *market) transfer(log evmkit.Log) {
	p := m.pools[log.Address]
	if p == nil {
		return // a coin's own transfer
	}
	from, to, amount := topicAddress(log, 1), topicAddress(log, 2), inUnits(evmkit.Number(log.Data), 18)
	if from == nobody {
		p.shares.Add(p.shares, amount)
	} else {
		p.holding(from).Sub(p.holding(from), amount)
	}
	if from == log.Address && to == nobody {
		p.shares.Sub(p.shares, amount)
	} else {
		p.holding(to).Add(p.holding(to), amount)
	}
}

func (p *pool) holding(owner string) *big.Rat {
	if p.holdings[owner] == nil {
		p.holdings[owner] = &big.Rat{}
	}
	return p.holdings[owner]
}

// decimal spells a number exactly, as trim_scale does, and nil as NULL.
func decimal(n *big.Rat) string {
	if n == nil {
		return ""
	}
	places, _ := n.FloatPrec()
	return n.FloatString(places)
}

// marketRows gives what a market's rows give.
const marketRows = `SELECT row FROM (
	SELECT concat_ws('|', address, symbol, tier, coalesce(trim_scale(price)::text, '')) FROM tokens
	UNION ALL SELECT concat_ws('|', address, token0, token1, trim_scale(reserve0), trim_scale(reserve1), trim_scale(shares), trim_scale(volume)) FROM pools
	UNION ALL SELECT concat_ws('|', owner, pool, trim_scale(shares)) FROM positions
	UNION ALL SELECT concat_ws('|', _height, address, trim_scale(amount0), trim_scale(amount1)) FROM swaps
) AS everything (row) ORDER BY row COLLATE "C"`

func (m *market) rows() []string {
	rows := slices.Clone(m.trades)
	add := func(columns ...string) { rows = append(rows, strings.Join(columns, "|")) }
	for _, c := range m.coins {
		add(c.address, c.symbol, fmt.Sprint(c.tier), decimal(c.price))
	}
	for address, p := range m.pools {
		add(address, p.coins[0].address, p.coins[1].address, decimal(p.reserves[0]), decimal(p.reserves[1]), decimal(p.shares), decimal(p.volume))
		for owner, shares := range p.holdings {
			if shares.Sign() != 0 {
				add(owner, address, decimal(shares))
			}
		}
	}
	slices.Sort(rows)
	return rows
}
