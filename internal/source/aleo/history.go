package aleo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
)

// A history gathers the editions of a program. An upgrade keeps every signature but may change which keys
// a function writes, so the triggers of all editions apply at every height: a needless read does no harm.
type history struct {
	walker
	turn    chan struct{} // held while the node is asked, and guards through
	through int64         // every edition deployed up to this height is known; -1 at first

	mu       sync.Mutex // guards the rest
	numbers  map[int]bool
	editions []*syntax.Program
}

// history is looked up at each use, since a reset of the chain replaces it.
func (w walker) history() *history {
	h, found := w.chain.histories.Load(w.program)
	if !found {
		h, _ = w.chain.histories.LoadOrStore(w.program, &history{walker: w, turn: make(chan struct{}, 1), through: -1, numbers: map[int]bool{}})
	}
	return h.(*history)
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

// deploys reports whether a transaction deploys the program, and then keeps its edition.
// That covers for a load balancer that takes the question about editions to a node that lags.
func (h *history) deploys(tx *transaction) bool {
	if tx.Deployment == nil || !strings.Contains(tx.Deployment.Program, h.program) {
		return false
	}
	p, err := syntax.ParseProgram(tx.Deployment.Program)
	if err != nil || p.ID != h.program { // if it is this program's, reach reports the error
		return false
	}
	h.add(tx.Deployment.Edition, p)
	return true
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
	if height <= h.through || h.program == creditsID {
		return nil
	}
	head, err := ask(ctx, h.chain, func(n node) (int64, error) { return h.read(ctx, n, height) })
	if err == nil {
		h.through = head
	}
	return err
}

func (h *history) read(ctx context.Context, n node, height int64) (head int64, err error) {
	if head, err = n.height(ctx); err != nil {
		return 0, err
	}
	if head < height {
		return 0, errBehind(head, height)
	}
	count, err := n.editions(ctx, h.program)
	if err != nil {
		return 0, explainProgram(err, h.program)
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
