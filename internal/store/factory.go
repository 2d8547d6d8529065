package store

import (
	"context"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// A Factory is a stream's view of the input that names its addresses.
type Factory struct {
	Parent config.Stream
	Column string

	// Children is nil while the parent's serving table does not name the addresses that the config means. It is complete through Checkpoint.
	Children          *source.Children
	Checkpoint, Final source.Seal
	revision          int64
	// tentative says that Children has addresses from a transaction that was not committed.
	tentative bool
}

// FollowFactory reads the addresses that the parent has gained. The child keeps those that it
// has followed, so when the parent's past changes in any way, the child goes back to the first
// height at which the two disagree. It reports whether the child was rewound.
func (w EventWriter) FollowFactory(ctx context.Context, f *Factory) (rewound bool, err error) {
	if f.tentative {
		f.Children = nil
		f.tentative = false
	}
	parent, err := pg.Read(ctx, w.claim.store.DB, "reading the stream "+f.Parent.Name, f.loadParent)
	if err != nil || f.isCurrent(parent) {
		return false, err
	}
	next := *f
	err = w.write(ctx, "following the factory", func(ctx context.Context, c *eventChange) error {
		before := c.dataset().Checkpoint
		err := next.update(ctx, c)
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

// followWithin reads the addresses that the parent has gained in the very transaction that is to write
// the child's records through some seals. It returns the factory as it is once that has been committed.
func (f *Factory) followWithin(ctx context.Context, c *eventChange, seals []source.Seal) (Factory, error) {
	next := *f
	next.tentative = false
	known := len(f.Children.Through(math.MaxInt64))
	err := next.update(ctx, c)
	grown := len(f.Children.Through(math.MaxInt64)) > known
	f.tentative = f.tentative || grown
	switch {
	case err != nil:
		return next, err
	case next.Children != f.Children:
		return next, ErrOutOfStep // the parent's past has changed
	case len(seals) == 0:
		return next, nil
	}
	last := seals[len(seals)-1]
	if next.Checkpoint != last && next.Final.Height < last.Height {
		return next, ErrOutOfStep
	}
	if grown {
		return next, ErrNewChildren
	}
	return next, nil
}

func (f *Factory) loadParent(ctx context.Context, tx *pg.Tx) (Input, error) {
	inputs, err := LoadInputs(ctx, tx, []config.Stream{f.Parent})
	if err != nil {
		return Input{}, err
	}
	return inputs[0], nil
}

func (f *Factory) isCurrent(parent Input) bool {
	if !f.canRead(parent) {
		return f.Children == nil
	}
	whole, final := parent.Complete()
	return f.Children != nil && parent.revision == f.revision && whole == f.Checkpoint && final == f.Final
}

// canRead reports whether the parent's serving table names the addresses that the config means, as it does during most rebuilds.
func (f *Factory) canRead(parent Input) bool {
	return parent.Started() && parent.Serving.ID != 0 && f.origin(parent.Serving) == f.origin(parent.Active())
}

// origin sums up what decides the addresses in a build of the parent.
func (f *Factory) origin(b Build) string {
	def := b.Definition
	column, _ := def.Column(f.Column)
	return table.Digest(fmt.Sprint(b.Dataset.ID, def.Start, def.Each, def.Where, column.Path, column.SQL))
}

func (f *Factory) update(ctx context.Context, c *eventChange) error {
	HoldInput(c.tx, f.Parent.Name)
	parent, err := f.loadParent(ctx, c.tx)
	if err != nil || !f.canRead(parent) {
		f.Children = nil
		return err
	}
	// named gives each address with the height that first named it, between the heights $2 and $3.
	named := fmt.Sprintf(`WITH named AS (SELECT convert_to(%s::text, 'UTF8') AS key, min(_height) AS height FROM %s
		WHERE _height > $2 AND _height <= $3 AND %[1]s IS NOT NULL GROUP BY 1)`, pg.Quote(f.Column), parent.Table(c.tx.DB, parent.Serving))
	stored := f.Checkpoint.Height
	f.Checkpoint, f.Final = parent.Complete()
	reload := f.Children == nil || parent.revision != f.revision
	if reload {
		stored, err = f.agreeWithParent(ctx, c, named)
		if err != nil {
			return err
		}
		f.Children = &source.Children{}
		f.revision = parent.revision
	}
	return loadChildren(ctx, c.tx, f.Children, named+c.tx.SQL(`, added AS (
			INSERT INTO book.entries (dataset, height, index, key) SELECT $1, height, 0, key FROM named ON CONFLICT DO NOTHING RETURNING key, height)
		SELECT key, height FROM added UNION ALL SELECT key, height FROM book.entries WHERE dataset = $1 AND $4 ORDER BY 2`),
		c.dataset().ID, stored, f.Checkpoint.Height, reload)
}

// agreeWithParent forgets all from the first height at which the child's addresses are not the parent's, and returns the height before.
func (f *Factory) agreeWithParent(ctx context.Context, c *eventChange, named string) (agreed int64, err error) {
	d := c.dataset()
	err = c.tx.Scan(ctx, named+c.tx.SQL(` SELECT least(min(least(n.height, e.height)) - 1, $3)
		FROM named n FULL JOIN (SELECT key, height FROM book.entries WHERE dataset = $1) AS e USING (key)
		WHERE n.height IS DISTINCT FROM e.height`), []any{d.ID, -1, f.Checkpoint.Height}, &agreed)
	if err != nil {
		return 0, fmt.Errorf("comparing the addresses with those of %s: %w", f.Parent.Name, err)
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
