package thru

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// A mirror keeps a replica equal to the node's accounts, by two means that run side by side.
// The follower applies the update stream. A reconciliation compares the replica with a listing,
// and so makes up for what the stream has missed: before it began, and wherever it was cut.
//
// Lists trail the stream. So the stream moves the checkpoint only after a reconciliation
// has reached the slot at which the subscription took effect.
type mirror struct {
	*accountFeed
	replica source.Replica
	// resumed says that the replica had keys when the mirror began.
	resumed bool

	mu       sync.Mutex // guards the next two
	coverage coverage
	evidence block // the newest block that is known to be on this chain

	// heard is the slot of the newest update that the stream has sent, for any account.
	heard atomic.Int64
	// archived has, as an *account by key, each account whose last update archived it. The
	// stream is ahead of reads, so a reconciliation cannot take such an account for deleted.
	archived sync.Map

	advancing sync.Mutex // guards the next three
	// reached is the slot through which the followed accounts are current. The checkpoint
	// is that slot, or the ceiling if lower: the height through which a factory's children are read.
	reached, ceiling, checkpoint int64
}

// coverage is what the current subscription can be trusted with.
type coverage struct {
	subscription int
	// gap is the last slot of which changes may have been missed.
	gap int64
	// closed says that a reconciliation has covered the gap.
	closed bool
}

const (
	// openEnded is the gap until a subscription shows that it works.
	openEnded = math.MaxInt64
	// evidenceAge is how often a live mirror looks at a newer block to seal its checkpoint with.
	evidenceAge = time.Minute
	// archiveRetry is the pause before a node that would not list its archived accounts is asked again.
	archiveRetry = 10 * time.Minute
)

var errReset = source.Permanent(errors.New("the node is on another chain, as after a network's reset; to index that chain, delete the stream's checkpoint"))

func (f *accountFeed) Mirror(ctx context.Context, replica source.Replica) error {
	feed := *f
	m := &mirror{accountFeed: &feed, replica: replica, coverage: coverage{gap: openEnded}, evidence: noBlock, reached: -1, ceiling: openEnded, checkpoint: -1}
	m.heard.Store(-1)
	first, err := replica.Versions(ctx, "", 1)
	if err != nil {
		return fmt.Errorf("looking for stored accounts: %w", err)
	}
	m.resumed = len(first) > 0
	if f.info.Factory != nil {
		child, ok := replica.(source.ChildReplica)
		if !ok {
			return source.Permanent(errors.New("the accounts are named by another stream, which is not at hand"))
		}
		m.children, m.ceiling = &children{replica: child, read: map[string]bool{}}, -1
	}
	if err := m.adopt(ctx); err != nil {
		return err
	}
	// With the block that this finds, the follower can tell that each subscription is to the same chain.
	at, err := m.look(ctx)
	if err != nil {
		return err
	}
	group, ctx := source.NewGroup(ctx)
	group.Go(func() error { return m.follow(ctx) })
	group.Go(func() error { return (&gapCloser{mirror: m}).run(ctx, at) })
	return group.Wait()
}

// recentCursor costs no request while the source's head is polled.
func (m *mirror) recentCursor(ctx context.Context) (at cursor, err error) {
	const polls = 4
	err = m.try(ctx, func(n *node) error {
		at, err = n.recentCursor(ctx, polls*m.poll)
		return err
	})
	return at, err
}

// look reads a node's cursor and a newer block as evidence, and fails if the chain is another one.
func (m *mirror) look(ctx context.Context) (at cursor, err error) {
	var newest block
	err = m.try(ctx, func(n *node) error {
		at, err = n.cursor(ctx)
		if err != nil {
			return err
		}
		newest, err = n.newestBlock(ctx, max(at.complete, 0))
		if err != nil {
			return err
		}
		if newest == m.newestEvidence() {
			return nil
		}
		return m.sameChain(ctx, n)
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil && newest.slot > m.evidence.slot {
		m.evidence = newest
	}
	return at, err
}

// confirmChain shows that what has just been read is of the table's chain.
func (m *mirror) confirmChain(ctx context.Context) error {
	return m.try(ctx, func(n *node) error { return m.sameChain(ctx, n) })
}

func (m *mirror) sameChain(ctx context.Context, n *node) error {
	evidence := m.newestEvidence()
	if evidence == noBlock {
		return nil
	}
	verdict, err := n.check(ctx, evidence)
	switch {
	case err != nil || verdict == source.Stands:
		return err
	case verdict == source.Forked:
		return errReset
	}
	return fmt.Errorf("the node does not have block %d: it lags, or its network was reset", evidence.slot)
}

func (m *mirror) newestEvidence() block {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.evidence
}

func (m *mirror) current() coverage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.coverage
}

func (m *mirror) update(change func(*coverage)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.coverage)
}

// advance stores records, notes that the followed accounts are current through a slot, and moves the checkpoint if it can.
func (m *mirror) advance(ctx context.Context, records []source.Raw, slot int64) error {
	m.advancing.Lock()
	defer m.advancing.Unlock()
	m.reached = max(m.reached, slot)
	height := min(m.reached, m.ceiling)
	if height <= m.checkpoint {
		return m.put(ctx, records)
	}
	m.checkpoint = height
	return m.replica.Advance(ctx, records, m.newestEvidence().seal(height))
}

// raiseCeiling lets the checkpoint reach a height. It moves the checkpoint itself only if the follower's next commit would not.
func (m *mirror) raiseCeiling(ctx context.Context, height int64) error {
	m.advancing.Lock()
	m.ceiling = max(height, 0) // as for a listing of a chain that is shorter than the safety margin
	m.advancing.Unlock()
	if m.current().closed {
		return nil
	}
	return m.advance(ctx, nil, -1)
}

func (m *mirror) reachedSlot() int64 {
	m.advancing.Lock()
	defer m.advancing.Unlock()
	return m.reached
}

func (m *mirror) put(ctx context.Context, records []source.Raw) error {
	if len(records) == 0 {
		return nil
	}
	return m.replica.Put(ctx, records)
}
