package evm

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

const (
	// maxChoices is the most addresses, or topics in one position, that geth takes in a query.
	maxChoices = 1000
	// Past maxQueries for one range, it is cheaper to ask by topic alone and drop the logs of strangers.
	maxQueries = 4

	logsMethod = "eth_getLogs"
)

// A filter is the parameter of eth_getLogs. An empty list matches anything.
type filter struct {
	From      *quantity   `json:"fromBlock,omitzero"`
	To        *quantity   `json:"toBlock,omitzero"`
	Block     hash        `json:"blockHash,omitzero"`
	Addresses []address   `json:"address,omitempty"`
	Topics    topicFilter `json:"topics,omitempty"`
}

// over returns the filter for an inclusive range of blocks.
func (f filter) over(from, to int64) filter {
	f.From, f.To = new(quantity(from)), new(quantity(to))
	return f
}

func (f filter) call(into *answer) *jsonrpc.Call {
	return &jsonrpc.Call{Method: logsMethod, Params: []any{f}, Result: into}
}

// A topicFilter lists the choices for each position, sorted. Its last position has some.
type topicFilter [][]hash

func (t topicFilter) MarshalJSON() ([]byte, error) {
	return json.Marshal([][]hash(t), json.FormatNilSliceAsNull(true))
}

func compareHashes(a, b hash) int       { return bytes.Compare(a[:], b[:]) }
func compareAddresses(a, b address) int { return bytes.Compare(a[:], b[:]) }

// matches reports whether topics, given end to end, pass.
func (t topicFilter) matches(topics []byte) bool {
	if len(topics) < len(t)*abi.WordSize {
		return false
	}
	for i, choices := range t {
		if _, found := slices.BinarySearchFunc(choices, hash(topics[i*abi.WordSize:]), compareHashes); !found && choices != nil {
			return false
		}
	}
	return true
}

// emitters are the contracts whose logs a request wants.
type emitters struct {
	// listed is sorted, unless it holds children. With neither, any contract is wanted.
	listed   []address
	children *source.Children
}

func (f *feed) emitters(request source.Request) (emitters, error) {
	factory := f.info.Factory
	if factory == nil {
		return emitters{listed: f.addresses}, nil
	}
	named := request.Children.Through(request.To)
	e := emitters{listed: make([]address, len(named)), children: request.Children}
	for i, text := range named {
		if abi.ParseHex(e.listed[i][:], text) != nil || text != strings.ToLower(text) {
			return e, source.Permanent(fmt.Errorf("column %s of stream %s holds %.80q, which is not an address in lower-case hex", factory.Column, factory.Stream, text))
		}
	}
	return e, nil
}

func (e emitters) include(a address, height int64) bool {
	if e.children != nil {
		return e.children.Has(a.String(), height)
	}
	_, found := slices.BinarySearchFunc(e.listed, a, compareAddresses)
	return found || len(e.listed) == 0
}

// filters returns queries that together find the emitters' logs: none for a factory without children.
func (e emitters) filters(n *node, topics topicFilter) []filter {
	size := int(n.addresses.Cap(maxChoices))
	anyone := len(e.listed) == 0 && e.children == nil
	if anyone || len(e.listed) > maxQueries*size && len(topics) > 0 && !n.needsAddresses.Load() {
		return []filter{{Topics: topics}}
	}
	var filters []filter
	for addresses := range slices.Chunk(e.listed, size) {
		filters = append(filters, filter{Addresses: addresses, Topics: topics})
	}
	return filters
}
