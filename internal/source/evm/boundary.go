package evm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// A boundary is the first block that a pruned node was found to have. Streams and ranges that meet it together search once.
type boundary struct {
	mu    sync.Mutex // guards the rest
	first int64
	found time.Time
}

const boundaryLife = time.Minute

var errPruned = errors.New("the node has pruned its history")

// missing explains why a node lacks a block or its logs, where refusal is what the node said, if anything.
// A node that has later ones is pruned, which needs a person. Any other is behind.
func (n *node) missing(ctx context.Context, height int64, refusal error) error {
	first, err := n.firstHeld(ctx, height)
	admitted := diagnose(refusal) == pruned
	said := ""
	if refusal != nil {
		said = fmt.Sprintf(" (it says %s)", refusal)
	}
	switch {
	case first > height:
		return source.Permanent(fmt.Errorf("%w: it has no logs for block %d%s, and its first block with them is %d; "+
			"give the source the url of a node that keeps this history, or set the stream's start to %[4]d or later", errPruned, height, said, first))
	case admitted && ctx.Err() == nil:
		return source.Permanent(fmt.Errorf("%w: it has no logs for block %d%s; "+
			"give the source the url of a node that keeps this history, or give the stream a later start", errPruned, height, said))
	case err != nil:
		return err
	}
	return fmt.Errorf("%w: it has no block %d, or not its logs%s", errBehind, height, said)
}

// firstHeld bisects for the first block above a height that the node has, with its logs.
// It returns 0 if the node has none, or turns out to have the height itself.
func (n *node) firstHeld(ctx context.Context, height int64) (int64, error) {
	b := &n.history.boundary
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.first > height && time.Since(b.found) < boundaryLife {
		return b.first, nil
	}
	latest, err := n.latest(ctx)
	if err != nil || latest.height() <= height {
		return 0, err
	}
	without, with := height, latest.height()+1
	for with-without > 1 {
		middle := (with + without) / 2
		lacking, err := n.lacksHeight(ctx, middle)
		if err != nil {
			return 0, err
		}
		if lacking {
			without = middle
		} else {
			with = middle
		}
	}
	if with > latest.height() {
		return 0, nil
	}
	// A backend that was only late has the block by now.
	if lacking, err := n.lacksHeight(ctx, height); !lacking || err != nil {
		return 0, err
	}
	b.first, b.found = with, time.Now()
	return with, nil
}

// lacksHeight reports whether the node gives any sign that a block, or its logs, are gone.
func (n *node) lacksHeight(ctx context.Context, height int64) (bool, error) {
	q, logs := askHeaders(height), newCollector(height, height, scope{})
	query := filter{Addresses: []address{{}}}.over(height, height).call(&answer{into: &logs})
	err := n.send(ctx, q.calls[0], query)
	if fault := diagnose(err); q.lacks(0) || fault == pruned || fault == behind || fault == refused {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	b, err := n.readBlock(ctx, q.headers[0], scope{}, nil, true)
	if err != nil {
		return false, err
	}
	if b.denied && !b.whole {
		return true, nil
	}
	return n.lacksLogs(ctx, q.headers[0], b)
}
