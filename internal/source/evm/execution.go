package evm

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/big"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

const (
	callMethod = "eth_call"
	// maxResult is how much of a result is kept. Any contract can return megabytes for every record.
	maxResult = 256 << 10
	// usualGas is within the cap of every node with default settings.
	usualGas = 10_000_000
	gasSize  = 8
)

// readDetail spells a read's question, apart from its block.
func readDetail(contract address, gas int64, input []byte) []byte {
	return slices.Concat(contract[:], binary.BigEndian.AppendUint64(nil, uint64(gas)), input)
}

func gasOf(q source.Question) int64 {
	_, detail := splitDetail(q)
	return int64(binary.BigEndian.Uint64(detail[abi.AddressSize:]))
}

// readCall returns the call for the question of a read. A call that the contract has failed is answered with no bytes,
// unless the node may have given it too little gas. Its question is then added to doubted.
func readCall(q *openQuestion, doubted *[]*openQuestion) *jsonrpc.Call {
	block, detail := splitDetail(q.Question)
	gas := gasOf(q.Question)
	message := callMessage{To: new(address(detail)), Gas: quantity(gas), Data: abi.Hex(detail[abi.AddressSize+gasSize:])}
	return &jsonrpc.Call{
		Method: callMethod,
		Params: []any{message, blockByHash{block}},
		Result: (*callResult)(q),
		Accept: func(refusal *jsonrpc.Error) bool {
			switch {
			case !isContractsDoing(refusal):
				return false
			// A proxy whose implementation runs out of gas gives a plain revert.
			case gas > usualGas, ranOutOfGas(refusal.Message):
				*doubted = append(*doubted, q)
			default:
				q.setAnswer(nil)
			}
			return true
		},
	}
}

// A callMessage without a receiver runs its data as code.
type callMessage struct {
	To   *address `json:"to,omitzero"`
	Gas  quantity `json:"gas"`
	Data string   `json:"data"`
}

type blockByHash struct {
	Hash hash `json:"blockHash"`
}

// A callResult takes the result of a read, up to maxResult.
type callResult openQuestion

func (r *callResult) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	content, err := appendBytes(nil, text)
	if err != nil {
		return err
	}
	if len(content) > maxResult {
		content = slices.Clone(content[:maxResult])
	}
	(*openQuestion)(r).setAnswer(content)
	return nil
}

// revertCode is the code that the execution API gives to a revert.
const revertCode = 3

// These match only the start of a message, since a contract can write the rest.
// The words after `evm error` are those of anvil and reth, and the others those of geth and its relatives.
var (
	ranOutOfGas    = matching(`(?i)^(out of gas|evm error:? ?\w*(outofgas|oog))`)
	haltsOtherwise = matching(`(?i)^(execution reverted|invalid (opcode|jump)|stack (underflow|limit reached)|return data out of bounds|gas uint64 overflow|` +
		`evm error:? ?(invalid(feopcode|jump)|opcodenotfound|notactivated|stack(under|over)flow|outofoffset|precompileerror|createinitcodesizelimit))`)
)

// isContractsDoing tells the chain's answer, which every node would give, from the node's own failure.
func isContractsDoing(refusal *jsonrpc.Error) bool {
	return refusal.Code == revertCode || ranOutOfGas(refusal.Message) || haltsOtherwise(refusal.Message)
}

// checkGas fails if the node gives a call less gas than it is asked to, as geth does without an error above its cap.
// A node that does not run the probe is taken at its word.
func (n *node) checkGas(ctx context.Context, gas int64) error {
	const (
		returnsGasLeft = "0x5a60005260206000f3"
		// overhead is more than a creation uses before its code begins.
		overhead = 400_000
	)
	if n.grantedGas.Load() >= gas {
		return nil
	}
	var result hexBytes
	err := n.send(ctx, &jsonrpc.Call{Method: callMethod, Params: []any{callMessage{Gas: quantity(gas), Data: returnsGasLeft}, "latest"}, Result: &result})
	if err != nil && !isRefusal(err) {
		return err
	}
	left := new(big.Int).SetBytes(result)
	if left.Sign() > 0 && left.Cmp(big.NewInt(gas-gas/10-overhead)) < 0 {
		return source.Lacking(fmt.Errorf("the node gives a call about %d gas, and a read has `gas: %d`; lower that, or raise the node's cap", left, gas))
	}
	n.grantedGas.Store(gas)
	return nil
}
