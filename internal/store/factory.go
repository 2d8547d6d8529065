package store

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// A Factory is a stream's view of the inputs that name its addresses.
type Factory struct {
	Parents Parents

	// Children is nil while a parent's serving table does not name the addresses that the config means. It is complete through Whole.
	Children *source.Children
	Horizon
	// tentative says that Children has addresses from a transaction that was not committed.
	tentative bool
	// readAt has the end of each parent's write log at the last read. It is nil if a parent then reached above Whole, and so may have had unread rows.
	readAt []int64
}

// FollowFactory reads the addresses that the parents have gained. The child keeps those that it
// has followed, so when a parent's past changes in any way, the child goes back to the first
// height at which the two disagree. It reports whether the child was rewound.
func (w EventWriter) FollowFactory(ctx context.Context, f *Factory) (rewound bool, err error) {
	if f.tentative {
		f.Children = nil
		f.tentative = false
	}
	parents, err := pg.Read(ctx, w.claim.store.DB, "reading "+f.Parents.String(), f.Parents.survey)
	if err != nil || f.isCurrent(parents) {
		return false, err
	}
	next := *f
	err = w.write(ctx, "following the factory", func(ctx context.Context, c *eventChange) error {
		before := c.dataset().Checkpoint
		err := next.update(ctx, c, surveys{})
		rewound = c.dataset().Checkpoint != before
		return err
	})
	if err != nil {
		// The addresses in memory may have grown beyond those that are stored.
		f.Children = nil
		return false, err
	}
	*f = next
	return rewound, nil
}

// followWithin reads the addresses that the parents have gained in the very transaction that is to write
// the child's records through some seals. It returns the factory as it is once that has been committed.
func (f *Factory) followWithin(ctx context.Context, c *eventChange, seals []source.Seal, made surveys) (Factory, error) {
	next := *f
	next.tentative = false
	known := len(f.Children.Through(math.MaxInt64))
	err := next.update(ctx, c, made)
	grown := len(f.Children.Through(math.MaxInt64)) > known
	f.tentative = f.tentative || grown
	switch {
	case err != nil:
		return next, err
	case next.Children != f.Children:
		return next, ErrOutOfStep // a parent's past has changed
	case len(seals) == 0:
		return next, nil
	}
	last := seals[len(seals)-1]
	for _, parent := range next.Reaches {
		if parent.Whole != last && parent.Final.Height < last.Height {
			return next, ErrOutOfStep
		}
	}
	if grown {
		return next, ErrNewChildren
	}
	return next, nil
}

// IsCommitted reports whether the addresses are known, and are those that the child has stored.
func (f *Factory) IsCommitted() bool { return f.Children != nil && !f.tentative }

func (f *Factory) isCurrent(parents *survey) bool {
	if parents == nil {
		return f.Children == nil
	}
	return f.Children != nil && slices.Equal(parents.Reaches, f.Reaches)
}

func (f *Factory) update(ctx context.Context, c *eventChange, made surveys) error {
	parents, err := made.hold(ctx, c.tx, f.Parents)
	if err != nil || parents == nil {
		f.Children = nil
		return err
	}
	named := "WITH named AS (SELECT convert_to(address, 'UTF8') AS key, height FROM (" + parents.namedSQL("_height > $2 AND _height <= $3") + ") AS _named)"
	stored := f.Whole
	reload := f.Children == nil || !parents.keepsPast(f.Reaches)
	f.Horizon = parents.Horizon
	if !reload && slices.Equal(f.readAt, parents.sequences) {
		return nil
	}
	f.readAt = nil
	if parents.highest <= parents.Whole {
		f.readAt = parents.sequences
	}
	if reload {
		stored, err = f.agreeWithParent(ctx, c, named)
		if err != nil {
			return err
		}
		f.Children = &source.Children{}
	}
	return loadChildren(ctx, c.tx, f.Children, named+c.tx.SQL(`, added AS (
			INSERT INTO book.entries (dataset, height, index, key) SELECT $1, height, 0, key FROM named ON CONFLICT DO NOTHING RETURNING key, height)
		SELECT key, height FROM added UNION ALL SELECT key, height FROM book.entries WHERE dataset = $1 AND $4 ORDER BY 2`),
		c.dataset().ID, stored, f.Whole, reload)
}

// agreeWithParent forgets all from the first height at which the child's addresses are not the parents', and returns the height before.
func (f *Factory) agreeWithParent(ctx context.Context, c *eventChange, named string) (agreed int64, err error) {
	d := c.dataset()
	err = c.tx.Scan(ctx, named+c.tx.SQL(` SELECT least(min(least(n.height, e.height)) - 1, $3)
		FROM named n FULL JOIN (SELECT key, height FROM book.entries WHERE dataset = $1) AS e USING (key)
		WHERE n.height IS DISTINCT FROM e.height`), []any{d.ID, -1, f.Whole}, &agreed)
	if err != nil {
		return 0, fmt.Errorf("comparing the addresses with those of %s: %w", f.Parents, err)
	}
	// Readers would lose rows of a table that is about to be replaced anyway.
	if f.Parents[0].Outgoing && agreed < d.Final.Height {
		return 0, fmt.Errorf("%w: the table that serves for %s names other addresses", ErrNotNow, f.Parents)
	}
	c.tx.Queue(c.tx.SQL("DELETE FROM book.entries WHERE dataset = $1 AND height > $2"), d.ID, agreed)
	to := d.SealThrough(agreed)
	if to.Height < d.Checkpoint.Height && agreed < d.Checkpoint.Height {
		return agreed, c.rewind(ctx, to)
	}
	return agreed, nil
}

// Children returns the addresses that a factory's child has followed.
func (s *Store) Children(ctx context.Context, dataset int64) (*source.Children, error) {
	children := &source.Children{}
	return children, s.DB.InTx(ctx, "reading a factory's addresses", func(ctx context.Context, tx *pg.Tx) error {
		return loadChildren(ctx, tx, children, tx.SQL("SELECT key, height FROM book.entries WHERE dataset = $1 ORDER BY height"), dataset)
	})
}

func loadChildren(ctx context.Context, tx *pg.Tx, into *source.Children, sql string, args ...any) error {
	type child struct {
		Address []byte
		Height  int64
	}
	children, err := pg.Collect(ctx, tx, pgx.RowToStructByPos[child], sql, args...)
	if err != nil {
		return fmt.Errorf("loading the addresses: %w", err)
	}
	for _, c := range children {
		into.Add(string(c.Address), c.Height)
	}
	return nil
}
