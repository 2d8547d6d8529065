package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// A Claim is the right to write one stream, for as long as nobody else does. It is safe for concurrent use.
// If a write fails and was committed all the same, the next write fails with ErrConflict.
type Claim struct {
	store *Store

	writing mutex // held for a whole write, and guards the next two
	shapers map[int64]Shaper
	// changedFrom holds the lowest height whose raw records have changed since a pass began to read them.
	changedFrom map[pass]int64

	mu    sync.RWMutex // guards state
	state State
}

// A pass reads raw records outside the transactions that write their rows: a table's replay, or its refresh.
type pass struct {
	build     int64
	refreshes bool
}

func (c *Claim) beginPass(p pass) {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.changedFrom[p] = math.MaxInt64
}

// noteChange tells the passes that raw records have changed from a height. The caller holds writing.
func (c *Claim) noteChange(from int64) {
	for p, lowest := range c.changedFrom {
		c.changedFrom[p] = min(lowest, from)
	}
}

// A Shaper makes the rows of one table from raw records.
type Shaper struct {
	Plan *table.Plan
	// Rows is nil if it could not run within a transaction. The table then gets rows only from its own writer.
	Rows func(context.Context, []source.Raw) (table.Output, error)
}

// Claim takes a stream over from any earlier writer, and makes the dataset and table that its plan needs.
// The replica must hold the stream's lease.
func (s *Store) Claim(ctx context.Context, plan *table.Plan, fetchKey string) (*Claim, Decision, error) {
	stream := plan.Stream.Name
	if err := s.CutOffEarlierOwner(ctx, stream); err != nil {
		return nil, Decision{}, err
	}
	claim := &Claim{store: s, writing: make(mutex, 1), shapers: map[int64]Shaper{}, changedFrom: map[pass]int64{}}
	var decision Decision
	err := s.DB.InJobTx(ctx, stream, "claiming the stream "+stream, func(ctx context.Context, tx *pg.Tx) (err error) {
		tx.Queue(tx.SQL("UPDATE book.streams SET fence = fence + 1, claimed_as = $2 WHERE name = $1"), stream, plan.Stream.At.Digest())
		if err := MustOwn(ctx, tx, stream); err != nil {
			return err
		}
		if err := mustNotBeDerived(ctx, tx, stream); err != nil {
			return err
		}
		decision, err = Decide(ctx, tx, plan, fetchKey)
		if err != nil {
			return err
		}
		if err := s.activate(ctx, tx, decision, plan, fetchKey); err != nil {
			return err
		}
		if err := adoptIntake(ctx, tx, stream); err != nil {
			return err
		}
		claim.state, err = loadForWriting(ctx, tx, stream)
		return err
	})
	return claim, decision, err
}

// CutOffEarlierOwner ends the transactions of a job's earlier owner, which may hold the very rows that this replica needs.
func (s *Store) CutOffEarlierOwner(ctx context.Context, job string) error {
	err := s.DB.InTx(ctx, "checking the lease of "+job, func(ctx context.Context, tx *pg.Tx) error { return MustOwn(ctx, tx, job) })
	if err != nil {
		return err
	}
	return s.DB.TerminateJob(ctx, job)
}

// MustOwn fails with ErrNotOwner unless this replica holds a job's lease, and the job is not paused.
func MustOwn(ctx context.Context, tx *pg.Tx, job string) error {
	var owns bool
	err := tx.Scan(ctx, tx.Routine(`SELECT EXISTS (SELECT FROM book.leases l JOIN book.streams s ON s.name = l.job
		WHERE l.job = $1 AND l.owner = $2 AND NOT s.paused)`), []any{job, tx.Replica}, &owns)
	if err == nil && !owns {
		return ErrNotOwner
	}
	return err
}

// HoldLease is MustOwn that keeps a pause waiting until the transaction has ended.
func HoldLease(ctx context.Context, tx *pg.Tx, job string) error {
	tx.Queue(tx.Routine("SELECT FROM book.streams WHERE name = $1 FOR UPDATE"), job)
	return MustOwn(ctx, tx, job)
}

// mustNotBeDerived fails if a derived table that has left the config still has the stream's name.
func mustNotBeDerived(ctx context.Context, tx *pg.Tx, stream string) error {
	var derived bool
	err := tx.Scan(ctx, tx.SQL(`SELECT EXISTS (SELECT FROM book.streams s JOIN book.inputs ON dependant IN (serving, next) WHERE name = $1)
		OR EXISTS (SELECT FROM book.projection_tables WHERE name = $1)`),
		[]any{stream}, &derived)
	if err == nil && derived {
		return NameTaken(stream)
	}
	return err
}

