package evm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
	"github.com/indexerd/indexerd/internal/value"
)

// An attachment is one of the node's objects that `with` adds to a record.
type attachment struct {
	name, method string
	// blockMember and txMember are where the object names its block and its transaction.
	blockMember, txMember string
	// omitted are large members, which are not stored.
	omitted []string
	shape   value.Type
}

var (
	withTransaction = &attachment{
		name: "transaction", method: "eth_getTransactionByHash", blockMember: "blockHash", txMember: "hash",
		shape: objectShape(map[value.Kind]string{
			value.ID:      "hash blockHash from to",
			value.Bigint:  "blockNumber transactionIndex type",
			value.Numeric: "value nonce gas gasPrice maxFeePerGas maxPriorityFeePerGas maxFeePerBlobGas chainId",
			value.Bytes:   "input",
			value.JSON:    "accessList authorizationList blobVersionedHashes",
		}),
	}
	withReceipt = &attachment{
		name: "receipt", method: "eth_getTransactionReceipt", blockMember: "blockHash", txMember: "transactionHash",
		omitted: []string{"logs", "logsBloom"},
		shape: objectShape(map[value.Kind]string{
			value.ID:      "transactionHash blockHash from to contractAddress",
			value.Bigint:  "blockNumber transactionIndex type status gasUsed cumulativeGasUsed blobGasUsed",
			value.Numeric: "effectiveGasPrice blobGasPrice",
		}),
	}
	withBlock = &attachment{
		name: "block", method: "eth_getBlockByHash", blockMember: "hash",
		omitted: []string{"transactions", "logsBloom"},
		shape: objectShape(map[value.Kind]string{
			value.ID:      "hash parentHash miner stateRoot transactionsRoot receiptsRoot mixHash",
			value.Bigint:  "number timestamp size gasUsed blobGasUsed excessBlobGas",
			value.Numeric: "gasLimit baseFeePerGas difficulty",
			value.Bytes:   "extraData nonce",
			value.JSON:    "uncles withdrawals",
		}),
	}
	attachments = []*attachment{withTransaction, withReceipt, withBlock}
)

// objectShape takes the names of the members of each kind. Chains add members of their own.
func objectShape(members map[value.Kind]string) value.Type {
	shape := value.Type{Kind: value.Struct, Open: true}
	for kind, names := range members {
		for name := range strings.FieldsSeq(names) {
			shape.Fields = append(shape.Fields, value.Member(name, kind))
		}
	}
	slices.SortFunc(shape.Fields, func(a, b value.Field) int { return strings.Compare(a.Name, b.Name) })
	return shape
}

func (a *attachment) subject() string { return "with " + a.name }

// attachmentOf returns nil for the question of a read.
func attachmentOf(q source.Question) *attachment {
	for _, a := range attachments {
		if a.subject() == q.Subject {
			return a
		}
	}
	return nil
}

// find returns a record's object. It is null for a log of the chain itself, whose transaction is in no block.
func (a *attachment) find(at blockAnswers, txText string) (value.Value, error) {
	var tx hash
	if a != withBlock {
		err := abi.ParseHex(tx[:], txText)
		if err != nil || tx == (hash{}) {
			return value.Value{}, err
		}
	}
	answer := at.find(a.subject(), tx[:])
	if len(answer) == 0 {
		return value.Value{}, nil
	}
	object, err := value.ParseJSON(answer)
	if err != nil {
		return value.Value{}, err
	}
	members := slices.Clone(object.Items())
	for i, name := range object.Names() {
		known, isKnown := slices.BinarySearchFunc(a.shape.Fields, name, func(f value.Field, name string) int { return strings.Compare(f.Name, name) })
		if isKnown {
			members[i] = typedMember(members[i], a.shape.Fields[known].Type.Kind)
		}
	}
	return value.OfStruct(object.Names(), members), nil
}

