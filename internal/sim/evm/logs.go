package evm

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A place is a log, and where it is.
type place struct {
	*Log
	block           *Block
	index, tx, inTx int
	txHash          string
}

// Tx returns the hash of a transaction.
func (b *Block) Tx(index int) string { return fmt.Sprintf("%s%08x", b.Hash[:stemLength], index) }

func (b *Block) places(yield func(place) bool) {
	at := place{block: b, tx: -1}
	logs := b.logs()
	for i := range logs {
		at.Log = &logs[i]
		at.index = i
		at.inTx++
		if !at.SameTx || i == 0 {
			at.tx++
			at.inTx = 0
			at.txHash = at.Tx
		}
		if at.txHash == "" {
			at.txHash = b.Tx(at.tx)
		}
		if !yield(at) {
			return
		}
	}
}

// spellLogs writes JSON by hand, so that the node takes little of the processor from what a benchmark measures.
func (v view) spellLogs(logs []place) (jsontext.Value, error) {
	const usualSize = 700
	text := append(make([]byte, 0, len(logs)*usualSize), '[')
	for i, at := range logs {
		if i > 0 {
			text = append(text, ',')
		}
		if at.Spelling == nil {
			text = v.appendLog(text, at)
			continue
		}
		respelled, err := respell(v.appendLog(nil, at), at.Spelling)
		if err != nil {
			return nil, err
		}
		text = append(text, respelled...)
	}
	return append(text, ']'), nil
}

func (v view) appendLog(text []byte, at place) []byte {
	word := func(before, value string) { text = append(append(text, before...), value...) }
	number := func(before string, value int64) { text = strconv.AppendInt(append(text, before...), value, 16) }
	word(`{"address":"`, at.Address)
	word(`","topics":[`, "")
	for i, topic := range at.Topics {
		if i > 0 {
			text = append(text, ',')
		}
		word(`"`, topic)
		text = append(text, '"')
	}
	text = hex.AppendEncode(append(text, `],"data":"0x`...), at.Data)
	number(`","blockNumber":"0x`, at.block.Number)
	word(`","blockHash":"`, at.block.Hash)
	if !v.NoTimestamps {
		number(`","blockTimestamp":"0x`, int64(v.time(at.block)))
	}
	word(`","transactionHash":"`, at.txHash)
	number(`","transactionIndex":"0x`, int64(at.tx))
	number(`","logIndex":"0x`, int64(v.logIndex(at)))
	return append(text, `","removed":false}`...)
}

func (v view) logIndex(at place) int {
	switch {
	case v.Numbering == ByTransaction:
		return at.inTx
	case v.Numbering == Repeating && at.index == 1:
		return 0
	default:
		return at.index
	}
}

func respell(object []byte, spelling map[string]string) ([]byte, error) {
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(object, &fields); err != nil {
		return nil, err
	}
	for name, spelled := range spelling {
		fields[name] = jsontext.Value(spelled)
	}
	return json.Marshal(fields)
}

var errUnknownBlock = errors.New("unknown block")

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
	From      quantity  `json:"fromBlock"`
	To        quantity  `json:"toBlock"`
	Block     string    `json:"blockHash"`
	Addresses choices   `json:"address"`
	Topics    []choices `json:"topics"`
}

// choices are a list, one value, or null for any.
type choices []string

func (c *choices) UnmarshalJSON(text []byte) error {
	text = bytes.ToLower(text)
	if text[0] == '"' {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	return json.Unmarshal(text, (*[]string)(c))
}

func (f filter) matches(l *Log) bool {
	for i, wanted := range f.Topics {
		if i >= len(l.Topics) || len(wanted) > 0 && !slices.Contains(wanted, l.Topics[i]) {
			return false
		}
	}
	return len(f.Addresses) == 0 || slices.Contains(f.Addresses, l.Address)
}

func (v view) getLogs(param jsontext.Value) (jsontext.Value, error) {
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
	var logs []place
	for _, b := range blocks {
		unfiltered := len(f.Addresses)+len(f.Topics) == 0
		if b.Number > v.head()-v.Unexecuted || b.Number < v.PrunedBelow && (v.Pruning != KeepsReceipts || !unfiltered) {
			continue
		}
		for at := range b.places {
			if f.matches(at.Log) && b.Number != v.Unindexed {
				logs = append(logs, at)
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
	return v.spellLogs(logs)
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
	b := v.blockByHash(f.Block)
	if b == nil {
		return nil, errUnknownBlock
	}
	return []*Block{b}, nil
}
