package evm

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

// How many headers a node is asked for in the search for a block with logs, while nothing suggests that it is pruned.
const (
	searchWithReceipts    = 8
	searchWithoutReceipts = 256
	// longestSearch is the same for each batch, on a node that is in doubt.
	longestSearch = 1024
)

// A witness is a log that a final block is known to have. Nodes prune from below, so one
// that can still find the witness by a filtered query has had all logs from its height on.
type witness struct {
	height  int64
	address address
	topics  topicFilter
}

func witnessOf(l *eventLog, height int64) *witness {
	w := &witness{height: height, address: l.address}
	if len(l.topics) >= abi.WordSize {
		w.topics = topicFilter{{hash(l.topics)}}
	}
	return w
}

// lowestWitness keeps the lowest of the witnesses that it is told of.
type lowestWitness struct{ atomic.Pointer[witness] }

func (l *lowestWitness) note(w *witness) {
	for old := l.Load(); w != nil && (old == nil || w.height < old.height); old = l.Load() {
		l.CompareAndSwap(old, w)
	}
}

// through returns the witness if it is at or below a height.
func (l *lowestWitness) through(height int64) *witness {
	if w := l.Load(); w != nil && w.height <= height {
		return w
	}
	return nil
}

// shows reports whether the node finds a witness.
func (n *node) shows(ctx context.Context, w *witness) (bool, error) {
	logs := newCollector(w.height, w.height, anyLog)
	found := answer{into: &logs}
	err := n.send(ctx, filter{Addresses: []address{w.address}, Topics: w.topics}.over(w.height, w.height).call(&found))
	switch fault := diagnose(err); {
	case fault == tooManyLogs:
		return true, nil
	case isRefusal(err):
		return false, nil
	}
	return found.count > 0, err
}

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
// The proof is asked for after the answers have arrived, since a node may prune at any moment.
func (r *reading) checkHistory(ctx context.Context) error {
	silentTo := r.from - 1
	for _, a := range r.answers {
		if a.count == 0 {
			silentTo = r.to
		} else {
			silentTo = max(silentTo, a.first-1)
		}
	}
	if r.headersTell(silentTo) {
		return nil
	}
	history, arrived := &r.node.history, time.Now()
	if err := history.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer history.turn.Release(1)
	if shown, err := r.askWitness(ctx, arrived); shown || err != nil {
		return err
	}
	if shown, err := r.askEnds(ctx, silentTo); shown || err != nil {
		return err
	}
	if shown, err := r.proveByReceipts(ctx, arrived); shown || err != nil {
		return err
	}
	return r.search(ctx, silentTo)
}

// headersTell reports whether the range's beginning needs no proof, as each block is ruled out by its header or is too new to be pruned.
func (r *reading) headersTell(silentTo int64) bool {
	for height := r.from; height <= silentTo; height++ {
		if h := r.headers[height]; h == nil || height < r.nearFrom && r.mayHaveLogs(h) {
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
	switch {
	case err != nil:
	case shown:
		history.logs = proof{w.height, asked}
	default:
		history.witness.CompareAndSwap(w, nil)
		history.inDoubt = true
	}
	return shown, err
}

// askEnds examines the two blocks whose headers are at hand. The last can only show that the node is pruned.
func (r *reading) askEnds(ctx context.Context, silentTo int64) (bool, error) {
	if shown, err := r.examine(ctx, r.from); shown || err != nil || silentTo < r.to {
		return shown, err
	}
	_, err := r.examine(ctx, r.to)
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

// search reads headers from the range's beginning until a block shows whether the node has its logs. On a node that is in
// doubt, silence is believed only as far as the headers agree. Any other node is believed once its share of headers is spent.
func (r *reading) search(ctx context.Context, silentTo int64) error {
	history := &r.node.history
	allowed := searchWithReceipts - history.searched
	switch {
	case history.inDoubt:
		allowed = longestSearch
	case r.node.lacksReceipts.Load():
		allowed = searchWithoutReceipts - history.searched
	}
	last := min(silentTo, r.from+int64(allowed))
	for from, size := r.from+1, int64(1); from <= last; from, size = from+size, 2*size {
		heights := heightsFrom(from, min(from+size-1, last))
		history.searched += len(heights)
		if err := r.readHeaders(ctx, heights...); err != nil {
			return err
		}
		for _, height := range heights {
			if shown, err := r.examine(ctx, height); shown || err != nil {
				return err
			}
		}
	}
	if history.inDoubt && last < silentTo {
		return r.endAt(ctx, last)
	}
	return nil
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
	if now, _ := r.node.holding(ctx, h.height()); now.isLost() {
		return errPrunedAt(h.height(), "", 0)
	}
	return err
}

// lacksLogs reports whether a second look at a block shows that the node has lost its logs. Receipts
// alone do not show the opposite, since a node may keep them and prune the index that filters need.
func (n *node) lacksLogs(ctx context.Context, h *header, b *block) (bool, error) {
	if w := b.witness; w != nil {
		// A log that the bloom leaves out, as of a system call, may be in no index either.
		if !h.Bloom.isBlank() && !h.Bloom.has(probeFor(w.address[:])) {
			b.witness = nil
			return false, nil
		}
		shown, err := n.shows(ctx, w)
		return !shown, err
	}
	if !b.isWithheld(h) || b.denied {
		return b.isWithheld(h), nil
	}
	// Only the bloom speaks against the node, and on some chains a bloom is that of an earlier block.
	const staleBy = 8
	earlier := newCollector(max(h.height()-staleBy, 0), h.height(), anyLog)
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