// typedMember leaves a member that is not of its kind as it is, so that only a column that uses the member fails.
func typedMember(member value.Value, kind value.Kind) value.Value {
	switch kind {
	case value.Bigint, value.Numeric:
		number, err := member.Decimal()
		if err == nil {
			return value.OfDecimal(number.String())
		}
	case value.Bytes:
		content, err := member.Bytes()
		if err == nil {
			return value.OfBytes(content)
		}
	case value.ID:
		if member.Kind() != value.Text {
			return member
		}
		quoted := []byte(`"` + member.String() + `"`)
		if isBlank(quoted) {
			return value.Value{}
		}
		content, err := appendBytes(nil, quoted)
		if err == nil {
			return abi.InHex.Of(content)
		}
	default:
	}
	return member
}

// A nodeObject is a transaction, receipt or block as the node spells it. It is nil for null.
type nodeObject map[string]jsontext.Value

func (o nodeObject) hashAt(member string) hash {
	var h hash
	if h.UnmarshalJSON(o[member]) != nil {
		return hash{}
	}
	return h
}

// replyOf takes an object only if it is the one that a question means. A transaction may since have moved to another block.
func (a *attachment) replyOf(q source.Question, object nodeObject) (reply, error) {
	block, tx := splitDetail(q)
	if object.hashAt(a.blockMember) != block || a != withBlock && object.hashAt(a.txMember) != hash(tx) {
		return reply{}, nil
	}
	for _, member := range a.omitted {
		delete(object, member)
	}
	content, err := json.Marshal(object, json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return reply{content: content, given: err == nil}, err
}

func (a *attachment) call(q source.Question, into *reply) *jsonrpc.Call {
	block, tx := splitDetail(q)
	call := &jsonrpc.Call{Method: a.method, Params: []any{hash(tx)}, Result: &objectResult{attachment: a, question: q, reply: into}}
	if a == withBlock {
		call.Params = []any{block, false}
	}
	return call
}

// An objectResult makes a reply of an object as it arrives, so that a batch does not hold what is omitted.
type objectResult struct {
	attachment *attachment
	question   source.Question
	reply      *reply
}

func (r *objectResult) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var object nodeObject
	err := json.UnmarshalDecode(dec, &object)
	if err == nil {
		*r.reply, err = r.attachment.replyOf(r.question, object)
	}
	return err
}

// wholeBlocks finds the transactions and receipts that a node does not find by their hashes: most nodes index only the newest.
// Questions come in the order of their blocks, so only the last block is kept.
type wholeBlocks struct {
	node                   *node
	block                  hash
	transactions, receipts []nodeObject
}

func (w *wholeBlocks) find(ctx context.Context, a *attachment, q source.Question) (reply, error) {
	block, tx := splitDetail(q)
	if block != w.block {
		if err := w.readBlock(ctx, block, q.Height); err != nil {
			return reply{}, err
		}
	}
	if !slices.ContainsFunc(w.transactions, func(o nodeObject) bool { return o.hashAt("hash") == hash(tx) }) {
		return reply{given: true}, nil
	}
	objects := w.transactions
	if a == withReceipt {
		if err := w.readReceipts(ctx); err != nil {
			return reply{}, err
		}
		objects = w.receipts
	}
	for _, object := range objects {
		found, err := a.replyOf(q, object)
		if found.given || err != nil {
			return found, err
		}
	}
	return reply{}, source.Lacking(fmt.Errorf("the node lacks the %s of %s in block %d, which `with` needs", a.name, hash(tx), q.Height))
}

func (w *wholeBlocks) readBlock(ctx context.Context, block hash, height int64) error {
	var whole struct {
		Hash         hash         `json:"hash"`
		Transactions []nodeObject `json:"transactions"`
	}
	if err := w.node.send(ctx, &jsonrpc.Call{Method: withBlock.method, Params: []any{block, true}, Result: &whole}); err != nil {
		return err
	}
	if whole.Hash != block || whole.Transactions == nil {
		return fmt.Errorf("%w, or has replaced block %d: it has no block %s", errBehind, height, block)
	}
	*w = wholeBlocks{node: w.node, block: block, transactions: whole.Transactions}
	return nil
}

func (w *wholeBlocks) readReceipts(ctx context.Context) error {
	if w.receipts != nil {
		return nil
	}
	return w.node.send(ctx, &jsonrpc.Call{Method: "eth_getBlockReceipts", Params: []any{w.block}, Result: &w.receipts})
}
