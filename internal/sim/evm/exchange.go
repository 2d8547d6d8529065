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

// A Contract is some addresses with the same events. The pairs have none, since the factory names them.
type Contract struct {
	Name      string
	Addresses []string
}

// An Event is a kind of log, and the stream that stores it. Its indexed inputs come first.
type Event struct {
	Stream           string
	Contract         Contract
	Name             string
	Indexed, Numbers []string
}

var (
	ofFactory = Contract{"Factory", []string{factory}}
	ofPairs   = Contract{"Pair", nil}
	ofTokens  = Contract{"Token", tokens}
	ofVault   = Contract{"Vault", []string{vault}}
	ofCoin    = Contract{"Coin", []string{coin}}

	pairCreated   = Event{"pairs", ofFactory, "PairCreated", []string{"token0", "token1"}, []string{"pair", "count"}}
	swap          = Event{"swaps", ofPairs, "Swap", []string{"sender", "to"}, []string{"amount_in", "amount_out"}}
	syncReserves  = Event{"syncs", ofPairs, "Sync", nil, []string{"reserve0", "reserve1"}}
	mint          = Event{"mints", ofPairs, "Mint", []string{"sender"}, []string{"amount0", "amount1"}}
	burn          = Event{"burns", ofPairs, "Burn", []string{"sender", "to"}, []string{"amount0", "amount1"}}
	shareTransfer = Event{"share_transfers", ofPairs, "Transfer", []string{"from", "to"}, []string{"value"}}
	tokenTransfer = Event{"transfers", ofTokens, "Transfer", []string{"from", "to"}, []string{"value"}}
	approval      = Event{"approvals", ofTokens, "Approval", []string{"owner", "spender"}, []string{"value"}}
	deposit       = Event{"deposits", ofVault, "Deposit", []string{"sender", "owner"}, []string{"assets", "shares"}}
	withdrawal    = Event{"withdrawals", ofVault, "Withdraw", []string{"sender", "receiver", "owner"}, []string{"assets", "shares"}}
	wrap          = Event{"wraps", ofCoin, "Deposit", []string{"owner"}, []string{"amount"}}
	unwrap        = Event{"unwraps", ofCoin, "Withdrawal", []string{"owner"}, []string{"amount"}}

	// ExchangeEvents are all that an Exchange's streams store.
	ExchangeEvents = []Event{pairCreated, swap, syncReserves, mint, burn, shareTransfer, tokenTransfer, approval, deposit, withdrawal, wrap, unwrap}
)

// An Input is a field of an event.
type Input struct {
	Name, Type string
	Indexed    bool
}

// Inputs returns the event's fields in order.
func (e Event) Inputs() (inputs []Input) {
	for _, name := range e.Indexed {
		inputs = append(inputs, Input{Name: name, Type: "address", Indexed: true})
	}
	for _, name := range e.Numbers {
		input := Input{Name: name, Type: "uint256"}
		if name == "pair" {
			input.Type = "address"
		}
		inputs = append(inputs, input)
	}
	return inputs
}

// Creates reports whether the event names a new pair.
func (e Event) Creates() bool { return e.Name == pairCreated.Name }

// Signature returns the event as Solidity declares it.
func (e Event) Signature() string {
	return e.spell(func(in Input) string {
		if in.Indexed {
			return in.Type + " indexed " + in.Name
		}
		return in.Type + " " + in.Name
	})
}

func (e Event) topic() string { return Topic(e.spell(func(in Input) string { return in.Type })) }

func (e Event) spell(input func(Input) string) string {
	var spelled []string
	for _, in := range e.Inputs() {
		spelled = append(spelled, input(in))
	}
	return e.Name + "(" + strings.Join(spelled, ",") + ")"
}

// Selector returns the keys of a stream's `events` that select the event.
func (e Event) Selector() string {
	address := "{stream: pairs, column: pair}"
	if e.Contract.Addresses != nil {
		address = "[" + strings.Join(e.Contract.Addresses, ", ") + "]"
	}
	return fmt.Sprintf("address: %s, signature: %q", address, e.Signature())
}

// NewExchange mines some blocks of history, of which one in 25 has logs, or with a greater scale so many times more.
// Ten pairs are created along the way.
func NewExchange(node *Node, blocks, scale int) *Exchange {
	const busyEvery, pairs = 25, 10
	x := &Exchange{node: node, random: rand.New(rand.NewPCG(1, 0)), Rows: map[string]int{}}
	for height := range blocks {
		createsPair := height%(blocks/pairs) == 0
		if createsPair {
			x.CreatePair()
		}
		for turn := range scale {
			if createsPair || (height+turn)%busyEvery != 0 {
				continue
			}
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
	for _, e := range ExchangeEvents {
		text += fmt.Sprintf("  %s: {source: %s, events: {%s}}\n", e.Stream, source, e.Selector())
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
		x.useVault([]Event{deposit, withdrawal}[x.random.IntN(2)])
	case 4, 5:
		x.swap()
		x.emit([]Event{wrap, unwrap}[kind-4], coin, true)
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

func (x *Exchange) changeLiquidity(change Event, pair string) {
	x.emit(tokenTransfer, x.pick(tokens), false)
	x.emit(shareTransfer, pair, true)
	x.emit(syncReserves, pair, true)
	x.emit(change, pair, true)
}

func (x *Exchange) useVault(change Event) {
	x.emit(tokenTransfer, tokens[0], false)
	x.emitUnwanted(tokenTransfer, vault)
	x.emit(change, vault, true)
}

func (x *Exchange) pick(addresses []string) string { return addresses[x.random.IntN(len(addresses))] }

func (x *Exchange) emit(e Event, contract string, sameTx bool) {
	x.Rows[e.Stream]++
	x.emitUnwanted(e, contract)
	x.block[len(x.block)-1].SameTx = sameTx
}

// emitUnwanted adds a log to the last transaction, and counts no row for it.
func (x *Exchange) emitUnwanted(e Event, contract string) {
	l := Log{Address: contract, Topics: []string{e.topic()}, SameTx: true}
	for range e.Indexed {
		l.Topics = append(l.Topics, Word(1+x.random.IntN(4)))
	}
	for range e.Numbers {
		l.Data = append(l.Data, Data(x.random.IntN(1e9))...)
	}
	x.block = append(x.block, l)
}
