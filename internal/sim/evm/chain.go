// Package evm simulates an EVM node: a chain of logs behind JSON-RPC, with the limits and faults of real providers.
package evm

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

// GenesisTime is the time of block 0, in Unix seconds. Blocks are BlockSeconds apart.
const (
	GenesisTime  = 1_700_000_000
	BlockSeconds = 12
)

// A Log is emitted by a transaction of its own, unless SameTx adds it to that of the log before. Address and Topics are in lower-case hex.
type Log struct {
	Address string
	Topics  []string
	Data    []byte
	SameTx  bool
	// Tx, if set, is the hash of the log's transaction, which the node then cannot find by that hash.
	Tx string
	// Spelling gives the JSON of some fields, in place of the usual.
	Spelling map[string]string
}

// A Block is immutable.
type Block struct {
	Number       int64
	Hash, Parent string
	Logs         []Log
	// Vacant marks a height without a block. Its Hash is that of the last block before it.
	Vacant bool

	// generate, if set, gives the logs in place of Logs.
	generate func() []Log
	bloom    func() []byte
}

func (b *Block) logs() []Log {
	if b.generate != nil {
		return b.generate()
	}
	return b.Logs
}

// A Node is a chain and its http.Handler. It is safe for concurrent use.
type Node struct {
	mu        sync.Mutex
	behaviour Behaviour
	canonical []*Block
	// byStem has each block by the stem of its hash. It keeps orphans too, as geth does.
	byStem   map[string]*Block
	calls    map[string]int
	requests int
	ranges   int
}

// New returns a node whose chain is the empty block 0.
func New(behaviour Behaviour) *Node {
	n := &Node{behaviour: behaviour, byStem: map[string]*Block{}, calls: map[string]int{}}
	n.Mine()
	return n
}

// Change edits the node's behaviour.
func (n *Node) Change(edit func(*Behaviour)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit(&n.behaviour)
}

// Mine adds a block.
func (n *Node) Mine(logs ...Log) *Block {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.mine(&Block{Logs: logs})
}

// MineGenerated replaces the newest blocks, at once, with blocks whose logs are made whenever they are asked for,
// so that a long chain takes no memory. Each function must always give the same logs.
func (n *Node) MineGenerated(depth int, blocks ...func() []Log) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.orphan(depth)
	for _, generate := range blocks {
		n.mine(&Block{generate: generate})
	}
}

func (n *Node) mine(b *Block) *Block {
	sum := abi.Keccak(binary.BigEndian.AppendUint64(nil, uint64(len(n.byStem))))
	b.Number = int64(len(n.canonical))
	b.Hash = abi.Hex(sum[:])
	b.Parent = Word(0)
	if b.Number > 0 {
		b.Parent = n.canonical[b.Number-1].Hash
	}
	b.bloom = sync.OnceValue(func() []byte { return bloomOf(b.logs()) })
	n.canonical = append(n.canonical, b)
	n.byStem[b.Hash[:stemLength]] = b
	return b
}

// orphan takes the newest blocks off the chain. Calls that are under way keep the chain that they have seen.
func (n *Node) orphan(depth int) {
	if depth > 0 {
		n.canonical = slices.Clip(n.canonical[:len(n.canonical)-depth])
	}
}

// stemLength is how much of a block's hash its transactions' hashes begin with.
const stemLength = 58

// blockOf returns the block that a hash of a block or transaction belongs to, or nil.
func (n *Node) blockOf(hash string) *Block {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.byStem[hash[:min(len(hash), stemLength)]]
}

// Skip adds a height without a block.
func (n *Node) Skip() {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.canonical[len(n.canonical)-1]
	n.canonical = append(n.canonical, &Block{Number: last.Number + 1, Hash: last.Hash, Parent: last.Hash, Vacant: true, bloom: emptyBloom})
}

// MineEmpty adds blocks without logs.
func (n *Node) MineEmpty(count int) {
	for range count {
		n.Mine()
	}
}

// Reorg replaces the newest blocks, at once, with a block for each list of logs.
func (n *Node) Reorg(depth int, blocks ...[]Log) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.orphan(depth)
	for _, logs := range blocks {
		n.mine(&Block{Logs: logs})
	}
}

// Blocks returns the canonical chain.
func (n *Node) Blocks() []*Block {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clip(n.canonical)
}

// Calls returns how often a method was called.
func (n *Node) Calls(method string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.calls[method]
}

// AllCalls returns how many calls were made, of any method.
func (n *Node) AllCalls() (total int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, count := range n.calls {
		total += count
	}
	return total
}

// RangeQueries returns how many log queries were for more than one block.
func (n *Node) RangeQueries() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ranges
}

// Requests returns the count of HTTP requests.
func (n *Node) Requests() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.requests
}

// Address returns the address that a number spells.
func Address(n int) string { return fmt.Sprintf("0x%040x", n) }

// Word returns the topic of a number, which is also that of its Address.
func Word(n int) string { return fmt.Sprintf("0x%064x", n) }

// Topic returns the first topic of an event's canonical signature.
func Topic(signature string) string {
	sum := abi.Keccak([]byte(signature))
	return abi.Hex(sum[:])
}

// Data returns a word for each number.
func Data(numbers ...int) []byte {
	var data []byte
	for _, n := range numbers {
		data = binary.BigEndian.AppendUint64(append(data, make([]byte, abi.WordSize-8)...), uint64(n))
	}
	return data
}

var transferTopic = Topic("Transfer(address,address,uint256)")

// Transfer returns an ERC-20 log. Its parties are numbers for Address.
func Transfer(token string, from, to, amount int) Log {
	return Log{Address: token, Topics: []string{transferTopic, Word(from), Word(to)}, Data: Data(amount)}
}
