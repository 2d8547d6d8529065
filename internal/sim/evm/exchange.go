package evm

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// An Exchange is an application on a node: a factory of pairs, two tokens, a vault and a wrapped coin, with twelve kinds of event.
type Exchange struct {
	node   *Node
	random *rand.Rand
	pairs  []string
	// Rows counts the logs of each stream of Streams.
	Rows map[string]int
	// block holds the logs of the next block.
	block []Log
}

var (
	factory, vault, coin = Address(0xfac), Address(0x7a17), Address(0xc01)
	tokens               = []string{Address(0x70a), Address(0x70b)}
	// otherToken is used like the tokens, and no stream wants its logs.
	otherToken = Address(0x70c)
)

const pairsOfFactory = "{stream: pairs, column: pair}"

// An exchangeEvent is a kind of log, and the stream that stores it. Its indexed inputs come first.
type exchangeEvent struct {
	stream, address, name string
	indexed, numbers      []string
}

var (
	tokenList = "[" + strings.Join(tokens, ", ") + "]"

	pairCreated   = exchangeEvent{"pairs", factory, "PairCreated", []string{"token0", "token1"}, []string{"pair", "count"}}
	swap          = exchangeEvent{"swaps", pairsOfFactory, "Swap", []string{"sender", "to"}, []string{"amount_in", "amount_out"}}
	syncReserves  = exchangeEvent{"syncs", pairsOfFactory, "Sync", nil, []string{"reserve0", "reserve1"}}
	mint          = exchangeEvent{"mints", pairsOfFactory, "Mint", []string{"sender"}, []string{"amount0", "amount1"}}
	burn          = exchangeEvent{"burns", pairsOfFactory, "Burn", []string{"sender", "to"}, []string{"amount0", "amount1"}}
	shareTransfer = exchangeEvent{"share_transfers", pairsOfFactory, "Transfer", []string{"from", "to"}, []string{"value"}}
	tokenTransfer = exchangeEvent{"transfers", tokenList, "Transfer", []string{"from", "to"}, []string{"value"}}
	approval      = exchangeEvent{"approvals", tokenList, "Approval", []string{"owner", "spender"}, []string{"value"}}
	deposit       = exchangeEvent{"deposits", vault, "Deposit", []string{"sender", "owner"}, []string{"assets", "shares"}}
	withdrawal    = exchangeEvent{"withdrawals", vault, "Withdraw", []string{"sender", "receiver", "owner"}, []string{"assets", "shares"}}
	wrap          = exchangeEvent{"wraps", coin, "Deposit", []string{"owner"}, []string{"amount"}}
	unwrap        = exchangeEvent{"unwraps", coin, "Withdrawal", []string{"owner"}, []string{"amount"}}

	exchangeEvents = []exchangeEvent{pairCreated, swap, syncReserves, mint, burn, shareTransfer, tokenTransfer, approval, deposit, withdrawal, wrap, unwrap}
)

// inputs returns the event's inputs as Solidity declares them, and their bare types.
func (e exchangeEvent) inputs() (declared, types []string) {
	for _, name := range e.indexed {
		declared, types = append(declared, "address indexed "+name), append(types, "address")
	}
	for _, name := range e.numbers {
		kind := "uint256"
		if name == "pair" {
			kind = "address"
		}
		declared, types = append(declared, kind+" "+name), append(types, kind)
	}
	return declared, types
}

// NewExchange mines some blocks of history, of which one in 25 has logs. Ten pairs are created along the way.
func NewExchange(node *Node, blocks int) *Exchange {
	const busyEvery, pairs = 25, 10
	x := &Exchange{node: node, random: rand.New(rand.NewPCG(1, 0)), Rows: map[string]int{}}
	for height := range blocks {
		switch {
		case height%(blocks/pairs) == 0:
			x.CreatePair()
		case height%busyEvery == 0:
			for range 1 + x.random.IntN(2) {
				x.act()
			}
		}
		x.Mine()
	}
	return x
}

