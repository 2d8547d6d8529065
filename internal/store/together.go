package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// HoldUp is about how long one stream may hold up the others that are written together with it.
const HoldUp = 2 * time.Second

// The reasons for which a part cannot be written together with the others, beside its own errors.
const (
	// ErrNewChildren means that a factory has named addresses that its child's records were fetched without.
	// The factory has them now: fetch the records again, and write once more.
	ErrNewChildren pg.Answer = "the factory has named new addresses"
	// ErrOutOfStep means that the part has to be written alone, where it may take its time and wait for its inputs.
	ErrOutOfStep pg.Answer = "the stream cannot keep in step"
)

// A Part is one stream's share of a transaction of several.
type Part struct {
	Writer EventWriter
	Write
	// RewindTo, if set, takes the place of the Write.
	RewindTo *source.Seal
	// Factory is set for a factory's child, whose part comes after its parent's.
	Factory *Factory
}

// A PartError is the failure of one part. Nothing was written, so the others can be written without it.
type PartError struct {
	Part int
	Err  error
}

func (e *PartError) Error() string { return e.Err.Error() }
func (e *PartError) Unwrap() error { return e.Err }

// JoinCohort records the cohort that the table is written with. The table counts as caught up only while it is at the cohort's
// checkpoint. The name is empty for a table that has reached its end.
func (w EventWriter) JoinCohort(ctx context.Context, cohort string) error {
	return w.write(ctx, "joining the other streams", func(_ context.Context, c *eventChange) error {
		c.tx.Queue(c.tx.SQL("UPDATE book.datasets SET cohort = $2 WHERE id = $1"), c.dataset().ID, cohort)
		return nil
	})
}

// WriteTogether commits the parts of several streams in one transaction, which also makes a seal their cohort's checkpoint.
func (s *Store) WriteTogether(ctx context.Context, cohort string, at source.Seal, parts []Part) ([]Result, error) {
	joint := &jointWrite{parts: parts, results: make([]Result, len(parts)), factories: make([]Factory, len(parts)), surveys: surveys{}, blamed: -1}
	defer joint.unlockClaims()
	err := joint.lockClaims()
	if err == nil {
		err = s.DB.InTx(ctx, "writing a block of "+cohort, func(ctx context.Context, tx *pg.Tx) error {
			tx.Queue(tx.Routine(`INSERT INTO book.cohorts VALUES ($1, $2, $3)
				ON CONFLICT (name) DO UPDATE SET height = $2, hash = $3`), cohort, at.Height, at.Hash)
			return joint.apply(ctx, tx, s.derived)
		})
	}
	if err != nil && joint.blamed >= 0 {
		return nil, &PartError{Part: joint.blamed, Err: err}
	}
	if err != nil {
		return nil, err
	}
	joint.remember()
	return joint.results, nil
}

type jointWrite struct {
	parts []Part
	// changes holds one for each part whose claim is locked. factories holds each child's factory as the transaction leaves it.
	changes   []*eventChange
	factories []Factory
	results   []Result
	surveys   surveys
	// blamed is the part that has failed, or -1.
	blamed int
}

func (j *jointWrite) lockClaims() error {
	for i, part := range j.parts {
		claim := part.Writer.claim
		if !claim.writing.lockWithin(HoldUp) {
			j.blamed = i
			return ErrOutOfStep
		}
		c, err := claim.changeOf(part.Writer.build)
		j.changes = append(j.changes, newEventChange(c))
		if err != nil {
			j.blamed = i
			return err
		}
	}
	return nil
}

func (j *jointWrite) unlockClaims() {
	for i := range j.changes {
		j.parts[i].Writer.claim.writing.Unlock()
	}
}

