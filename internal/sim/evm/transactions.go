package evm

import (
	"cmp"
	"encoding/hex"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

const gasPerLog = 50_000

// parties are what a transaction and its receipt share.
type parties struct {
	Block  string   `json:"blockHash"`
	Number quantity `json:"blockNumber"`
	Index  quantity `json:"transactionIndex"`
	From   string   `json:"from"`
	To     string   `json:"to"`
}

// Sender returns who has sent a transaction.
func Sender(txHash string) string { return "0x" + txHash[len(txHash)-40:] }

// partiesAt takes the first log of a transaction, which is sent to that log's contract.
func partiesAt(at place) parties {
	return parties{Block: at.block.Hash, Number: quantity(at.block.Number), Index: quantity(at.tx), From: Sender(at.txHash), To: at.Address}
}

type transaction struct {
	Hash string `json:"hash"`
	parties
	Type     quantity `json:"type"`
	Nonce    quantity `json:"nonce"`
	Value    quantity `json:"value"`
	Gas      quantity `json:"gas"`
	GasPrice quantity `json:"gasPrice"`
	Input    string   `json:"input"`
	V        quantity `json:"v"`
	R        string   `json:"r"`
	S        string   `json:"s"`
}

var signatureHalf = "0x" + strings.Repeat("1", 64)

func transactionAt(at place) *transaction {
	return &transaction{Hash: at.txHash, parties: partiesAt(at), Gas: 500_000, GasPrice: 7, Input: "0x", V: 27, R: signatureHalf, S: signatureHalf}
}

type receipt struct {
	Tx string `json:"transactionHash"`
	parties
	GasUsed quantity       `json:"gasUsed"`
	Status  quantity       `json:"status"`
	Logs    jsontext.Value `json:"logs"`
}

// transactions returns the logs of each of a block's transactions.
func (b *Block) transactions() (all [][]place) {
	for at := range b.places {
		if at.inTx == 0 {
			all = append(all, nil)
		}
		all[at.tx] = append(all[at.tx], at)
	}
	return all
}

func (v view) receipt(logs []place) (*receipt, error) {
	spelled, err := v.spellLogs(logs)
	return &receipt{Tx: logs[0].txHash, parties: partiesAt(logs[0]), GasUsed: quantity(gasPerLog * len(logs)), Status: 1, Logs: spelled}, err
}

func (v view) receipts(b *Block) (*[]*receipt, error) {
	receipts := []*receipt{}
	switch pruned := b != nil && b.Number < v.PrunedBelow; {
	case b == nil, b.Number > v.head()-v.Unexecuted, pruned && v.Pruning == NullReceipts:
		return nil, nil
	case pruned && v.Pruning == SaysPruning:
		return nil, v.prunedError()
	case pruned && v.Pruning != KeepsReceipts:
		return &receipts, nil
	}
	for _, logs := range b.transactions() {
		made, err := v.receipt(logs)
		if err != nil {
			return nil, err
		}
		receipts = append(receipts, made)
	}
	return &receipts, nil
}

// transaction returns the transaction with a hash, or nil.
func (v view) transaction(param jsontext.Value) (*transaction, error) {
	var hash string
	if err := json.Unmarshal(param, &hash); err != nil {
		return nil, err
	}
	b := v.node.blockOf(hash)
	if b == nil {
		return nil, nil
	}
	for at := range b.places {
		if at.txHash == hash {
			return transactionAt(at), nil
		}
	}
	return nil, nil
}

// call reads a contract at a block, which is a tag, a number or an object with a hash.
func (v view) call(message, block jsontext.Value) (string, error) {
	var asked struct {
		To    string `json:"to"`
		Data  string `json:"data"`
		Input string `json:"input"`
	}
	if err := json.Unmarshal(message, &asked); err != nil {
		return "", err
	}
	input, err := hex.DecodeString(strings.TrimPrefix(cmp.Or(asked.Input, asked.Data), "0x"))
	if err != nil {
		return "", err
	}
	var byHash struct {
		Hash jsontext.Value `json:"blockHash"`
	}
	if json.Unmarshal(block, &byHash) == nil {
		block = byHash.Hash
	}
	b, err := v.block(block)
	if b == nil {
		return "", cmp.Or(err, errUnknownBlock)
	}
	output := v.Call(b.Number, strings.ToLower(asked.To), input)
	if output == nil {
		return "", &refusal{Code: 3, Message: "execution reverted"}
	}
	return abi.Hex(output), nil
}
