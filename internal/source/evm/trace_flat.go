package evm

import (
	"cmp"
	"context"
	"fmt"

	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A flatFrame is an item of trace_block, which lists a block's frames with parents first.
type flatFrame struct {
	Type   string `json:"type"`
	Action struct {
		envelope
		CallType string   `json:"callType"`
		Init     hexBytes `json:"init"`
		// These three are a self-destruction's.
		Contract optionalAddress `json:"address"`
		Heir     optionalAddress `json:"refundAddress"`
		Balance  amount          `json:"balance"`
	} `json:"action"`
	Result struct {
		Created optionalAddress `json:"address"`
	} `json:"result"`
	Error    string `json:"error"`
	Children int    `json:"subtraces"`
	Depth    length `json:"traceAddress"`
	Block    hash   `json:"blockHash"`
	Tx       hash   `json:"transactionHash"`
}

func (n *node) traceFlat(ctx context.Context, blocks []*scannedBlock) ([][]transactionTrace, error) {
	lists := make([][]flatFrame, len(blocks))
	calls := make([]*jsonrpc.Call, len(blocks))
	for i, b := range blocks {
		calls[i] = &jsonrpc.Call{Method: "trace_block", Params: []any{b.Number}, Result: &lists[i]}
	}
	err := n.send(ctx, calls...)
	traces := make([][]transactionTrace, len(blocks))
	for i := 0; err == nil && i < len(blocks); i++ {
		traces[i], err = nest(lists[i], blocks[i])
	}
	return traces, err
}

// nest rebuilds each transaction's tree. Every frame must have as many children as it says.
func nest(list []flatFrame, b *scannedBlock) ([]transactionTrace, error) {
	errIncomplete := fmt.Errorf("the node's traces of block %d lack some frames", b.height())
	var traces []transactionTrace
	var ancestors []*frame
	promised := map[*frame]int{}
	for _, item := range list {
		if item.Type == "reward" {
			continue
		}
		if item.Block != b.Hash {
			return nil, errMixedForks(b.height())
		}
		f, depth := item.asFrame(), int(item.Depth)
		switch {
		case depth == 0:
			traces = append(traces, transactionTrace{Tx: item.Tx, Root: f})
		case depth > len(ancestors) || item.Tx != traces[len(traces)-1].Tx:
			return nil, errIncomplete
		default:
			parent := ancestors[depth-1]
			parent.Calls = append(parent.Calls, f)
		}
		ancestors = append(ancestors[:depth], f)
		promised[f] = item.Children
	}
	for f, children := range promised {
		if len(f.Calls) != children {
			return nil, errIncomplete
		}
	}
	return traces, nil
}

func (item *flatFrame) asFrame() *frame {
	action := item.Action
	f := &frame{envelope: action.envelope, Type: cmp.Or(action.CallType, item.Type), Error: item.Error}
	switch classOfType[item.Type] {
	case creation:
		f.To, f.Input = item.Result.Created, action.Init
	case selfDestruction:
		f.envelope = envelope{From: action.Contract, To: action.Heir, Value: action.Balance}
	default:
	}
	return f
}
