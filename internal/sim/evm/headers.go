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
	Number  quantity `json:"number"`
	Hash    string   `json:"hash"`
	Parent  string   `json:"parentHash"`
	Time    quantity `json:"timestamp"`
	GasUsed quantity `json:"gasUsed"`
	Bloom   string   `json:"logsBloom"`
	// Transactions holds hashes, or whole transactions.
	Transactions []any `json:"transactions"`
	headerConstants
}

// headerConstants are the fields that clients insist on, and that mean nothing on this chain.
type headerConstants struct {
	Miner      string   `json:"miner"`
	GasLimit   quantity `json:"gasLimit"`
	Difficulty quantity `json:"difficulty"`
	Size       quantity `json:"size"`
	Extra      string   `json:"extraData"`
	Nonce      string   `json:"nonce"`
	Mix        string   `json:"mixHash"`
	Uncles     string   `json:"sha3Uncles"`
	State      string   `json:"stateRoot"`
	Receipts   string   `json:"receiptsRoot"`
	Bodies     string   `json:"transactionsRoot"`
}

var usualHeader = headerConstants{
	Miner: Address(0xfee), GasLimit: 1e9, Size: 1024, Extra: "0x", Nonce: "0x0000000000000000",
	Mix: Word(1), Uncles: Word(2), State: Word(3), Receipts: Word(4), Bodies: Word(5),
}

func (v view) head() int64 { return int64(len(v.canonical) - 1) }

func (v view) time(b *Block) quantity {
	seconds := quantity(GenesisTime + BlockSeconds*b.Number)
	if v.Milliseconds {
		return seconds * 1000
	}
	return seconds
}

// header returns a block, with whole transactions or their hashes.
func (v view) header(b *Block, whole bool) *header {
	if b == nil {
		return nil
	}
	h := &header{Number: quantity(b.Number), Hash: b.Hash, Parent: b.Parent, Time: v.time(b), Bloom: abi.Hex(v.bloom(b)), headerConstants: usualHeader}
	for at := range b.places {
		h.GasUsed += gasPerLog
		switch {
		case at.inTx > 0:
		case whole:
			h.Transactions = append(h.Transactions, transactionAt(at))
		default:
			h.Transactions = append(h.Transactions, at.txHash)
		}
	}
	return h
}

const bloomSize = 256

func emptyBloom() []byte { return make([]byte, bloomSize) }

func (v view) bloom(b *Block) []byte {
	const staleBy = 3
	switch v.Blooms {
	case ZeroBlooms:
		return emptyBloom()
	case FullBlooms:
		return bytes.Repeat([]byte{0xff}, bloomSize)
	case StaleBlooms:
		return v.canonical[max(b.Number-staleBy, 0)].bloom()
	default:
		return b.bloom()
	}
}

func bloomOf(logs []Log) []byte {
	bloom := emptyBloom()
	for _, l := range logs {
		for _, item := range append([]string{l.Address}, l.Topics...) {
			content, _ := hex.DecodeString(item[2:])
			sum := abi.Keccak(content)
			for i := 0; i < 6; i += 2 {
				bit := int(sum[i]&7)<<8 | int(sum[i+1])
				bloom[bloomSize-1-bit/8] |= 1 << (bit % 8)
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

const hashLength = len("0x") + 64

func (v view) blockByHash(hash string) *Block {
	b := v.node.blockOf(hash)
	if b == nil || b.Hash != hash {
		return nil
	}
	return b
}

// block returns the block of a tag, number or hash, or nil.
func (v view) block(param jsontext.Value) (*Block, error) {
	switch tag := string(param); {
	case len(tag) == len(`""`)+hashLength:
		return v.blockByHash(tag[1 : len(tag)-1]), nil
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
