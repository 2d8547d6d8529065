package thru

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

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

	mu       sync.Mutex // guards the next two
	coverage coverage
	evidence block // the newest block that is known to be on this chain

	advancing  sync.Mutex // guards checkpoint
	checkpoint int64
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
	evidenceAge = 5 * time.Second
)

var errReset = source.Permanent(errors.New("the node is on another chain, as after a network's reset; to index that chain, delete the stream's checkpoint"))

func (f *accountFeed) Mirror(ctx context.Context, replica source.Replica) error {
	m := &mirror{accountFeed: f, replica: replica, coverage: coverage{gap: openEnded}, evidence: noBlock, checkpoint: -1}
	// With this block, the follower can tell that each subscription is to the same chain.
	if _, _, err := m.look(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.follow(ctx) })
	group.Go(func() error { return m.closeGaps(ctx) })
	return group.Wait()
}

func (m *mirror) closeGaps(ctx context.Context) error {
	listed := cursor{stored: math.MinInt64}
	var rested time.Time
	for {
		now := m.current()
		at, sealed, err := m.look(ctx)
		if err != nil {
			return err
		}
		// Until one reconciliation can close the gap, occasional ones keep the table moving without the stream.
		closes := at.complete >= now.gap
		if !now.closed && (closes || at.stored > listed.stored && time.Now().After(rested)) {
			began := time.Now()
			if err := m.reconcile(ctx, min(at.stored, now.gap), at.stored); err != nil {
				return err
			}
			// A chain that is shorter than the safety margin has been listed all the same.
			if err := m.advance(ctx, nil, sealed.seal(max(at.complete, 0))); err != nil {
				return err
			}
			listed, rested = at, time.Now().Add(2*time.Second+4*time.Since(began))
			m.update(func(c *coverage) { c.closed = closes && c.subscription == now.subscription })
		}
		if err := m.rest(ctx); err != nil {
			return err
		}
	}
}

// rest waits for one poll, and then for as long as there is no gap and the evidence is fresh.
func (m *mirror) rest(ctx context.Context) error {
	for began := time.Now(); ; {
		if err := source.Sleep(ctx, m.poll); err != nil || !m.current().closed || time.Since(began) > evidenceAge {
			return err
		}
	}
}

// look reads a node's cursor and a block that seals it, and fails if the chain is another one.
func (m *mirror) look(ctx context.Context) (at cursor, sealed block, err error) {
	err = m.try(ctx, func(n *node) error {
		if at, err = n.cursor(ctx); err != nil {
			return err
		}
		if sealed = m.newestEvidence(); sealed.slot == at.complete {
			return m.sameChain(ctx, n)
		}
		if sealed, err = n.newestBlock(ctx, max(at.complete, 0)); err != nil {
			return err
		}
		return m.sameChain(ctx, n)
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil && sealed.slot > m.evidence.slot {
		m.evidence = sealed
	}
	return at, sealed, err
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

// advance stores records, and moves the checkpoint unless it is already further.
func (m *mirror) advance(ctx context.Context, records []source.Raw, seal source.Seal) error {
	m.advancing.Lock()
	defer m.advancing.Unlock()
	if seal.Height <= m.checkpoint {
		return m.put(ctx, records)
	}
	m.checkpoint = seal.Height
	return m.replica.Advance(ctx, records, seal)
}

func (m *mirror) put(ctx context.Context, records []source.Raw) error {
	if len(records) == 0 {
		return nil
	}
	return m.replica.Put(ctx, records)
}
