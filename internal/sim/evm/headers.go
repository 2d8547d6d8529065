package evm

import (
	"bytes"
	"encoding/hex"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

type header struct {
	Number       quantity `json:"number"`
	Hash         string   `json:"hash"`
	Parent       string   `json:"parentHash"`
	Time         quantity `json:"timestamp"`
	GasUsed      quantity `json:"gasUsed"`
	Bloom        string   `json:"logsBloom"`
	Transactions []string `json:"transactions"`
}

func (v view) head() int64 { return int64(len(v.canonical) - 1) }

func (v view) time(b *Block) quantity {
	seconds := quantity(GenesisTime + BlockSeconds*b.Number)
	if v.Milliseconds {
		return seconds * 1000
	}
	return seconds
}

func (v view) header(b *Block) *header {
	if b == nil {
		return nil
	}
	const gasPerLog = 50_000
	h := &header{quantity(b.Number), b.Hash, b.Parent, v.time(b), quantity(gasPerLog * len(b.Logs)), abi.Hex(v.bloom(b)), nil}
	for _, at := range b.places {
		if at.inTx == 0 {
			h.Transactions = append(h.Transactions, b.Tx(at.tx))
		}
	}
	return h
}

func (v view) bloom(b *Block) []byte {
	const size, staleBy = 256, 3
	bloom, logs := make([]byte, size), b.Logs
	switch v.Blooms {
	case ZeroBlooms:
		return bloom
	case FullBlooms:
		return bytes.Repeat([]byte{0xff}, size)
	case StaleBlooms:
		logs = v.canonical[max(b.Number-staleBy, 0)].Logs
	case TrueBlooms:
	}
	for _, l := range logs {
		for _, item := range append([]string{l.Address}, l.Topics...) {
			content, _ := hex.DecodeString(item[2:])
			sum := abi.Keccak(content)
			for i := 0; i < 6; i += 2 {
				bit := int(sum[i]&7)<<8 | int(sum[i+1])
				bloom[size-1-bit/8] |= 1 << (bit % 8)
			}
		}
	}
	return bloom
}

var errNullRound = &refusal{Code: 12, Message: "requested epoch was a null round"}

func (v view) isVacant(height quantity) bool {
	return int64(height) <= v.head() && v.canonical[height].Vacant
}

// through returns the last block at or below a height.
func (v view) through(height int64) *Block {
	for v.canonical[height].Vacant {
		height--
	}
	return v.canonical[height]
}

// block returns the block of a tag or number, or nil.
func (v view) block(param jsontext.Value) (*Block, error) {
	switch tag := string(param); {
	case tag == `"latest"`:
		return v.through(v.head()), nil
	case tag == `"finalized"` && v.NoFinalized:
		return nil, errors.New("finalized block not found")
	case tag == `"finalized"` && v.FinalAt != nil:
		return v.through(*v.FinalAt), nil
	case tag == `"finalized"`:
		return v.through(max(v.head()-v.Finality, 0)), nil
	}
	var number quantity
	if err := json.Unmarshal(param, &number); err != nil {
		return nil, err
	}
	if number == 0 && v.NoGenesis {
		number = 1
	}
	switch height := int64(number); {
	case height > v.head()-v.Lag, height < v.PrunedBelow && v.Pruning == NullBlocks, v.isVacant(number) && v.Vacancies == VacantNull:
		return nil, nil
	case height < v.PrunedBelow && v.Pruning == Code4444:
		return nil, v.prunedError()
	case v.isVacant(number) && v.Vacancies == VacantError:
		return nil, errNullRound
	default:
		return v.through(height), nil
	}
}

func (v view) code(block jsontext.Value) (string, error) {
	var number quantity
	if err := json.Unmarshal(block, &number); err != nil || int64(number) < v.CodeFrom {
		return "0x", err
	}
	return "0x6001", nil
}