// State returns the stream as of its last write.
func (c *Claim) State() State {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.state
}

// Confirm fails with ErrConflict if someone else has written the stream, or the database has gone back to an earlier time.
// It is for work on the stream's tables that goes on beside the commits, and so is not behind the fence.
func (c *Claim) Confirm(ctx context.Context) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	st := c.State()
	return c.store.DB.InJobTx(ctx, st.Stream, "confirming the claim on "+st.Stream, func(ctx context.Context, tx *pg.Tx) error {
		var holds bool
		err := tx.Scan(ctx, tx.SQL("SELECT EXISTS (SELECT FROM book.streams WHERE name = $1 AND fence = $2)"), []any{st.Stream, st.fence}, &holds)
		if err == nil && !holds {
			return ErrConflict
		}
		return err
	})
}

// write applies a change to a build behind the fence. wrap, which may be nil, goes around the whole transaction.
func (c *Claim) write(ctx context.Context, build int64, step string, wrap func(pg.Work) pg.Work, apply func(context.Context, change) error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	change, err := c.changeOf(build)
	if err != nil {
		return err
	}
	work := func(ctx context.Context, tx *pg.Tx) error {
		change.tx = tx
		queueFence(tx, change.stream)
		if err := tx.Flush(ctx); err != nil {
			return err
		}
		if err := apply(ctx, change); err != nil {
			return err
		}
		change.save()
		return nil
	}
	if wrap != nil {
		work = wrap(work)
	}
	stream := change.stream.Stream
	if err := c.store.DB.InJobTx(ctx, stream, step+" of "+stream, work); err != nil {
		return err
	}
	c.setState(*change.stream)
	return nil
}

// changeOf begins a change to one build, on a copy of the state. The change has no transaction yet.
func (c *Claim) changeOf(build int64) (change, error) {
	st := c.State()
	for _, b := range st.builds() {
		if b.ID == build {
			return change{store: c.store, stream: &st, build: b, shapers: c.shapers}, nil
		}
	}
	return change{}, ErrRetired
}

func (c *Claim) setState(st State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = st
}

// queueFence locks the stream, if it is still as st has it, and otherwise fails with ErrConflict.
// A height would not do as the fence, since a rewind can bring one back.
func queueFence(tx *pg.Tx, st *State) {
	raise := tx.Queue(tx.Routine("UPDATE book.streams SET fence = fence + 1 WHERE name = $1 AND fence = $2 RETURNING fence"), st.Stream, st.fence)
	raise.QueryRow(func(row pgx.Row) error {
		err := row.Scan(&st.fence)
		if errors.Is(err, pgx.ErrNoRows) {
			return ErrConflict
		}
		if err != nil {
			return fmt.Errorf("raising the fence: %w", err)
		}
		return nil
	})
}

// A mutex is one that can also be waited for with a limit.
type mutex chan struct{}

func (m mutex) Lock()   { m <- struct{}{} }
func (m mutex) Unlock() { <-m }

func (m mutex) lockWithin(limit time.Duration) bool {
	select {
	case m <- struct{}{}:
		return true
	case <-time.After(limit):
		return false
	}
}

// intervene applies a change to the active build of a stream that some replica may be running. That replica starts afresh.
func (s *Store) intervene(ctx context.Context, stream, step string, apply func(context.Context, change) error) error {
	return s.DB.InTx(ctx, step+" of "+stream, func(ctx context.Context, tx *pg.Tx) error {
		return s.interveneIn(ctx, tx, stream, apply)
	})
}

func (s *Store) interveneIn(ctx context.Context, tx *pg.Tx, stream string, apply func(context.Context, change) error) error {
	tx.Queue(tx.SQL("UPDATE book.streams SET fence = fence + 1, epoch = epoch + 1 WHERE name = $1"), stream)
	st, err := loadForWriting(ctx, tx, stream)
	if err != nil {
		return err
	}
	change := change{tx: tx, store: s, stream: &st, build: st.active(), shapers: map[int64]Shaper{}}
	if err := apply(ctx, change); err != nil {
		return err
	}
	change.save()
	return nil
}
