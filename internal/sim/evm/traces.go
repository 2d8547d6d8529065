package evm

import (
	"cmp"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

// A frame is a call and the calls that it made, as callTracer gives them.
type frame struct {
	Type    string   `json:"type"`
	From    string   `json:"from"`
	To      string   `json:"to"`
	Value   quantity `json:"value"`
	Gas     quantity `json:"gas"`
	GasUsed quantity `json:"gasUsed"`
	Input   string   `json:"input"`
	Calls   []frame  `json:"calls,omitempty"`
}

type trace struct {
	Tx   string `json:"txHash"`
	Root frame  `json:"result"`
}

// implementation has the code that every contract borrows.
var implementation = Address(0xc0dec0de)

// traces has each transaction call the contract of each of its logs, with the log's data as input. Those contracts are proxies.
func (v view) traces(block jsontext.Value) ([]trace, error) {
	b, err := v.block(block)
	if b == nil {
		return nil, cmp.Or(err, errUnknownBlock)
	}
	var traces []trace
	for _, logs := range b.transactions() {
		tx := transactionAt(logs[0])
		root := frame{Type: "CALL", From: tx.From, To: tx.To, Gas: tx.Gas, GasUsed: quantity(gasPerLog * len(logs)), Input: tx.Input}
		for _, at := range logs {
			inner := frame{Type: "CALL", From: tx.To, To: at.Address, Gas: gasPerLog, GasUsed: gasPerLog, Input: abi.Hex(at.Data)}
			borrowed := inner
			borrowed.Type, borrowed.From, borrowed.To = "DELEGATECALL", at.Address, implementation
			inner.Calls = []frame{borrowed}
			root.Calls = append(root.Calls, inner)
		}
		traces = append(traces, trace{tx.Hash, root})
	}
	return traces, nil
}
