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
}

// A Node is a chain and its http.Handler. It is safe for concurrent use.
type Node struct {
	mu        sync.Mutex
	behaviour Behaviour
	canonical []*Block
	// byHash keeps orphans too, as geth does.
	byHash   map[string]*Block
	calls    map[string]int
	requests int
	ranges   int
}

// New returns a node whose chain is the empty block 0.
func New(behaviour Behaviour) *Node {
	n := &Node{behaviour: behaviour, byHash: map[string]*Block{}, calls: map[string]int{}}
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
	return n.mine(logs)
}

func (n *Node) mine(logs []Log) *Block {
	sum := abi.Keccak(binary.BigEndian.AppendUint64(nil, uint64(len(n.byHash))))
	b := &Block{Number: int64(len(n.canonical)), Hash: abi.Hex(sum[:]), Parent: Word(0), Logs: logs}
	if b.Number > 0 {
		b.Parent = n.canonical[b.Number-1].Hash
	}
	n.canonical, n.byHash[b.Hash] = append(n.canonical, b), b
	return b
}

// Skip adds a height without a block.
func (n *Node) Skip() {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.canonical[len(n.canonical)-1]
	n.canonical = append(n.canonical, &Block{Number: last.Number + 1, Hash: last.Hash, Parent: last.Hash, Vacant: true})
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
	n.canonical = slices.Clip(n.canonical[:len(n.canonical)-depth])
	for _, logs := range blocks {
		n.mine(logs)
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
