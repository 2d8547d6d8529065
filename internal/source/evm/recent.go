package evm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sethvargo/go-retry"

	"github.com/indexerd/indexerd/internal/backoff"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	// Within nearHead blocks of the head, final or not, a backend may not have a block's logs yet.
	nearHead = 16
	// nearLaggingHead takes its place for a node that has been caught behind.
	nearLaggingHead = 64

	// Logs that a header promises are asked for again after firstPatience, then twice that, and so on up to lastPatience.
	firstPatience = 250 * time.Millisecond
	lastPatience  = 4 * time.Second
	laterLooks    = 5
)

func errNoLogsYet(height int64) error {
	return fmt.Errorf("%w: it has the header of block %d, and not its logs", errBehind, height)
}

// nearFrom returns the first height that counts as near the head.
func (n *node) nearFrom(ctx context.Context) (int64, error) {
	if n.chain.latest.Load() < 0 {
		latest, err := n.latest(ctx)
		if err != nil {
			return 0, err
		}
		n.chain.latest.Store(latest.height())
	}
	if n.lags.Load() {
		return n.chain.latest.Load() - nearLaggingHead + 1, nil
	}
	return n.chain.latest.Load() - nearHead + 1, nil
}

// readSilentEnd reads the headers of the final blocks near the head that follow the answers' last logs.
// A proxy may have sent the query to a backend that lacked those blocks, and only their blooms can show that.
func (r *reading) readSilentEnd(ctx context.Context) error {
	from := r.to
	for _, a := range r.answers {
		if a.count == 0 {
			from = r.from
		} else {
			from = min(from, a.last+1)
		}
	}
	heights := r.unknown(heightsFrom(max(from, r.nearFrom, r.to-nearLaggingHead), r.to))
	if len(heights) == 0 {
		return nil
	}
	// Readings take turns, so that each finds what the one before has read.
	if err := r.node.silentEnds.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.node.silentEnds.Release(1)
	// A kept header counts only if it links to the range's last, which is fresh.
	for _, height := range slices.Backward(heights) {
		h, after := r.node.known.at(height).header, r.headers[height+1]
		if h != nil && after != nil && after.Parent == h.Hash {
			r.headers[height] = h
		}
	}
	if err := r.readHeaders(ctx, heights...); err != nil {
		return err
	}
	for _, height := range heights {
		r.node.known.note(r.headers[height], false)
	}
	return nil
}

// checkPromises looks again at each block whose header allows logs that the answers lack.
// An answer may have come from another fork, or another backend, and an absence bears no hash.
func (r *reading) checkPromises(ctx context.Context) error {
	var silent []*header
	for _, h := range r.headers {
		if r.mayLackLogs(h) {
			silent = append(silent, h)
		}
	}
	blocks := make([]*block, len(silent))
	group, running := source.NewGroup(ctx)
	group.SetLimit(r.node.chain.cfg.Concurrency)
	for i, h := range silent {
		group.Go(func() (err error) {
			blocks[i], err = r.awaitLogs(running, h)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, b := range blocks {
		height := silent[i].height()
		r.looked[height] = b
		if len(b.records) <= r.count(height) {
			continue
		}
		if r.from < r.to {
			return fmt.Errorf("%w: it left logs of block %d out of a range", errBehind, height)
		}
		r.adopt(b)
	}
	return nil
}

// mayLackLogs reports whether a block may have logs for a query whose answer showed none.
func (r *reading) mayLackLogs(h *header) bool {
	height := h.height()
	_, logged := r.blocks[height]
	if !logged && r.count(height) == 0 {
		return r.mayHaveLogs(h)
	}
	// A block with the logs of one query may still lack those of another, unless that answer reaches across the block.
	for i, a := range r.answers {
		reaches := a.count > 0 && a.first <= height && height <= a.last
		if len(r.answers) > 1 && !reaches && r.mayPass(h, r.sieve()[i:i+1]) {
			return true
		}
	}
	return false
}

// awaitLogs returns a second look at a block that can be believed. Near the head it waits a while for logs that are late.
func (r *reading) awaitLogs(ctx context.Context, h *header) (*block, error) {
	height := h.height()
	b := r.looked[height]
	pauses := retry.WithMaxRetries(laterLooks, backoff.Doubling(firstPatience, lastPatience))
	for look := uint64(0); ; look++ {
		pause, exhausted := pauses(look)
		var err error
		if b == nil {
			b, err = r.node.readBlock(ctx, h, r.scope, r.filters, r.final)
			if err != nil {
				return nil, err
			}
		}
		// A stale bloom cannot be told from late logs except by waiting, unless the node has receipts.
		denied := b.denied && (h.promisesLogs() || r.node.hasReceipts.Load())
		near := height >= r.nearFrom
		switch {
		case !b.isWithheld(h), !denied && (!near || exhausted):
			return b, nil
		case !near:
			return nil, r.node.missing(ctx, height, b.err)
		case exhausted:
			return nil, errNoLogsYet(height)
		}
		if err := source.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		b = nil
	}
}
