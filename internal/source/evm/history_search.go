package evm

import (
	"context"
	"errors"
	"time"
)

// How many headers a node is asked for in the search for a block with logs, while nothing suggests that it is pruned.
const (
	searchWithReceipts    = 8
	searchWithoutReceipts = 256
	// longestSearch is how many headers a node that is in doubt is asked for, in each batch.
	longestSearch = 1024
)

// search reads headers from the range's beginning, in batches that double, until a block shows whether the node has its logs.
// On a node that is in doubt, silence is believed only as far as the headers agree. Any other node is believed once its share of headers is spent.
func (r *reading) search(ctx context.Context, silentTo int64) error {
	history := &r.node.history
	last := min(silentTo, r.from+int64(r.node.headersToSearch()))
	next := r.from + 1
	for size := int64(1); next <= last; size *= 2 {
		heights := heightsFrom(next, min(next+size-1, last))
		next += size
		history.searched += len(heights)
		shown, err := r.examineAll(ctx, heights)
		if shown || err != nil {
			return err
		}
	}
	if history.inDoubt && last < silentTo {
		return r.endAt(ctx, last)
	}
	return nil
}

// headersToSearch returns how many more headers the search may read. The caller has the history's turn.
func (n *node) headersToSearch() int {
	switch {
	case n.history.inDoubt:
		return longestSearch
	case n.lacksReceipts.Load():
		return searchWithoutReceipts - n.history.searched
	}
	return searchWithReceipts - n.history.searched
}

// examineAll reads some headers, and examines their blocks until one shows something.
func (r *reading) examineAll(ctx context.Context, heights []int64) (bool, error) {
	if err := r.readHeaders(ctx, heights...); err != nil {
		return false, err
	}
	for _, height := range heights {
		shown, err := r.examine(ctx, height)
		if shown || err != nil {
			return shown, err
		}
	}
	return false, nil
}

// examine reports whether the node has shown the logs of a block, and fails if it has shown that it lacks them.
func (r *reading) examine(ctx context.Context, height int64) (shown bool, err error) {
	h, history := r.headers[height], &r.node.history
	if !h.isActive() {
		return false, nil
	}
	b, err := r.look(ctx, height)
	if err != nil {
		return false, err
	}
	asked := time.Now()
	lacking, err := r.node.lacksLogs(ctx, h, b)
	switch {
	case err != nil:
		return false, err
	case lacking:
		history.inDoubt = true
		return false, r.explainLoss(ctx, h)
	case b.witness != nil && r.final:
		history.witness.note(b.witness)
		history.logs = proof{height, asked}
	}
	return b.whole, nil
}

// explainLoss says why the node lacks a block's logs, or returns nil if that may be no loss.
func (r *reading) explainLoss(ctx context.Context, h *header) error {
	err := r.node.missing(ctx, h.height(), nil)
	switch {
	case !errors.Is(err, errBehind):
		return err
	// The node has no later logs either. It may only give no receipts for a block without logs, or be late.
	case !h.promisesLogs(), h.height() >= r.nearFrom:
		return nil
	case h.height() >= r.nearFrom-nearLaggingHead:
		return err
	}
	now, _ := r.node.holding(ctx, h.height()) // without an answer, the node counts as behind
	if now.isLost() {
		return errPrunedAt(h.height(), "", 0)
	}
	return err
}

// lacksLogs reports whether a second look at a block shows that the node has lost its logs. Receipts
// alone do not show the opposite, since a node may keep them and prune the index that filters need.
func (n *node) lacksLogs(ctx context.Context, h *header, b *block) (bool, error) {
	switch {
	case b.witness != nil && !h.mayList(b.witness):
		// A log that the bloom leaves out, as of a system call, may be in no index either.
		b.witness = nil
		return false, nil
	case b.witness != nil:
		shown, err := n.shows(ctx, b.witness)
		return !shown, err
	case !b.isWithheld(h):
		return false, nil
	case b.denied:
		return true, nil
	}
	// Only the bloom speaks against the node, and on some chains a bloom is that of an earlier block.
	return n.lacksLogsJustBefore(ctx, h.height())
}

// mayList reports whether the header's bloom allows a witness's contract, or tells nothing.
func (h *header) mayList(w *witness) bool {
	return h.Bloom.isBlank() || h.Bloom.has(probeFor(w.address[:]))
}

// lacksLogsJustBefore reports whether the node gives no log at all for the last few blocks through a height.
func (n *node) lacksLogsJustBefore(ctx context.Context, height int64) (bool, error) {
	const staleBy = 8
	earlier := newCollector(max(height-staleBy, 0), height, anyLog)
	found := answer{into: &earlier}
	err := n.send(ctx, filter{}.over(earlier.from, earlier.to).call(&found))
	if diagnose(err) == tooManyLogs {
		return false, nil
	}
	if isRefusal(err) {
		return true, nil
	}
	return found.count == 0, err
}
