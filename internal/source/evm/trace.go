package evm

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A frame is a call and the calls that it made, as callTracer gives them.
type frame struct {
	envelope
	Type  string   `json:"type"`
	Error string   `json:"error"`
	Calls []*frame `json:"calls"`
}

// A transactionTrace is one item of a block's traces. Its error is the node's, and does not say that the transaction failed.
type transactionTrace struct {
	Tx    hash   `json:"txHash"`
	Root  *frame `json:"result"`
	Error string `json:"error"`
}

// A tracer returns the traces of each of some blocks.
type tracer func(n *node, ctx context.Context, blocks []*scannedBlock) ([][]transactionTrace, error)

// lacksState matches what nodes say of a block that they can no longer execute.
var lacksState = matching(`prun(ed|ing)|missing trie node|historical state|state .*not available|no state available|blockoutofrange`)

// readCalls makes messages of the blocks' traces. Blocks are traced whole, since trace_filter hides that a call's ancestor reverted.
func (n *node) readCalls(ctx context.Context, blocks []*scannedBlock, final bool) error {
	traces, err := n.trace(ctx, blocks)
	if lacksState(messageOf(err)) {
		return errLacks(final, fmt.Errorf("the node lacks the old state that traces need (it says %.200q)", messageOf(err)))
	}
	if err != nil {
		return err
	}
	for i, b := range blocks {
		if err := b.takeTraces(traces[i]); err != nil {
			return err
		}
	}
	return nil
}

// trace uses whichever of the two methods the node serves. Both give the same messages.
func (n *node) trace(ctx context.Context, blocks []*scannedBlock) ([][]transactionTrace, error) {
	usual, other := tracer((*node).traceNested), tracer((*node).traceFlat)
	wasFlat := n.tracesFlat.Load()
	if wasFlat {
		usual, other = other, usual
	}
	traces, refusal := usual(n, ctx, blocks)
	if !mayLackMethod(refusal) {
		return traces, refusal
	}
	traces, err := other(n, ctx, blocks)
	switch {
	case err == nil:
		n.tracesFlat.Store(!wasFlat)
		return traces, nil
	case lacksMethod(refusal) && lacksMethod(err):
		return nil, source.Permanent(fmt.Errorf("the node gives no traces: it serves neither debug_traceBlockByHash nor trace_block (it says %.200q); "+
			"turn on its debug or trace API, or give the source the url of a node that has one", messageOf(refusal)))
	case lacksMethod(refusal):
		return nil, err
	}
	return nil, refusal
}

func lacksMethod(err error) bool { return diagnose(err) == noSuchMethod || diagnose(err) == forbidden }

// mayLackMethod allows for providers, which turn a method down in words of their own.
func mayLackMethod(err error) bool {
	return lacksMethod(err) || diagnose(err) == refused && !lacksState(messageOf(err))
}

func (n *node) traceNested(ctx context.Context, blocks []*scannedBlock) ([][]transactionTrace, error) {
	// geth gives up on a transaction after 5 seconds unless it is told otherwise.
	options := map[string]string{"tracer": "callTracer", "timeout": "60s"}
	traces := make([][]transactionTrace, len(blocks))
	calls := make([]*jsonrpc.Call, len(blocks))
	for i, b := range blocks {
		calls[i] = &jsonrpc.Call{Method: "debug_traceBlockByHash", Params: []any{b.Hash, options}, Result: &traces[i]}
	}
	if err := n.send(ctx, calls...); err != nil {
		return nil, err
	}
	for i, b := range blocks {
		for _, trace := range traces[i] {
			if trace.Error != "" {
				return nil, fmt.Errorf("tracing block %d: %w", b.height(), &jsonrpc.Error{Message: trace.Error})
			}
		}
	}
	return traces, nil
}

// takeTraces believes traces only after counting them, since a node that is behind may answer with an empty list.
func (b *scannedBlock) takeTraces(traces []transactionTrace) error {
	if len(traces) != len(b.transactions) {
		return fmt.Errorf("the node has traced %d transactions of block %d, which has %d", len(traces), b.height(), len(b.transactions))
	}
	for i, trace := range traces {
		tx := b.transactions[i].Hash
		if trace.Root == nil || trace.Tx != tx && trace.Tx != (hash{}) {
			return fmt.Errorf("the node's traces of block %d lack transaction %s", b.height(), tx)
		}
		w := frameWalk{tx: tx, firstIndex: int64(i) << framesBits}
		if err := w.visit(trace.Root, 0, false); err != nil {
			return fmt.Errorf("the trace of transaction %s: %w", tx, err)
		}
		b.messages = append(b.messages, w.messages...)
	}
	return nil
}

// A call's index has its transaction's place above these bits, and in them the count of the transaction's earlier messages.
const framesBits = 32

// A frameWalk turns one transaction's frames into messages, parents first.
type frameWalk struct {
	tx         hash
	firstIndex int64
	messages   []*message
}

var classOfType = map[string]messageClass{
	"call":         plainCall,
	"staticcall":   staticCall,
	"create":       creation,
	"create2":      creation,
	"selfdestruct": selfDestruction,
	"suicide":      selfDestruction,
}

// visit passes a failure down, since a frame under one that reverted has no error of its own.
func (w *frameWalk) visit(f *frame, depth uint16, failed bool) error {
	if f == nil {
		return errors.New("a frame is null")
	}
	failed = failed || f.Error != ""
	frameType := strings.ToLower(f.Type)
	class, known := classOfType[frameType]
	switch {
	case frameType == "delegatecall", frameType == "callcode":
		// These borrow code. They repeat their caller's value, and often its input, though nothing goes to the address.
	case !known && f.Value != amount{}:
		return fmt.Errorf("a frame with a value has the unknown type %.40q", f.Type)
	case !known, depth > 0 && f.mayCallPrecompile(class):
	default:
		m := &message{envelope: f.envelope, tx: w.tx, index: w.firstIndex + int64(len(w.messages)), class: class, depth: depth, failed: failed}
		if class == creation && f.Error != "" {
			m.To = optionalAddress{} // only some nodes name the contract that was not made
		}
		w.messages = append(w.messages, m)
	}
	for _, child := range f.Calls {
		if err := w.visit(child, depth+1, failed); err != nil {
			return err
		}
	}
	return nil
}

// mayCallPrecompile reports whether a frame is a call without value to one of the 65,536 addresses that are kept for precompiles.
// Some nodes leave such frames out, so counting them would make an index depend on the node.
func (f *frame) mayCallPrecompile(class messageClass) bool {
	const zeros = 18
	isCall := class == plainCall || class == staticCall
	return isCall && f.Value == amount{} && [zeros]byte(f.To.value[:zeros]) == [zeros]byte{}
}
