package store

import (
	"context"
	"maps"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// A table with lookups takes no lock that its inputs' commits wait for. Before each write it notes where their write logs stand.
// Whatever they log later at or below the table's height makes the table stale from there, until Refresh has passed.

// A Derivation says what a table with lookups has seen of its inputs. It is stored as JSON.
type Derivation struct {
	// StaleFrom, unless nil, is the height from which the rows may no longer be those that the inputs and the raw records give.
	StaleFrom *int64 `json:"stale_from,omitzero"`
	// Seen is by the input's name.
	Seen map[string]sighting `json:"seen,omitzero"`
}

// A sighting is an input's serving table at one moment.
type sighting struct {
	Build    int64 `json:"build"`
	Sequence int64 `json:"sequence"`
	Revision int64 `json:"revision"`
	// Height is the one through which the table was whole.
	Height int64 `json:"height"`
}

// IsStale reports whether some rows of a table with lookups are yet to be derived again.
func (b Build) IsStale() bool { return b.Derivation.StaleFrom != nil }

// FollowLookups takes the table back as far as any input has been, and marks it stale from where any has changed. The raw records stay.
func (w EventWriter) FollowLookups(ctx context.Context, plan *table.Plan) (Lookups, error) {
	st, b := w.claim.State(), w.Build()
	found, err := pg.Read(ctx, w.claim.store.DB, "reading the inputs of "+plan.Stream.Name, func(ctx context.Context, tx *pg.Tx) (Lookups, error) {
		return surveyLookups(ctx, tx, plan, st, b)
	})
	isEmpty := b.Height < plan.Start
	if err != nil || found.Awaited != "" || isEmpty || found.changedFrom > b.Height && found.keepThrough >= b.Height {
		return found, err
	}
	err = w.write(ctx, "following the inputs", func(ctx context.Context, c *eventChange) (err error) {
		found, err = holdLookups(ctx, c.tx, plan, *c.stream, *c.build)
		if err != nil || found.Awaited != "" {
			return err
		}
		if err := c.truncate(ctx, max(found.keepThrough, plan.Start-1)); err != nil {
			return err
		}
		c.note(found)
		return nil
	})
	return found, err
}

// truncate removes the table's rows above a height, and leaves the dataset as it is.
func (c *eventChange) truncate(ctx context.Context, height int64) error {
	b := c.build
	if height >= b.Height {
		return nil
	}
	if _, err := c.replaceRows(ctx, b, Heights(height+1, b.Height), table.Output{}); err != nil {
		return err
	}
	c.lower(b, height)
	c.revise(b)
	return nil
}

// revise tells a table's dependants that its past has changed.
func (c change) revise(b *Build) {
	if b.ID == c.stream.Serving.ID {
		c.stream.revision++
	}
}

// lower notes that a table has no rows above a height, and so no stale ones either.
func (c change) lower(b *Build, height int64) {
	b.Height = min(b.Height, height)
	if b.IsStale() {
		c.setStale(b, *b.Derivation.StaleFrom)
	}
}

// note records that the table has seen its inputs as they are now.
func (c change) note(l Lookups) {
	c.markStale(c.build, l.changedFrom)
	if !maps.Equal(c.build.Derivation.Seen, l.seen) {
		c.build.Derivation.Seen = l.seen
		c.saveDerivation(c.build)
	}
}

// markStale has a table's rows derived again from a height, or from a lower one that is marked already.
func (c change) markStale(b *Build, from int64) {
	if !b.IsStale() || from < *b.Derivation.StaleFrom {
		c.setStale(b, from)
	}
}

func (c change) setStale(b *Build, from int64) {
	from = max(from, b.Definition.Start)
	switch {
	case from <= b.Height:
		b.Derivation.StaleFrom = &from
	case b.IsStale():
		b.Derivation.StaleFrom = nil
	default:
		return
	}
	c.saveDerivation(b)
}

func (c change) saveDerivation(b *Build) {
	c.tx.Queue(c.tx.SQL("UPDATE book.builds SET derivation = $2 WHERE id = $1"), b.ID, b.Derivation)
}

// readLookups prepares the change to make the rows of a table with lookups. It comes before the locks on derived tables. Later calls do nothing.
func (c *eventChange) readLookups(ctx context.Context) error {
	if c.lookups != nil || !c.build.Definition.HasLookups() {
		return nil
	}
	found, err := holdLookups(ctx, c.tx, c.shapers[c.build.ID].Plan, *c.stream, *c.build)
	if err != nil {
		return err
	}
	hasRows := c.build.Height >= c.build.Definition.Start
	if hasRows && found.Awaited == "" && found.keepThrough < c.build.Height {
		found.Awaited = "the table to go back with its inputs"
	}
	if found.Awaited == "" {
		c.note(found)
	}
	c.lookups = &found
	return nil
}

// canDerive reports whether the table can be given the rows of a range now. readLookups has been called.
func (c *eventChange) canDerive(r Range) bool {
	if c.lookups == nil {
		return true
	}
	b := c.build
	extends := r.From.Height <= b.Height+1 && r.To.Height <= c.lookups.Whole
	return c.lookups.Awaited == "" && (r.To.Height <= b.Height || extends)
}
