package store

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// An eventChange is a change to an event stream.
type eventChange struct {
	change
	// dependants is nil until the derived tables are locked.
	dependants Dependants
	// changedFrom is the lowest height at which the change has made a replay's reading stale.
	changedFrom int64
}

func newEventChange(c change) *eventChange {
	return &eventChange{change: c, changedFrom: math.MaxInt64}
}

// lockDependants takes all locks on derived tables at once, since they must be taken in order. Later calls do nothing.
func (c *eventChange) lockDependants(from int64) {
	if c.dependants != nil {
		return
	}
	c.dependants = c.store.derived.Lock(c.tx, c.lockTables(), from)
}

// lockTables comes before the locks on derived tables, so that a wait for someone's lock on the stream's own table
// does not hold up the other streams of a rollup. It returns the builds.
func (c *eventChange) lockTables() (builds []int64) {
	for _, b := range c.tables() {
		c.tx.Queue("LOCK TABLE " + c.table(b) + " IN ROW EXCLUSIVE MODE")
		builds = append(builds, b.ID)
	}
	return builds
}

func (c *eventChange) write(ctx context.Context, write Write) (result Result, err error) {
	if write.Range != nil {
		result, err = c.replace(ctx, write)
	}
	c.advance(write.Progress)
	return result, err
}

// replace makes a range hold a write's raw records and their rows.
// A table whose lookups cannot be answered now gets no rows. It is left behind its dataset, or stale, until they can.
func (c *eventChange) replace(ctx context.Context, write Write) (result Result, err error) {
	r := *write.Range
	if err := c.readLookups(ctx); err != nil {
		return Result{}, err
	}
	if r.From.Height <= c.dataset().Tip {
		if err := c.removeRaw(ctx, r); err != nil {
			return Result{}, err
		}
	}
	if err := insertSegments(ctx, c.tx, c.dataset().ID, write.Raw.segments); err != nil {
		return Result{}, err
	}
	c.addPending(write.Raw.pending, keyByPosition)
	height, derives := c.build.Height, c.canDerive(r)
	// Above a table that is behind its dataset, a replay has yet to come.
	derives = derives && (c.lookups == nil || r.To.Height <= height || c.build.InStep())
	if derives {
		result, err = c.replaceRows(ctx, c.build, r, write.Output)
	}
	if err != nil {
		return Result{}, err
	}
	if err := c.replaceInSibling(ctx, r, write.Raw); err != nil {
		return Result{}, fmt.Errorf("in the table that is being built: %w", err)
	}
	c.reach(r.To.Height)
	if !derives {
		c.build.Height = height
		c.markStale(c.build, r.From.Height)
	}
	return result, nil
}

// replaceInSibling gives the dataset's other table the part of a write that its replay has already passed.
func (c *eventChange) replaceInSibling(ctx context.Context, r Range, raw Packed) error {
	sibling := c.sibling()
	if sibling != nil && sibling.Definition.HasLookups() {
		c.markStale(sibling, r.From.Height)
	}
	if c.shapedSibling() == nil {
		return nil
	}
	if sibling.Height < c.dataset().Tip {
		if r.From.Height <= c.dataset().Tip && r.To.Height > sibling.Height {
			c.changedFrom = min(c.changedFrom, r.From.Height)
		}
		passed, overlaps := r.Through(sibling.Height)
		if !overlaps {
			return nil
		}
		r = passed
	}
	records, err := raw.Unpack()
	if err != nil {
		return err
	}
	from, to := r.Within(records)
	out, err := c.shapers[sibling.ID].Rows(ctx, records[from:to])
	if err != nil {
		return fmt.Errorf("decoding: %w", err)
	}
	_, err = c.replaceRows(ctx, sibling, r, out)
	return err
}

func (c *eventChange) replay(ctx context.Context, through int64, out table.Output) (Result, error) {
	result, err := c.replaceRows(ctx, c.build, Heights(c.build.Height+1, through), out)
	c.build.Height = through
	return result, err
}

