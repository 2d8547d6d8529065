package evm

import (
	"bytes"
	"context"
	"fmt"
	"math/big"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A scannedBlock is a block that records are picked from.
type scannedBlock struct {
	header
	// fields are those of headerShape, as the node spelled them.
	fields       map[string]jsontext.Value
	transactions []listedTransaction
	// messages are the block's transactions, or its calls, in order.
	messages []*message
}

func (b *scannedBlock) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*b = scannedBlock{fields: map[string]jsontext.Value{}}
	return readEach(dec, '{', func() error {
		token, err := dec.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		if name == "transactions" {
			return json.UnmarshalDecode(dec, &b.transactions)
		}
		text, err := dec.ReadValue()
		if err != nil || !slices.Contains(headerNames, name) {
			return err
		}
		b.fields[name] = text.Clone()
		return b.setHeaderField(name, text)
	})
}

func (b *scannedBlock) setHeaderField(name string, text jsontext.Value) error {
	switch name {
	case "number":
		return b.Number.UnmarshalJSON(text)
	case "hash":
		return b.Hash.UnmarshalJSON(text)
	case "parentHash":
		return b.Parent.UnmarshalJSON(text)
	case "timestamp":
		return b.Time.UnmarshalJSON(text)
	case "gasUsed":
		return b.GasUsed.UnmarshalJSON(text)
	}
	return nil
}

// emptyRoot is the root of a trie without entries.
var emptyRoot = hash(abi.Keccak([]byte{0x80}))

// lacksBody reports whether a block came without the transactions that its header speaks of, as from a node that keeps old headers only.
func (b *scannedBlock) lacksBody() bool {
	var root hash
	isUnknown := root.UnmarshalJSON(b.fields["transactionsRoot"]) != nil || root == hash{}
	return len(b.transactions) == 0 && b.GasUsed.value > 0 && !isUnknown && root != emptyRoot
}

// A listedTransaction is an item of a block's list: a whole transaction, or only its hash.
type listedTransaction struct {
	Hash hash `json:"hash"`
	envelope
	isWhole bool
}

func (t *listedTransaction) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	type object listedTransaction
	t.isWhole = dec.PeekKind() == '{'
	if t.isWhole {
		return json.UnmarshalDecode(dec, (*object)(t))
	}
	return json.UnmarshalDecode(dec, &t.Hash)
}

// An envelope is what a transaction and a frame of a trace have in common.
type envelope struct {
	From  optionalAddress `json:"from"`
	To    optionalAddress `json:"to"`
	Value amount          `json:"value"`
	Input hexBytes        `json:"input"`
}

type optionalAddress struct {
	value address
	known bool
}

func (a *optionalAddress) UnmarshalJSON(text []byte) error {
	if isBlank(text) {
		*a = optionalAddress{}
		return nil
	}
	a.known = true
	return a.value.UnmarshalJSON(text)
}

// An amount is a quantity of up to 256 bits, big-endian. A blank one is zero.
type amount abi.Word

func (a *amount) UnmarshalJSON(text []byte) error {
	*a = amount{}
	if isBlank(text) {
		return nil
	}
	digits, base := bytes.Trim(text, `"`), 10
	if len(digits) > 2 && digits[0] == '0' && digits[1]|lowerCase == 'x' {
		digits, base = digits[2:], 16
	}
	n, ok := new(big.Int).SetString(string(digits), base)
	if !ok || n.Sign() < 0 || n.BitLen() > 8*len(a) {
		return fmt.Errorf("%.80q is not a quantity", text)
	}
	n.FillBytes(a[:])
	return nil
}

type hexBytes []byte

func (b *hexBytes) UnmarshalJSON(text []byte) (err error) {
	*b, err = appendBytes(nil, text)
	return err
}

// scanBlocks returns a block, or a stand-in, for each of some ascending heights. Neighbours must link.
func (n *node) scanBlocks(ctx context.Context, heights []int64, wholeTransactions bool) ([]*scannedBlock, error) {
	blocks := make([]*scannedBlock, len(heights))
	calls := make([]*jsonrpc.Call, len(heights))
	for i, height := range heights {
		calls[i] = &jsonrpc.Call{Method: headerMethod, Params: []any{quantity(height), wholeTransactions}, Result: &blocks[i]}
	}
	if err := n.send(ctx, calls...); err != nil {
		return nil, err
	}
	for i, height := range heights {
		b := blocks[i]
		if !answered(calls[i]) || b == nil || b.height() != height || b.Hash == (hash{}) {
			standIn, err := n.explainGap(ctx, height, calls[i].Err)
			if err != nil {
				return nil, err
			}
			if !standIn.vacant {
				return nil, errNoBlock(height)
			}
			blocks[i] = &scannedBlock{header: *standIn}
		}
		if i > 0 && heights[i-1] == height-1 && blocks[i-1].Hash != blocks[i].Parent {
			return nil, errMixedForks(height - 1)
		}
	}
	return blocks, nil
}
