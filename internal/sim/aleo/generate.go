package aleo

import (
	_ "embed"
	"fmt"
	"math/rand/v2"
)

// MoneyMarket is the id of the lending program on a generated chain.
const MoneyMarket = "money_market.aleo"

//go:embed money_market.aleo
var moneyMarketText string

const assets = 4

// A Generator mines transfers of credits, and the deposits and loans of a money market.
type Generator struct {
	// MarketEvery, unless 0, makes the market quiet: it is called once in so many blocks, on average.
	MarketEvery int64

	node     *Node
	random   *rand.Rand
	accounts int
	balances map[string]uint64
	holdings map[[2]string]holding // by account and asset; a reserve has no account
}

type holding struct{ supplied, borrowed uint64 }

func (h holding) String() string {
	return Struct("supplied", fmt.Sprint(h.supplied, "u128"), "borrowed", fmt.Sprint(h.borrowed, "u128"))
}

// NewGenerator funds the accounts, and deploys the money market a few blocks later.
func NewGenerator(node *Node, accounts int) *Generator {
	g := &Generator{
		node: node, random: rand.New(rand.NewPCG(node.seed, 0)), accounts: accounts,
		balances: map[string]uint64{}, holdings: map[[2]string]holding{},
	}
	const funds = 1 << 55 // too much for a float
	txs := make([]Tx, accounts)
	for i := range txs {
		to, amount := Address(i), fmt.Sprint(uint64(funds), "u64")
		txs[i] = Tx{Calls: []Call{{credits, "transfer_private_to_public", []string{Record, to, amount}, []string{Record}, []string{to, amount}}}}
		txs[i].Writes = []Write{g.credit(to, funds)}
	}
	node.Mine(txs...)
	node.Skip(3)
	node.Mine(g.paid(Address(0), Tx{Deploy: moneyMarketText}))
	return g
}

// Mine adds blocks with density transactions each, on average.
func (g *Generator) Mine(blocks int64, density float64) {
	for range blocks {
		txs := make([]Tx, int(density+g.random.Float64()))
		for i := range txs {
			sender := Address(g.random.IntN(g.accounts))
			if g.random.IntN(2) == 0 || g.MarketEvery > 0 {
				txs[i] = g.paid(sender, g.transfer(sender))
			} else {
				txs[i] = g.paid(sender, g.lend(sender))
			}
		}
		if g.MarketEvery > 0 && g.random.Int64N(g.MarketEvery) == 0 {
			sender := Address(g.random.IntN(g.accounts))
			txs = append(txs, g.paid(sender, g.lend(sender)))
		}
		g.node.Mine(txs...)
	}
}

func (g *Generator) credit(account string, amount int64) Write {
	g.balances[account] += uint64(amount)
	return Write{credits, "account", account, fmt.Sprint(g.balances[account], "u64")}
}

func (g *Generator) paid(payer string, tx Tx) Tx {
	tx.Payer, tx.Writes = payer, append(tx.Writes, g.credit(payer, -Fee))
	return tx
}

func (g *Generator) transfer(from string) Tx {
	to, amount := Address(g.random.IntN(g.accounts)), g.random.Int64N(1e9)
	if g.random.IntN(20) == 0 {
		amount = 1 << 62
	}
	text := fmt.Sprint(amount, "u64")
	tx := Tx{Calls: []Call{{Program: credits, Function: "transfer_public", Inputs: []string{to, text}, Finalize: []string{from, to, text}}}}
	tx.Rejected = uint64(amount) > g.balances[from]
	if !tx.Rejected {
		tx.Writes = []Write{g.credit(from, -amount), g.credit(to, amount)}
	}
	return tx
}

// lend does what money_market.aleo does.
func (g *Generator) lend(account string) Tx {
	asset, amount := fmt.Sprint(1+g.random.IntN(assets), "field"), g.random.Uint64N(1e12)
	position, open := g.holdings[[2]string{account, asset}]
	call := Call{Program: MoneyMarket, Inputs: []string{asset, fmt.Sprint(amount, "u128")}}
	var change holding
	rejected := !open
	choice := g.random.IntN(6)
	switch {
	case choice < 3:
		call.Function, change.supplied, rejected = "deposit", amount, false
	case choice < 5:
		call.Function, change.borrowed, rejected = "borrow", amount, rejected || position.borrowed+amount > position.supplied
	default:
		call.Function, call.Inputs, change = "close", call.Inputs[:1], holding{-position.supplied, -position.borrowed}
	}
	call.Finalize = append([]string{account}, call.Inputs...)
	if rejected {
		return Tx{Calls: []Call{call}, Rejected: true}
	}
	apply := func(holder string) string {
		h := g.holdings[[2]string{holder, asset}]
		h = holding{h.supplied + change.supplied, h.borrowed + change.borrowed}
		g.holdings[[2]string{holder, asset}] = h
		return h.String()
	}
	writes := []Write{{MoneyMarket, "positions", Struct("account", account, "asset", asset), apply(account)}, {MoneyMarket, "reserves", asset, apply("")}}
	if call.Function == "close" {
		delete(g.holdings, [2]string{account, asset})
		writes[0].Value = ""
	}
	return Tx{Calls: []Call{call}, Writes: writes}
}
