package evm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

type wireLog struct {
	Address string   `json:"address"`
	Topics  []string `json:"topics"`
	Data    string   `json:"data"`
	Number  quantity `json:"blockNumber"`
	Block   string   `json:"blockHash"`
	Time    quantity `json:"blockTimestamp,omitzero"`
	Tx      string   `json:"transactionHash"`
	TxIndex quantity `json:"transactionIndex"`
	Index   quantity `json:"logIndex"`
	Removed bool     `json:"removed"`

	spelling map[string]string
}

// MarshalJSONTo applies the log's spelling.
func (w wireLog) MarshalJSONTo(enc *jsontext.Encoder) error {
	type usual wireLog
	if w.spelling == nil {
		return json.MarshalEncode(enc, usual(w))
	}
	var fields map[string]jsontext.Value
	text, err := json.Marshal(usual(w))
	if err := cmp.Or(err, json.Unmarshal(text, &fields)); err != nil {
		return err
	}
	for name, spelled := range w.spelling {
		fields[name] = jsontext.Value(spelled)
	}
	return json.MarshalEncode(enc, fields)
}

// Tx returns the hash of a transaction.
func (b *Block) Tx(index int) string { return fmt.Sprintf("%s%08x", b.Hash[:58], index) }

// places yields the index of each log, with its transaction and its place in that.
func (b *Block) places(yield func(index int, at place) bool) {
	at := place{tx: -1}
	for i, l := range b.Logs {
		if l.SameTx && i > 0 {
			at.inTx++
		} else {
			at = place{tx: at.tx + 1}
		}
		if !yield(i, at) {
			return
		}
	}
}

type place struct{ tx, inTx int }

func (v view) log(b *Block, i int, at place) wireLog {
	l := b.Logs[i]
	w := wireLog{l.Address, l.Topics, abi.Hex(l.Data), quantity(b.Number), b.Hash, v.time(b), b.Tx(at.tx), quantity(at.tx), quantity(i), false, l.Spelling}
	if v.NoTimestamps {
		w.Time = 0
	}
	if v.Numbering == ByTransaction {
		w.Index = quantity(at.inTx)
	} else if v.Numbering == Repeating && i == 1 {
		w.Index = 0
	}
	return w
}

type receipt struct {
	Tx    string    `json:"transactionHash"`
	Block string    `json:"blockHash"`
	Logs  []wireLog `json:"logs"`
}

func (v view) receipts(b *Block) (*[]receipt, error) {
	receipts := []receipt{}
	switch pruned := b != nil && b.Number < v.PrunedBelow; {
	case b == nil, b.Number > v.head()-v.Unexecuted, pruned && v.Pruning == NullReceipts:
		return nil, nil
	case pruned && v.Pruning == SaysPruning:
		return nil, v.prunedError()
	case pruned && v.Pruning != KeepsReceipts:
		return &receipts, nil
	}
	for i, at := range b.places {
		if at.inTx == 0 {
			receipts = append(receipts, receipt{Tx: b.Tx(at.tx), Block: b.Hash})
		}
		receipts[at.tx].Logs = append(receipts[at.tx].Logs, v.log(b, i, at))
	}
	return &receipts, nil
}

// prunedError is the node's refusal of pruned logs, or nil if it keeps silent.
func (v view) prunedError() error {
	switch v.Pruning {
	case RefusesLogs:
		return &refusal{Code: -32001, Message: "Receipt not available for From block"}
	case SaysPruning:
		return errors.New("old data not available due to pruning")
	case Code4444:
		return &refusal{Code: 4444, Message: "history unavailable"}
	default:
		return nil
	}
}

type filter struct {
	From      quantity   `json:"fromBlock"`
	To        quantity   `json:"toBlock"`
	Block     string     `json:"blockHash"`
	Addresses []string   `json:"address"`
	Topics    [][]string `json:"topics"`
}

func (f filter) matches(l Log) bool {
	for i, choices := range f.Topics {
		if i >= len(l.Topics) || len(choices) > 0 && !slices.Contains(choices, l.Topics[i]) {
			return false
		}
	}
	return len(f.Addresses) == 0 || slices.Contains(f.Addresses, l.Address)
}

func (v view) getLogs(param jsontext.Value) ([]wireLog, error) {
	var f filter
	if err := json.Unmarshal(param, &f); err != nil {
		return nil, err
	}
	if f.From < f.To {
		v.node.mu.Lock()
		v.node.ranges++
		v.node.mu.Unlock()
	}
	blocks, err := v.selectBlocks(f)
	if err != nil {
		return nil, err
	}
	var logs []wireLog
	for _, b := range blocks {
		unfiltered := len(f.Addresses)+len(f.Topics) == 0
		if b.Number > v.head()-v.Unexecuted || b.Number < v.PrunedBelow && (v.Pruning != KeepsReceipts || !unfiltered) {
			continue
		}
		for i, at := range b.places {
			if f.matches(b.Logs[i]) && b.Number != v.Unindexed {
				logs = append(logs, v.log(b, i, at))
			}
		}
		if v.MaxLogs > 0 && len(logs) > v.MaxLogs {
			return nil, v.exceeded("query returned more than %d results. Try with this block range [0x%X, 0x%X].", v.MaxLogs, int64(f.From), b.Number-1)
		}
	}
	if over := len(logs) - v.SilentCap; v.SilentCap > 0 && over > 0 && v.CapKeepsLast {
		logs = logs[over:]
	} else if v.SilentCap > 0 && over > 0 {
		logs = logs[:v.SilentCap]
	}
	if v.Disorder && len(logs) > 0 {
		logs = append(logs, logs[0])
		slices.Reverse(logs)
	}
	return logs, nil
}

func (v view) selectBlocks(f filter) ([]*Block, error) {
	switch {
	case v.NeedsAddress && len(f.Addresses) == 0:
		return nil, v.exceeded("please specify an address in your request")
	case v.MaxAddresses > 0 && len(f.Addresses) > v.MaxAddresses:
		return nil, v.exceeded("exceed max addresses or topics per search position")
	case v.MaxBlocks > 0 && int(f.To-f.From) >= v.MaxBlocks:
		return nil, v.exceeded("exceed maximum block range: %d", v.MaxBlocks)
	case f.Block == "" && int64(f.From) < v.PrunedBelow && v.prunedError() != nil:
		return nil, v.prunedError()
	case f.Block == "" && v.Vacancies == VacantError && (v.isVacant(f.From) || v.isVacant(f.To)):
		return nil, errNullRound
	case f.Block != "" && v.IgnoresHash:
		return v.canonical[v.head():], nil
	case f.Block == "":
		end := max(min(int64(f.To)+1, int64(len(v.canonical))-v.Lag-v.LogLag), 0)
		return v.canonical[min(int64(f.From), end):end], nil
	}
	v.node.mu.Lock()
	defer v.node.mu.Unlock()
	if b := v.node.byHash[f.Block]; b != nil {
		return []*Block{b}, nil
	}
	return nil, errors.New("unknown block")
}
