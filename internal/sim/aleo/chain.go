// Package aleo simulates the REST API of an Aleo node.
package aleo

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"
)

const (
	credits       = "credits.aleo"
	genesisTime   = 1725479626
	blockInterval = 3
)

var networks = []string{"mainnet", "testnet", "canary"}

// A Node is a chain, and the HTTP handler that serves it. Empty blocks take no memory.
type Node struct {
	seed    uint64
	network int

	mu       sync.Mutex // guards the rest
	head     int64
	mined    map[int64][]byte // the transactions of each block that has some, as JSON
	recorded map[int64]recording
	programs map[string][]edition
	mappings map[[2]string]map[string]string // by program and name, then by key without spaces
	executed []Call
	calls    map[string][]listedCall // by program, oldest first
	ids      idCache
	faults   Faults
	padding  []byte
	limiter  *rate.Limiter
	requests map[string]int
	traffic  Traffic
}

type edition struct {
	text, tx string
	height   int64
}

// NewNode returns a testnet that has only its first block. Chains of different seeds share no hash.
func NewNode(seed uint64) *Node {
	return &Node{
		seed: seed, network: 1,
		mined: map[int64][]byte{}, recorded: map[int64]recording{}, programs: map[string][]edition{},
		mappings: map[[2]string]map[string]string{}, calls: map[string][]listedCall{}, ids: idCache{},
		limiter: rate.NewLimiter(rate.Inf, 0), requests: map[string]int{},
	}
}

var programLine = regexp.MustCompile(`(?m)^\s*program (\S+);`)

// Mine adds a block, and returns its height. The writes of a rejected transaction are those of its fee.
func (n *Node) Mine(txs ...Tx) int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.head++
	var confirmed []object
	for i, tx := range txs {
		id, program := digest("at", fmt.Sprint(n.seed, n.head, i)), ""
		match := programLine.FindStringSubmatch(tx.Deploy)
		if match != nil {
			program = match[1]
		}
		confirmed = append(confirmed, tx.confirmed(id, i, len(n.programs[program]), n.ids))
		n.list(tx, id)
		if !tx.Rejected {
			n.executed = append(n.executed, tx.Calls...)
		}
		if !tx.Rejected && program != "" {
			n.programs[program] = append(n.programs[program], edition{text: tx.Deploy, tx: id, height: n.head})
		}
		for _, w := range tx.Writes {
			n.write(w)
		}
	}
	if confirmed != nil {
		n.mined[n.head] = encode(confirmed)
	}
	return n.head
}

func encode(v any) []byte {
	text, err := json.Marshal(v, json.Deterministic(true))
	if err != nil {
		panic(err) // only a value that is not UTF-8 can fail, and no chain has one
	}
	return text
}

func (n *Node) write(w Write) {
	name := [2]string{w.Program, w.Mapping}
	if n.mappings[name] == nil {
		n.mappings[name] = map[string]string{}
	}
	n.mappings[name][compact(w.Key)] = w.Value
	if w.Value == "" {
		delete(n.mappings[name], compact(w.Key))
	}
}

func compact(key string) string { return strings.Join(strings.Fields(key), "") }

// Skip adds empty blocks, and returns the new head.
func (n *Node) Skip(blocks int64) int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.head += blocks
	return n.head
}

// Mapping returns a mapping's values by key. Keys have no white space.
func (n *Node) Mapping(program, name string) map[string]string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.mappings[[2]string{program, name}])
}

// Executed returns the accepted calls of a function, in order.
func (n *Node) Executed(program, function string) (calls []Call) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.executed {
		if c.Program == program && c.Function == function {
			calls = append(calls, c)
		}
	}
	return calls
}

func (n *Node) hash(height int64) string {
	if own, ok := n.recorded[height]; ok {
		return own.Hash
	}
	if next, ok := n.recorded[height+1]; ok {
		return next.Parent
	}
	if height < 0 {
		return "ab1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq5g436j"
	}
	return digest("ab", fmt.Sprint(n.seed, height))
}

func (n *Node) header(height int64) []byte {
	if own, ok := n.recorded[height]; ok {
		return own.parts.Header
	}
	root := strings.Repeat("7", 76) + "field"
	return fmt.Appendf(nil, `{"previous_state_root":"sr1%.58s","transactions_root":"%[1]s","finalize_root":"%[1]s","ratifications_root":"%[1]s",`+
		`"solutions_root":"0field","subdag_root":"%[1]s","metadata":{"network":%d,"round":%d,"height":%d,"cumulative_weight":"0","timestamp":%d}}`,
		root, n.network, 2*height, height, timeOf(height))
}

func timeOf(height int64) int64 { return genesisTime + blockInterval*height }

func (n *Node) transactions(height int64) []byte {
	if own, ok := n.recorded[height]; ok {
		return own.parts.Transactions
	}
	if text, ok := n.mined[height]; ok {
		return text
	}
	return []byte("[]")
}

// block returns the pieces of a block's JSON, so that large ones are not copied.
func (n *Node) block(height int64) [][]byte {
	if own, ok := n.recorded[height]; ok {
		return [][]byte{own.text}
	}
	start := fmt.Appendf(nil, `{"block_hash":%q,"previous_hash":%q,"header":%s,"authority":{"type":"quorum","subdag":{"subdag":{"1":[`,
		n.hash(height), n.hash(height-1), n.header(height))
	aborted := ""
	if n.mined[height] != nil {
		aborted = `"` + digest("at", fmt.Sprint("aborted", height)) + `"`
	}
	return [][]byte{
		start, n.padding,
		[]byte(`]}}},"ratifications":[{"type":"block_reward","amount":4756468}],"solutions":{"version":1},"aborted_solution_ids":[],"transactions":`),
		n.transactions(height), []byte(`,"aborted_transaction_ids":[` + aborted + `]}`),
	}
}

// certificates returns about size bytes that look like the consensus data of a block.
func certificates(size int) []byte {
	var list []string
	for ; size > 0; size -= len(list[len(list)-1]) {
		var ids, signatures []string
		for i := range 16 {
			ids = append(ids, field(fmt.Sprint(size, i)))
			signatures = append(signatures, "sign1"+strings.Repeat(ids[i][:70], 3))
		}
		list = append(list, string(encode(object{"batch_header": object{"author": Address(size), "previous_certificate_ids": ids}, "signatures": signatures})))
	}
	return []byte(strings.Join(list, ","))
}
