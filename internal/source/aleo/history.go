package aleo

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
)

// A history gathers the editions of a program. An upgrade keeps every signature but may change which keys
// a function writes, so the triggers of all editions apply at every height: a needless read does no harm.
type history struct {
	chain   *chain
	program string
	turn    chan struct{} // held while the node is asked

	mu       sync.Mutex // guards the rest
	through  int64      // every edition deployed up to this height is known; -1 at first
	numbers  map[int]bool
	editions []*syntax.Program
}

func newHistory(c *chain, program string) *history {
	return &history{chain: c, program: program, turn: make(chan struct{}, 1), through: -1, numbers: map[int]bool{}}
}

// known returns the editions in the order in which they were found.
func (h *history) known() []*syntax.Program {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.editions)
}

func (h *history) has(number int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.numbers[number]
}

func (h *history) add(number int, p *syntax.Program) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.numbers[number] {
		h.numbers[number], h.editions = true, append(h.editions, p)
	}
}

func (h *history) knownThrough() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.through
}

// extend notes that the editions deployed in a span are known.
func (h *history) extend(s span) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s.from <= h.through+1 {
		h.through = max(h.through, s.to)
	}
}

// observe keeps the editions that a block deploys, and returns the places of their transactions.
// That spares a stream at the head any question about editions, and covers for a load balancer that takes one to a node that lags.
func (h *history) observe(b *block) (deployments []int) {
	understood := true
	for i := range b.Transactions {
		tx := &b.Transactions[i].Transaction
		if !tx.mayDeploy(h.program) {
			continue
		}
		p, err := syntax.ParseProgram(tx.Deployment.Program)
		switch {
		case err != nil:
			understood = false // if it is this program's, reach reports the error
		case p.ID == h.program:
			h.add(tx.Deployment.Edition, p)
			deployments = append(deployments, i)
		}
	}
	if understood {
		h.extend(span{b.height(), b.height()})
	}
	return deployments
}

// reach learns every edition deployed up to a height. Ranges are fetched in any order,
// so the walk alone may come to a call before the upgrade that precedes it.
func (h *history) reach(ctx context.Context, height int64) error {
	select {
	case h.turn <- struct{}{}:
		defer func() { <-h.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if height <= h.knownThrough() || h.program == creditsID {
		return nil
	}
	head, err := ask(ctx, h.chain, func(n node) (int64, error) { return h.read(ctx, n, height) })
	if err == nil {
		h.extend(span{0, head})
	}
	return err
}

func (h *history) read(ctx context.Context, n node, height int64) (head int64, err error) {
	head, err = n.height(ctx)
	if err != nil {
		return 0, err
	}
	if head < height {
		return 0, errBehind(head, height)
	}
	count, err := n.editions(ctx, h.program)
	if err != nil {
		return 0, n.explainProgram(ctx, err, h.program)
	}
	for number := range count {
		if h.has(number) {
			continue
		}
		text, err := n.editionText(ctx, h.program, number)
		if err != nil {
			return 0, err
		}
		p, err := syntax.ParseProgram(text)
		if err != nil {
			return 0, source.Permanent(fmt.Errorf("edition %d of %s: %w", number, h.program, err))
		}
		h.add(number, p)
	}
	return head, nil
}
