package evm

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

type header struct {
	Number  quantity `json:"number"`
	Hash    string   `json:"hash"`
	Parent  string   `json:"parentHash"`
	Time    quantity `json:"timestamp"`
	GasUsed quantity `json:"gasUsed"`
	Bloom   string   `json:"logsBloom"`
}

func (b *Block) time() quantity { return quantity(GenesisTime + BlockSeconds*b.Number) }

func (b *Block) header() *header {
	if b == nil {
		return nil
	}
	var bloom [256]byte
	for _, l := range b.Logs {
		for _, item := range append([]string{l.Address}, l.Topics...) {
			content, _ := hex.DecodeString(item[2:])
			sum := abi.Keccak(content)
			for i := 0; i < 6; i += 2 {
				bit := int(sum[i]&7)<<8 | int(sum[i+1])
				bloom[255-bit/8] |= 1 << (bit % 8)
			}
		}
	}
	const gasPerLog = 50_000
	return &header{quantity(b.Number), b.Hash, b.Parent, b.time(), quantity(gasPerLog * len(b.Logs)), abi.Hex(bloom[:])}
}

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
}

// Tx returns the hash of the transaction that emitted a log.
func (b *Block) Tx(index int) string { return fmt.Sprintf("%s%08x", b.Hash[:58], index) }

func (v view) log(b *Block, i int) wireLog {
	l := b.Logs[i]
	w := wireLog{l.Address, l.Topics, abi.Hex(l.Data), quantity(b.Number), b.Hash, b.time(), b.Tx(i), quantity(i), quantity(i), false}
	if v.NoTimestamps {
		w.Time = 0
	}
	return w
}

type receipt struct {
	Tx   string    `json:"transactionHash"`
	Logs []wireLog `json:"logs"`
}

func (v view) receipts(b *Block) *[]receipt {
	if b == nil {
		return nil
	}
	receipts := make([]receipt, len(b.Logs))
	for i := range receipts {
		receipts[i] = receipt{b.Tx(i), []wireLog{v.log(b, i)}}
	}
	return &receipts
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
	blocks, err := v.selectBlocks(f)
	if err != nil {
		return nil, err
	}
	var logs []wireLog
	for _, b := range blocks {
		for i, l := range b.Logs {
			if f.matches(l) {
				logs = append(logs, v.log(b, i))
			}
		}
		if v.MaxLogs > 0 && len(logs) > v.MaxLogs {
			return nil, v.exceeded("query returned more than %d results. Try with this block range [0x%X, 0x%X].", v.MaxLogs, int64(f.From), b.Number-1)
		}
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