// Streams returns the `streams` of a config that stores all the application's events from a source.
func (x *Exchange) Streams(source string) string {
	text := "streams:\n"
	for _, e := range exchangeEvents {
		declared, _ := e.inputs()
		text += fmt.Sprintf("  %s: {source: %s, events: {address: %s, signature: \"%s(%s)\"}}\n", e.stream, source, e.address, e.name, strings.Join(declared, ", "))
	}
	return text
}

// TornQuery is true in a snapshot that has part of a transaction, since each swap, mint and burn comes with one sync.
const TornQuery = "SELECT (SELECT count(*) FROM syncs) <> (SELECT count(*) FROM swaps) + (SELECT count(*) FROM mints) + (SELECT count(*) FROM burns)"

// Mine adds a block with the transactions since the last one.
func (x *Exchange) Mine() {
	x.node.Mine(x.block...)
	x.block = nil
}

// CreatePair adds a transaction that creates a pair and funds it.
func (x *Exchange) CreatePair() {
	number := 0x9a1000 + len(x.pairs)
	x.pairs = append(x.pairs, Address(number))
	x.emit(pairCreated, factory, false)
	x.block[len(x.block)-1].Data = Data(number, len(x.pairs))
	x.changeLiquidity(mint, Address(number))
}

// Trade adds two swaps, a transfer and a deposit.
func (x *Exchange) Trade() {
	x.swap()
	x.swap()
	x.emit(tokenTransfer, tokens[0], false)
	x.useVault(deposit)
}

func (x *Exchange) act() {
	switch kind := x.random.IntN(10); kind {
	case 0:
		x.changeLiquidity(mint, x.pick(x.pairs))
	case 1:
		x.changeLiquidity(burn, x.pick(x.pairs))
	case 2:
		x.emit(approval, x.pick(tokens), false)
	case 3:
		x.useVault([]exchangeEvent{deposit, withdrawal}[x.random.IntN(2)])
	case 4, 5:
		x.swap()
		x.emit([]exchangeEvent{wrap, unwrap}[kind-4], coin, true)
		x.emitUnwanted(tokenTransfer, coin)
	default:
		x.swap()
	}
}

func (x *Exchange) swap() {
	pair := x.pick(x.pairs)
	x.emit(tokenTransfer, x.pick(tokens), false)
	x.emitUnwanted(tokenTransfer, otherToken)
	x.emit(syncReserves, pair, true)
	x.emit(swap, pair, true)
}

func (x *Exchange) changeLiquidity(change exchangeEvent, pair string) {
	x.emit(tokenTransfer, x.pick(tokens), false)
	x.emit(shareTransfer, pair, true)
	x.emit(syncReserves, pair, true)
	x.emit(change, pair, true)
}

func (x *Exchange) useVault(change exchangeEvent) {
	x.emit(tokenTransfer, tokens[0], false)
	x.emitUnwanted(tokenTransfer, vault)
	x.emit(change, vault, true)
}

func (x *Exchange) pick(addresses []string) string { return addresses[x.random.IntN(len(addresses))] }

func (x *Exchange) emit(e exchangeEvent, contract string, sameTx bool) {
	x.Rows[e.stream]++
	x.emitUnwanted(e, contract)
	x.block[len(x.block)-1].SameTx = sameTx
}

// emitUnwanted adds a log to the last transaction, and counts no row for it.
func (x *Exchange) emitUnwanted(e exchangeEvent, contract string) {
	_, types := e.inputs()
	l := Log{Address: contract, Topics: []string{Topic(e.name + "(" + strings.Join(types, ",") + ")")}, SameTx: true}
	for range e.indexed {
		l.Topics = append(l.Topics, Word(1+x.random.IntN(4)))
	}
	for range e.numbers {
		l.Data = append(l.Data, Data(x.random.IntN(1e9))...)
	}
	x.block = append(x.block, l)
}