// apply takes all locks in their order before it writes the first part.
func (j *jointWrite) apply(ctx context.Context, tx *pg.Tx, derived Derived) error {
	if len(j.parts) > 1 {
		tx.WaitForLocks(HoldUp)
	}
	var builds []int64
	lowest := int64(math.MaxInt64)
	for i, c := range j.changes {
		c.tx = tx
		err := j.onBehalfOf(ctx, i, func(ctx context.Context) error {
			from, touchesRows := j.parts[i].lowestHeight(c)
			if touchesRows {
				lowest = min(lowest, from)
			}
			queueFence(tx, c.stream)
			if touchesRows {
				builds = append(builds, c.lockTables()...)
			}
			return tx.Flush(ctx)
		})
		if err != nil {
			return err
		}
	}
	var dependants Dependants
	if len(builds) > 0 {
		dependants = derived.Lock(tx, builds, lowest)
		if err := tx.Flush(ctx); err != nil {
			return fmt.Errorf("locking the derived tables: %w", err)
		}
	}
	for i, c := range j.changes {
		c.dependants = dependants
		if err := j.onBehalfOf(ctx, i, func(ctx context.Context) error { return j.write(ctx, i) }); err != nil {
			return err
		}
	}
	return nil
}

// lowestHeight returns where the part begins, and whether it can add or remove any row.
func (p Part) lowestHeight(c *eventChange) (height int64, touchesRows bool) {
	switch {
	case p.RewindTo != nil:
		return p.RewindTo.Height + 1, true
	case p.Range == nil:
		return 0, false
	}
	return p.Range.From.Height, len(p.Raw.segments) > 0 || p.Range.From.Height <= c.dataset().Tip
}

// onBehalfOf blames a part for the failure of some work, and cuts the work short if it holds up other parts.
func (j *jointWrite) onBehalfOf(ctx context.Context, part int, work func(context.Context) error) error {
	const slack = HoldUp / 4 // lets a wait for a lock end first, which costs no connection
	if len(j.parts) > 1 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, HoldUp+slack, ErrOutOfStep)
		defer cancel()
	}
	err := work(ctx)
	if err == nil {
		return nil
	}
	j.blamed = part
	if errors.Is(context.Cause(ctx), ErrOutOfStep) || len(j.parts) > 1 && pg.HasCode(err, pg.CodeLockTimeout) {
		return ErrOutOfStep
	}
	return err
}

func (j *jointWrite) write(ctx context.Context, i int) (err error) {
	part, c := j.parts[i], j.changes[i]
	if part.RewindTo != nil {
		err = c.rewind(ctx, *part.RewindTo)
		c.save()
		return err
	}
	if part.Factory != nil {
		j.factories[i], err = part.Factory.followWithin(ctx, c, part.Seals, j.surveys)
		if err != nil {
			return err
		}
		part.limitFinal(j.factories[i].Final)
	}
	if err := c.readLookups(ctx); err != nil {
		return err
	}
	if c.lookups != nil {
		if c.lookups.Awaited != "" || part.Range != nil && !c.canDerive(*part.Range) {
			return ErrOutOfStep
		}
		part.limitFinal(c.lookups.Final)
	}
	_, touchesRows := part.lowestHeight(c)
	j.results[i], err = c.write(ctx, part.Write)
	if touchesRows || len(part.Raw.pending) > 0 {
		c.save()
	} else {
		c.saveHeights() // most streams have nothing in most blocks, and so keep their gaps
	}
	return err
}

// limitFinal keeps a dependant from being final where its inputs are not.
func (p *Progress) limitFinal(height int64) {
	if p.FinalThrough != nil {
		p.FinalThrough = new(min(*p.FinalThrough, height))
	}
}

// remember gives the claims and factories what has been committed.
func (j *jointWrite) remember() {
	for i, part := range j.parts {
		claim := part.Writer.claim
		claim.setState(*j.changes[i].stream)
		claim.noteChange(j.changes[i].changedFrom)
		if part.Factory != nil && part.RewindTo == nil {
			*part.Factory = j.factories[i]
		}
	}
}
