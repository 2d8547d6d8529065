package evm

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// An openQuestion is a question, and its answer once the node has given that.
type openQuestion struct {
	source.Question
	answer   []byte
	answered bool
}

func (q *openQuestion) setAnswer(answer []byte) { q.answer, q.answered = answer, true }

func unanswered(questions []*openQuestion) []*openQuestion {
	return slices.DeleteFunc(slices.Clone(questions), func(q *openQuestion) bool { return q.answered })
}

func opened(questions []source.Question) []*openQuestion {
	open := make([]*openQuestion, len(questions))
	for i, q := range questions {
		open[i] = &openQuestion{Question: q}
	}
	return open
}

// Ask sends parallel batches.
func (in *recordInquiry) Ask(ctx context.Context, questions []source.Question, found func(source.Question, []byte)) error {
	c := in.chain
	var reporting sync.Mutex
	askBatch := func(ctx context.Context, bundles []bundle, batch []*openQuestion) error {
		err := c.answer(ctx, bundles, batch)
		reporting.Lock()
		defer reporting.Unlock()
		for _, q := range batch {
			if q.answered {
				found(q.Question, q.answer)
			}
		}
		return err
	}

	bundles, singles := bundleAll(opened(questions))
	// The first listing shows which others are worth reading.
	if len(bundles) > 0 && !c.listingSize.isKnown() {
		if err := askBatch(ctx, bundles[:1], bundles[0].questions); err != nil {
			return err
		}
		bundles = bundles[1:]
	}
	bundles, unbundled := c.keepWorthwhile(bundles)

	group, ctx := source.NewGroup(ctx)
	group.SetLimit(c.cfg.Concurrency)
	for batch := range slices.Chunk(bundles, c.bundlesInBatch()) {
		group.Go(func() error { return askBatch(ctx, batch, questionsOf(batch)) })
	}
	for batch := range slices.Chunk(append(singles, unbundled...), int(c.BatchSize)) {
		group.Go(func() error { return askBatch(ctx, nil, batch) })
	}
	return group.Wait()
}

func (in *recordInquiry) Calls(questions []source.Question) int {
	bundles, singles := bundleAll(opened(questions))
	bundles, unbundled := in.chain.keepWorthwhile(bundles)
	return len(bundles) + len(singles) + len(unbundled)
}

// answer answers all of some questions, of which the bundles have any part, or fails.
func (c *chain) answer(ctx context.Context, bundles []bundle, questions []*openQuestion) error {
	if err := c.answerBundles(ctx, bundles); err != nil {
		return err
	}
	if len(unanswered(questions)) == 0 {
		return nil
	}
	return c.try(ctx, func(n *node) error { return n.ask(ctx, unanswered(questions)) })
}

// ask makes a call for each question.
func (n *node) ask(ctx context.Context, questions []*openQuestion) error {
	calls := make([]*jsonrpc.Call, len(questions))
	var doubted []*openQuestion
	for i, q := range questions {
		a := attachmentOf(q.Question)
		if a == nil {
			calls[i] = readCall(q, &doubted)
		} else {
			calls[i] = a.call(q)
		}
	}
	err := n.send(ctx, calls...)
	if lacksState(messageOf(err)) {
		unread := slices.IndexFunc(calls, func(call *jsonrpc.Call) bool { return call.Method == callMethod && !answered(call) })
		if unread >= 0 {
			return errNoState(questions[unread].Height, err)
		}
	}
	if err != nil {
		return err
	}
	for _, q := range doubted {
		if err := n.checkGas(ctx, gasOf(q.Question)); err != nil {
			return err
		}
		q.setAnswer(nil)
	}
	notFound, others := bundleAll(unanswered(questions))
	if len(others) > 0 {
		return fmt.Errorf("%w: it gave nothing for `%s` at block %d", errBehind, others[0].Subject, others[0].Height)
	}
	for _, b := range notFound {
		if err := n.searchBlock(ctx, b); err != nil {
			return err
		}
	}
	return nil
}

func errNoState(height int64, cause error) error {
	return source.Lacking(fmt.Errorf("the node lacks the state of block %d, which `reads` needs; add the url of an archive node, or raise `start` (%w)", height, cause))
}

// Probe calls an address without code, and checks the cap on gas. Only reads need either.
func (in *recordInquiry) Probe(ctx context.Context, height int64) error {
	if len(in.reads) == 0 {
		return nil
	}
	height = max(height, 1) // a pruned node may keep the state of block 0
	var gas int64
	for _, r := range in.reads {
		gas = max(gas, r.gas)
	}
	return in.chain.try(ctx, func(n *node) error {
		message := callMessage{To: &address{}, Gas: quantity(gas), Data: "0x"}
		err := n.send(ctx, &jsonrpc.Call{Method: callMethod, Params: []any{message, quantity(height)}, Result: new(hexBytes), Accept: isContractsDoing})
		if lacksState(messageOf(err)) {
			return errNoState(height, err)
		}
		if err != nil {
			return err
		}
		return n.checkGas(ctx, gas)
	})
}