// rewind takes the dataset back to a seal, with all its tables.
func (c *eventChange) rewind(ctx context.Context, to source.Seal) error {
	d := c.dataset()
	r := Heights(to.Height+1, d.Tip)
	if err := c.removeRaw(ctx, r); err != nil {
		return err
	}
	for _, b := range c.tables() {
		if _, err := c.replaceRows(ctx, b, r, table.Output{}); err != nil {
			return err
		}
		c.lower(b, to.Height)
	}
	c.tx.Queue(c.tx.SQL("DELETE FROM book.seals WHERE dataset = $1 AND height > $2"), d.ID, to.Height)
	d.Seals = d.Seals[:countThrough(d.Seals, to.Height)]
	// These answers are about blocks that have been replaced, unless another dataset of the stream has the new ones already.
	if to.Height >= d.Final.Height && !c.stream.Rebuilding() {
		ForgetAnswers(c.tx, c.stream.Stream, to.Height)
	}
	c.unmarkSkipped(to.Height+1, d.Final.Height)
	if to.Height < d.Final.Height {
		d.Final = to
		c.withdraw()
	}
	// The seal may be that of another stream of the same source.
	if to.Hash != "" && to.Height > d.SealThrough(to.Height).Height {
		d.Seals = append(slices.Clip(d.Seals), to)
		c.tx.Queue(c.tx.Routine("INSERT INTO book.seals VALUES ($1, $2, $3)"), d.ID, to.Height, to.Hash)
	}
	d.Checkpoint = to
	d.Tip = to.Height
	c.changedFrom = min(c.changedFrom, r.From.Height)
	return nil
}

func (c *eventChange) removeRaw(ctx context.Context, r Range) error {
	d := c.dataset()
	if r.From.Height <= d.Checkpoint.Height {
		c.stream.revision++
	}
	if slices.ContainsFunc(c.tables(), func(b *Build) bool { return b.Definition.HasLookups() }) {
		c.changedFrom = min(c.changedFrom, r.From.Height)
	}
	c.tx.Tally(&d.Pending, -1, c.tx.SQL("DELETE FROM book.pending WHERE dataset = $1 AND key BETWEEN $2 AND $3"),
		d.ID, positionKey(r.From), positionKey(r.To))
	return cutSegments(ctx, c.tx, d.ID, r)
}

// replaceRows makes a range of one table hold some rows, and keeps its quarantine, derived tables and log to match.
func (c *eventChange) replaceRows(ctx context.Context, b *Build, r Range, out table.Output) (Result, error) {
	var removed int64
	if r.From.Height <= b.Height {
		var err error
		removed, err = c.removeRows(ctx, b, r)
		if err != nil {
			return Result{}, err
		}
	}
	if len(out.Rows) > 0 {
		c.lockDependants(r.From.Height)
	}
	result, err := c.addRows(ctx, b, out, func(key string) string { return key })
	if err != nil {
		return Result{}, err
	}
	if result.Rows > 0 {
		if err := c.dependants.Added(ctx, *b, r); err != nil {
			return Result{}, err
		}
	}
	if removed > 0 {
		c.log(b, Entry{Kind: ChangeReplace, Range: &r})
	} else if result.Rows > 0 {
		c.log(b, Entry{Kind: ChangeInsert, Range: &r})
	}
	return result, nil
}

func (c *eventChange) removeRows(ctx context.Context, b *Build, r Range) (removed int64, err error) {
	c.lockDependants(r.From.Height)
	if err := c.dependants.Removing(ctx, *b, r); err != nil {
		return 0, err
	}
	Unquarantine(c.tx, &b.Quarantined, b.ID, "", r)
	rows := r.Rows()
	c.noteRemovals(b, rows)
	c.tx.Tally(&removed, 1, "DELETE FROM "+c.table(b)+" WHERE "+rows.SQL, rows.Args...)
	if err := c.tx.Flush(ctx); err != nil {
		return 0, fmt.Errorf("removing rows: %w", err)
	}
	return removed, nil
}
