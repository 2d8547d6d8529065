package evm

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A reply is the answer to a question, once the node has given it.
type reply struct {
	content []byte
	given   bool
}

// Ask sends parallel batches.
func (in *recordInquiry) Ask(ctx context.Context, questions []source.Question) ([][]byte, error) {
	c := in.chain
	replies := make([]reply, len(questions))
	group, ctx := source.NewGroup(ctx)
	group.SetLimit(c.cfg.Concurrency)
	for from := 0; from < len(questions); from += int(c.BatchSize) {
		to := min(from+int(c.BatchSize), len(questions))
		group.Go(func() error {
			return c.try(ctx, func(n *node) error { return n.ask(ctx, questions[from:to], replies[from:to]) })
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	answers := make([][]byte, len(replies))
	for i, r := range replies {
		answers[i] = r.content
	}
	return answers, nil
}

// ask gets the replies that an earlier attempt has not.
func (n *node) ask(ctx context.Context, questions []source.Question, replies []reply) error {
	var calls []*jsonrpc.Call
	var heights []int64
	for i, q := range questions {
		if !replies[i].given {
			calls = append(calls, callFor(q, &replies[i]))
			heights = append(heights, q.Height)
		}
	}
	err := n.send(ctx, calls...)
	if lacksState(messageOf(err)) {
		unread := slices.IndexFunc(calls, func(call *jsonrpc.Call) bool { return call.Method == callMethod && !answered(call) })
		if unread >= 0 {
			return errNoState(heights[unread], err)
		}
	}
	if err != nil {
		return err
	}
	blocks := wholeBlocks{node: n}
	for i, q := range questions {
		if replies[i].given {
			continue
		}
		a := attachmentOf(q)
		if a == nil || a == withBlock {
			return fmt.Errorf("%w: it gave nothing for `%s` at block %d", errBehind, q.Subject, q.Height)
		}
		replies[i], err = blocks.find(ctx, a, q)
		if err != nil {
			return err
		}
	}
	return nil
}

func callFor(q source.Question, into *reply) *jsonrpc.Call {
	a := attachmentOf(q)
	if a == nil {
		return readCall(q, into)
	}
	return a.call(q, into)
}

func errNoState(height int64, cause error) error {
	return source.Lacking(fmt.Errorf("%w of block %d, which `reads` needs; add the url of an archive node, or raise `start` (%w)", source.ErrNoState, height, cause))
}

// Probe calls an address without code. Only reads need state.
func (in *recordInquiry) Probe(ctx context.Context, height int64) error {
	if len(in.reads) == 0 {
		return nil
	}
	height = max(height, 1) // a pruned node may keep the state of block 0
	return in.chain.try(ctx, func(n *node) error {
		message := callMessage{Gas: quantity(in.reads[0].gas), Data: "0x"}
		err := n.send(ctx, &jsonrpc.Call{Method: callMethod, Params: []any{message, quantity(height)}, Result: new(callResult), Accept: isContractsDoing})
		if lacksState(messageOf(err)) {
			return errNoState(height, err)
		}
		return err
	})
}
