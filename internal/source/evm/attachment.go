package evm

import (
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

// Chain data may hold any bytes.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// A nodeObject is a transaction, receipt or block as the node spells it. It is nil for null.
type nodeObject map[string]jsontext.Value

func (o nodeObject) hashAt(member string) hash {
	var h hash
	if h.UnmarshalJSON(o[member]) != nil {
		return hash{}
	}
	return h
}

// offer answers a question with an object, if that is the one which the question means. A transaction may since have moved to another block.
func (a *attachment) offer(q *openQuestion, object nodeObject) error {
	block, tx := splitDetail(q.Question)
	if object.hashAt(a.blockMember) != block || a != withBlock && object.hashAt(a.txMember) != hash(tx) {
		return nil
	}
	for _, member := range a.omitted {
		delete(object, member)
	}
	content, err := json.Marshal(object, json.Deterministic(true), lenient)
	if err != nil {
		return err
	}
	q.setAnswer(content)
	return nil
}

func (a *attachment) call(q *openQuestion) *jsonrpc.Call {
	block, tx := splitDetail(q.Question)
	call := &jsonrpc.Call{Method: a.method, Params: []any{hash(tx)}, Result: &objectResult{attachment: a, question: q}}
	if a == withBlock {
		call.Params = []any{block, false}
	}
	return call
}

// An objectResult makes an answer of an object as it arrives, so that a batch does not hold what is omitted.
type objectResult struct {
	attachment *attachment
	question   *openQuestion
}

func (r *objectResult) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var object nodeObject
	if err := json.UnmarshalDecode(dec, &object); err != nil {
		return err
	}
	return r.attachment.offer(r.question, object)
}
