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
		_, found := slices.BinarySearchFunc(choices, hash(topics[i*abi.WordSize:]), compareHashes)
		if !found && choices != nil {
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

// isNobody reports whether the emitters are the children of a factory that has named none.
func (e emitters) isNobody() bool { return e.children != nil && len(e.listed) == 0 }

// A logFilter is the logs of some contracts that have some topics.
type logFilter struct {
	emitters emitters
	topics   topicFilter
}

// filterFor returns the logs that the feed wants through a height.
func (f *feed) filterFor(children *source.Children, through int64) (logFilter, error) {
	wanted, err := emittersOf(f.addresses, f.info.Factory, children, through)
	return logFilter{wanted, f.topics}, err
}

// emittersOf returns a list of addresses, or the children that a factory has named through a height.
func emittersOf(addresses []address, factory source.Factory, children *source.Children, through int64) (emitters, error) {
	if factory == nil {
		return emitters{listed: addresses}, nil
	}
	named := children.Through(through)
	e := emitters{listed: make([]address, len(named)), children: children}
	for i, text := range named {
		if abi.ParseHex(e.listed[i][:], text) != nil || text != strings.ToLower(text) {
			return emitters{}, source.Permanent(fmt.Errorf("%.80q, a value of %s, is not an address in lower-case hex", text, factory))
		}
	}
	return e, nil
}

// A scope is the logs that a request wants: those of any of its filters.
type scope []logFilter

// anyLog is the scope of all logs.
var anyLog = scope{{}}

// includes gives a log the benefit of the doubt in each part that could not be read.
func (s scope) includes(l *eventLog, height int64) bool {
	return slices.ContainsFunc(s, func(f logFilter) bool {
		return (l.lacks(topicsField) || f.topics.matches(l.topics)) && (l.lacks(addressField) || f.emitters.include(l.address, height))
	})
}

// filters returns queries that together find the scope's logs.
func (s scope) filters(n *node) (filters []filter) {
	for _, f := range s {
		filters = append(filters, f.emitters.filters(n, f.topics)...)
	}
	return filters
}

// mostAddresses returns the length of the scope's longest list of contracts.
func (s scope) mostAddresses() (most int) {
	for _, f := range s {
		most = max(most, len(f.emitters.listed))
	}
	return most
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
