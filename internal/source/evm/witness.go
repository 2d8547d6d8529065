package evm

import (
	"context"
	"sync/atomic"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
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
	for w != nil {
		old := l.Load()
		if old != nil && old.height <= w.height {
			return
		}
		l.CompareAndSwap(old, w)
	}
}

// through returns the witness if it is at or below a height.
func (l *lowestWitness) through(height int64) *witness {
	w := l.Load()
	if w == nil || w.height > height {
		return nil
	}
	return w
}

// shows reports whether the node finds a witness.
func (n *node) shows(ctx context.Context, w *witness) (bool, error) {
	logs := newCollector(w.height, w.height, anyLog)
	found := answer{into: &logs}
	err := n.send(ctx, filter{Addresses: []address{w.address}, Topics: w.topics}.over(w.height, w.height).call(&found))
	switch {
	case diagnose(err) == tooManyLogs:
		return true, nil
	case isRefusal(err):
		return false, nil
	}
	return found.count > 0, err
}
