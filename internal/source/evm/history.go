package evm

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A proof is a height that a node held, when it was asked at some time.
type proof struct {
	height int64
	asked  time.Time
}

// covers reports whether the proof speaks for an answer from a height on, which had arrived by some time.
func (p proof) covers(from int64, arrived time.Time) bool {
	return p.height <= from && p.asked.After(arrived)
}

// history is what a node has shown of the heights that it has logs for.
type history struct {
	witness lowestWitness

	// turn guards the fields below it. All readings that wait for the turn share the next proof.
	turn *semaphore.Weighted
	// logs was shown by a witness. receipts is weaker: the node did not deny the receipts of a block, perhaps an empty one.
	logs, receipts proof
	// inDoubt says that the node has failed to show something.
	inDoubt bool
	// searched counts the headers that were read in the search for a witness.
	searched int

	bisecting sync.Mutex // guards boundary
	boundary  boundary
}

// checkHistory makes sure that the node held the beginning of the range, where its answers have no log.
// It tries the cheapest proof first. Each is asked for after the answers have arrived, since a node may prune at any moment.
func (r *reading) checkHistory(ctx context.Context) error {
	silentTo := r.silentTo()
	if r.headersTell(silentTo) {
		return nil
	}
	history, arrived := &r.node.history, time.Now()
	if err := history.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer history.turn.Release(1)

	shown, err := r.askWitness(ctx, arrived)
	if shown || err != nil {
		return err
	}
	shown, err = r.askEnds(ctx, silentTo)
	if shown || err != nil {
		return err
	}
	shown, err = r.proveByReceipts(ctx, arrived)
	if shown || err != nil {
		return err
	}
	return r.search(ctx, silentTo)
}

// silentTo returns the last height through which any of the range's answers has no log.
func (r *reading) silentTo() int64 {
	last := r.from - 1
	for _, a := range r.answers {
		if a.count == 0 {
			return r.to
		}
		last = max(last, a.first-1)
	}
	return last
}

// headersTell reports whether the range's beginning needs no proof, as each block is ruled out by its header or is too new to be pruned.
func (r *reading) headersTell(silentTo int64) bool {
	for height := r.from; height <= silentTo; height++ {
		h := r.headers[height]
		if h == nil || height < r.nearFrom && r.mayHaveLogs(h) {
			return false
		}
	}
	return true
}

// askWitness asks for a witness at or below the range: the node's own, or else one that another URL has shown.
func (r *reading) askWitness(ctx context.Context, arrived time.Time) (bool, error) {
	history := &r.node.history
	if history.logs.covers(r.from, arrived) {
		return true, nil
	}
	w := history.witness.through(r.from)
	if w == nil && !history.inDoubt {
		w = r.node.chain.witness.through(r.from)
	}
	if w == nil {
		return false, nil
	}
	asked := time.Now()
	shown, err := r.node.shows(ctx, w)
	if err != nil {
		return false, err
	}
	if shown {
		history.logs = proof{w.height, asked}
	} else {
		history.witness.CompareAndSwap(w, nil)
		history.inDoubt = true
	}
	return shown, nil
}

// askEnds examines the two blocks whose headers are at hand. The last can only show that the node is pruned.
func (r *reading) askEnds(ctx context.Context, silentTo int64) (bool, error) {
	shown, err := r.examine(ctx, r.from)
	if shown || err != nil || silentTo < r.to {
		return shown, err
	}
	_, err = r.examine(ctx, r.to)
	return false, err
}

// proveByReceipts reports whether receipts show that the node holds the range. It serves on a quiet chain,
// where a block with logs is hard to find. Most pruned nodes deny even an empty block's receipts.
func (r *reading) proveByReceipts(ctx context.Context, arrived time.Time) (bool, error) {
	n, history := r.node, &r.node.history
	from := max(r.from, 1) // block 0 has no receipts
	if history.inDoubt || n.lacksReceipts.Load() || from > r.to {
		return false, nil
	}
	if history.receipts.covers(from, arrived) {
		return true, nil
	}
	next := proof{from, time.Now()}
	if !history.receipts.asked.IsZero() {
		next.height = min(from, history.receipts.height)
	}
	logs := newCollector(next.height, next.height, anyLog)
	list := receipts{logs: answer{into: &logs}}
	denied, err := n.askReceipts(ctx, next.height, &list)
	if err != nil && !isRefusal(err) && !n.lacksReceipts.Load() {
		return false, err
	}
	history.inDoubt = denied
	if !list.given {
		return false, nil
	}
	history.receipts = next
	// Receipts with logs are of a block that the search can make a witness of.
	return list.count > 0 && list.logs.count == 0, nil
}
