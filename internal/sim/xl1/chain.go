// Package xl1 simulates an XL1 node at /rpc and a datalake at /dataLake. Hashes are real; signatures are not.
package xl1

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/time/rate"

	"github.com/indexerd/indexerd/internal/source/xl1/canonical"
)

// The chain's id, its producer, and the address that rewards come from and fees are burned at.
const (
	ChainID  = "5151515151515151515151515151515151515151"
	Producer = "00000000000000000000000000000000000000b1"
	Zero     = "0000000000000000000000000000000000000000"
)

// Block n is made at Epoch + n*BlockMillis, in Unix milliseconds.
const (
	Epoch       = 1_780_000_000_000
	BlockMillis = 10_000
)

// A Node is a chain, a datalake and the server of both. Its zero value has no block yet.
type Node struct {
	mu       sync.Mutex // guards the rest
	blocks   []block
	bodies   map[string]string
	mined    int // makes each transaction and each block differ, also after a rewind
	faults   Faults
	limiter  *rate.Limiter
	requests map[string]int
	// refused holds the refusal of each number that was asked for before its block was there.
	refused map[int]refusal
}

type block struct {
	hash string
	text json.RawMessage
}

// A Transaction lists its payloads, which are JSON objects, in the order of these fields.
type Transaction struct {
	From string
	// OnChain payloads go into the block, OffChain ones into the datalake, and Withheld ones nowhere.
	OnChain, OffChain, Withheld []string
}

// Transfer returns the payload that moves amounts, in hex, to their recipients.
func Transfer(from string, amounts map[string]string, epoch int64) string {
	return encode(object{"schema": "network.xyo.transfer", "from": from, "transfers": amounts, "epoch": epoch})
}

// Hash returns a payload's hash. It panics on text that is not a JSON object.
func Hash(payload string) string {
	text, err := canonical.Root.Text([]byte(payload))
	if err != nil {
		panic(fmt.Sprintf("payload %s: %v", payload, err))
	}
	return canonical.Hash(text)
}

// Mine adds a final block with a reward of 1000, a fee of 10 for each transaction, and a time. It returns the block's hash.
func (n *Node) Mine(transactions ...Transaction) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	height := len(n.blocks)
	epoch := Epoch + int64(height)*BlockMillis
	var payloads []string
	for i, tx := range transactions {
		payloads = append(payloads, n.sign(tx, height), Transfer(tx.From, map[string]string{Zero: "0a"}, epoch+int64(i)))
		payloads = append(payloads, tx.OnChain...)
	}
	payloads = append(payloads, Transfer(Zero, map[string]string{Producer: "03e8"}, epoch), encode(object{"schema": "network.xyo.time", "epoch": epoch}))
	header := n.witness(Producer, payloads, object{"block": height, "previous": nil, "$epoch": epoch + 1})
	if height > 0 {
		header["previous"] = n.blocks[height-1].hash
	}
	// Like the real node's, the array is a set, in an order of its own.
	set := map[string]json.RawMessage{}
	for _, payload := range payloads {
		hash, text := stamp(payload)
		set[hash] = text
	}
	var served []json.RawMessage
	for _, hash := range slices.Sorted(maps.Keys(set)) {
		served = append(served, set[hash])
	}
	hash, head := stamp(encode(header))
	n.blocks = append(n.blocks, block{hash: hash, text: json.RawMessage(encode([]any{head, served}))})
	return hash
}

func (n *Node) sign(tx Transaction, height int) string {
	script := []string{}
	for _, payload := range tx.OnChain {
		script = append(script, "elevate|"+Hash(payload))
	}
	for _, payload := range tx.OffChain {
		hash, text := stamp(payload)
		n.put(hash, string(text))
	}
	return encode(n.witness(tx.From, slices.Concat(tx.OnChain, tx.OffChain, tx.Withheld), object{
		"from": tx.From, "nbf": height, "exp": height + 100, "script": script,
		"fees": object{"base": "0a", "gasLimit": "0100", "gasPrice": "01", "priority": "00"},
	}))
}

// witness completes fields to a bound witness of the payloads.
func (n *Node) witness(signer string, payloads []string, fields object) object {
	hashes, schemas := []string{}, []string{}
	for _, payload := range payloads {
		var named struct{ Schema string }
		_ = json.Unmarshal([]byte(payload), &named) // Hash refuses what is not JSON
		hashes, schemas = append(hashes, Hash(payload)), append(schemas, named.Schema)
	}
	n.mined++
	maps.Copy(fields, object{
		"schema": "network.xyo.boundwitness", "chain": ChainID, "addresses": []string{signer},
		"payload_hashes": hashes, "payload_schemas": schemas,
		"previous_hashes": []string{fmt.Sprintf("%064x", n.mined)}, "$signatures": []string{strings.Repeat("0", 128)},
	})
	return fields
}

// Append adds a recorded block, as it is.
func (n *Node) Append(text []byte) error {
	var pair []json.RawMessage
	err := json.Unmarshal(text, &pair)
	if err != nil || len(pair) != 2 {
		return fmt.Errorf("not a header and its payloads: %.80s", text)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.blocks = append(n.blocks, block{hash: Hash(string(pair[0])), text: slices.Clone(text)})
	return nil
}

// Rewind drops the blocks above a height, which a real chain never does to final ones.
func (n *Node) Rewind(height int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.blocks = slices.Clone(n.blocks[:height+1])
}

// Store puts a payload into the datalake.
func (n *Node) Store(payload string) {
	hash, text := stamp(payload)
	n.Put(hash, string(text))
}

// Put makes the datalake answer for a hash with any text.
func (n *Node) Put(hash, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.put(hash, text)
}

func (n *Node) put(hash, text string) {
	if n.bodies == nil {
		n.bodies = map[string]string{}
	}
	n.bodies[hash] = text
}

type object = map[string]any

func encode(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// stamp adds _hash to a payload, and leaves the order of its keys alone.
func stamp(payload string) (hash string, text json.RawMessage) {
	hash = Hash(payload)
	return hash, fmt.Appendf(nil, `%s,"_hash":%q}`, strings.TrimSuffix(strings.TrimSpace(payload), "}"), hash)
}
