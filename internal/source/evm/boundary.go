package evm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// A boundary is where a pruned node's history was found to begin. Streams and ranges that meet it together search once.
type boundary struct {
	first int64
	// exact is false if blocks without logs hid the true boundary, which is then at first or above.
	exact bool
	found time.Time
}

const boundaryLife = time.Minute

var errPruned = errors.New("the node has pruned its history")

// errPrunedAt names the block that is needed and the remedy. first is the node's first block, or 0 if that is not known.
func errPrunedAt(height int64, said string, first int64) error {
	const remedy = "give the source the url of a node that keeps this history, or "
	if first == 0 {
		return source.Permanent(fmt.Errorf("%w: it has no logs for block %d%s; "+remedy+"give the stream a later start", errPruned, height, said))
	}
	return source.Permanent(fmt.Errorf("%w: it has no logs for block %d%s, and its first block with them is %d; "+
		remedy+"set the stream's start to %[4]d or later", errPruned, height, said, first))
}

// missing explains why a node lacks a block or its logs, where refusal is what the node said, if anything.
// A node that has later ones is pruned, which needs a person. Any other is behind.
func (n *node) missing(ctx context.Context, height int64, refusal error) error {
	b, err := n.boundaryAbove(ctx, height)
	said := ""
	if refusal != nil {
		said = fmt.Sprintf(" (it says %.200q)", messageOf(refusal))
	}
	switch {
	case b.first > height && b.exact:
		return errPrunedAt(height, said, b.first)
	case b.first > height, diagnose(refusal) == pruned && ctx.Err() == nil:
		return errPrunedAt(height, said, 0)
	case err != nil:
		return err
	}
	return fmt.Errorf("%w: it has no block %d, or not its logs%s", errBehind, height, said)
}

// boundaryAbove bisects for the first block above a height that the node has, with its logs.
// The boundary is zero if the node has none, or turns out to have the height itself.
func (n *node) boundaryAbove(ctx context.Context, height int64) (boundary, error) {
	history := &n.history
	history.bisecting.Lock()
	defer history.bisecting.Unlock()
	known := history.boundary
	if known.first > height && time.Since(known.found) < boundaryLife {
		return known, nil
	}
	latest, err := n.latest(ctx)
	if err != nil || latest.height() <= height {
		return boundary{}, err
	}
	// Near the head, backends that lag can pass for a pruned node, but those have the older blocks.
	if latest.height()-height <= nearLaggingHead && height > 0 {
		older, err := n.holding(ctx, max(height-nearLaggingHead, 0))
		if !older.isLost() || err != nil {
			return boundary{}, err
		}
	}
	without, with := height, latest.height()+1
	var atFirst holding
	for with-without > 1 {
		middle := (with + without) / 2
		atMiddle, err := n.holding(ctx, middle)
		if err != nil {
			return boundary{}, err
		}
		if atMiddle.isLost() {
			without = middle
		} else {
			with, atFirst = middle, atMiddle
		}
	}
	if with > latest.height() {
		return boundary{}, nil
	}
	// A backend that was only late has the block by now.
	atHeight, err := n.holding(ctx, height)
	if !atHeight.isLost() || err != nil {
		return boundary{}, err
	}
	history.boundary = boundary{first: with, exact: atFirst == held || atHeight == denied, found: time.Now()}
	return history.boundary, nil
}

// holding is what a node shows of one block.
type holding uint8

const (
	held    holding = iota
	untold          // the block has no transaction, and so nothing to lose
	denied          // by a refusal or a null, which an empty block would get too
	emptied         // the block is served without its logs
)

func (h holding) isLost() bool { return h == denied || h == emptied }

func (n *node) holding(ctx context.Context, height int64) (holding, error) {
	q, logs := askHeaders(height), newCollector(height, height, anyLog)
	query := filter{Addresses: []address{{}}}.over(height, height).call(&answer{into: &logs})
	err := n.send(ctx, q.calls[0], query)
	if q.lacks(0) && diagnose(q.calls[0].Err) != pruned {
		return n.holdingBefore(ctx, height)
	}
	fault := diagnose(err)
	if q.lacks(0) || fault == pruned || fault == behind || fault == refused {
		return denied, nil
	}
	if err != nil {
		return untold, err
	}
	h := q.headers[0]
	b, err := n.readBlock(ctx, h, anyLog, nil, true)
	if err != nil {
		return untold, err
	}
	if b.denied && !b.whole && !b.emptied {
		return denied, nil
	}
	lacking, err := n.lacksLogs(ctx, h, b)
	switch {
	case lacking:
		return emptied, err
	case h.isActive():
		return held, err
	default:
		return untold, err
	}
}

// holdingBefore lets the block before a height without one speak for that height.
// Block 0 cannot, since pruned nodes often keep it.
func (n *node) holdingBefore(ctx context.Context, height int64) (holding, error) {
	const usualGap = 16
	if height <= 1 {
		return denied, nil
	}
	previous, err := n.nearest(ctx, height-1, max(height-usualGap, 1))
	if err != nil {
		return untold, err
	}
	if previous == nil {
		return denied, nil
	}
	return n.holding(ctx, previous.height())
}
