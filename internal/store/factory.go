package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// A Factory is a stream's view of the parent stream that names its addresses.
type Factory struct {
	Parent config.Stream
	Column string

	// Children is nil while the parent's table is not the one in the config. It is complete through Checkpoint.
	Children          *source.Children
	Checkpoint, Final source.Seal
	revision          int64
}

// FollowFactory reads the addresses that the parent has gained. The child keeps those that it
// has followed, so when the parent's past changes in any way, the child goes back to the first
// height at which the two disagree. It reports whether the child was rewound.
func (w *Writer) FollowFactory(ctx context.Context, f *Factory) (rewound bool, err error) {
	parent, err := w.store.State(ctx, f.Parent.Name)
	if err != nil || (f.Children != nil && parent.revision == f.revision && parent.complete() == f.Checkpoint && parent.Active.Dataset.Final == f.Final) {
		return false, err
	}
	next := *f
	err = w.write(ctx, func(ctx context.Context, t *tx, st *State) error {
		t.queue(t.sql("SELECT FROM book.streams WHERE name = $1 FOR SHARE"), f.Parent.Name)
		parent, err := t.load(ctx, f.Parent.Name)
		if err != nil || parent.Serving.ID == 0 || parent.Rebuilding() || parent.claimedAs != f.Parent.At.Digest() {
			next.Children = nil
			return err
		}
		next.Checkpoint, next.Final, next.revision = parent.complete(), parent.Active.Dataset.Final, parent.revision
		named := fmt.Sprintf(`SELECT convert_to(%s::text, 'UTF8') AS key, min(_height) AS height FROM %s
			WHERE _height > $2 AND _height <= $3 AND %[1]s IS NOT NULL GROUP BY 1`, quote(f.Column), t.tableOf(&parent, parent.Serving))
		known, loaded := f.Checkpoint.Height, f.Checkpoint.Height
		if f.Children == nil || parent.revision != f.revision {
			before := st.Active.Dataset.Checkpoint
			if known, err = t.agreeWithParent(ctx, st, named, next.Checkpoint.Height); err != nil {
				return err
			}
			next.Children, loaded, rewound = &source.Children{}, -1, st.Active.Dataset.Checkpoint != before
		}
		return t.adoptChildren(ctx, st.Active.Dataset.ID, named, known, loaded, next)
	})
	if err == nil {
		*f = next
	}
	return rewound, err
}

// Children returns the addresses that a factory's child has followed.
func (s *Store) Children(ctx context.Context, dataset int64) (*source.Children, error) {
	children := &source.Children{}
	return children, s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		return t.loadChildren(ctx, children, t.sql("SELECT key, height FROM book.entries WHERE dataset = $1 ORDER BY height"), dataset)
	})
}

func (t *tx) loadChildren(ctx context.Context, into *source.Children, sql string, args ...any) error {
	entries, err := collect(ctx, t, pgx.RowToStructByPos[struct {
		Address []byte
		Height  int64
	}], sql, args...)
	for _, e := range entries {
		into.Add(string(e.Address), e.Height)
	}
	return err
}

// complete returns the checkpoint through which the active table is whole.
func (st *State) complete() source.Seal {
	if checkpoint := st.Active.Dataset.Checkpoint; checkpoint.Height <= st.Active.Height {
		return checkpoint
	}
	return source.Seal{Height: st.Active.Height}
}

// agreeWithParent forgets all from the first height at which the child's addresses are not the parent's, and returns the one before.
func (t *tx) agreeWithParent(ctx context.Context, st *State, named string, through int64) (agreed int64, err error) {
	d := st.Active.Dataset
	err = t.scan(ctx, "WITH named AS ("+named+") "+t.sql(`SELECT least(min(least(n.height, e.height)) - 1, $3)
		FROM named n FULL JOIN (SELECT key, height FROM book.entries WHERE dataset = $1) AS e USING (key)
		WHERE n.height IS DISTINCT FROM e.height`), []any{d.ID, -1, through}, &agreed)
	if err != nil {
		return 0, err
	}
	t.queue(t.sql("DELETE FROM book.entries WHERE dataset = $1 AND height > $2"), d.ID, agreed)
	if to := st.SealThrough(agreed); to.Height < d.Checkpoint.Height && agreed < d.Checkpoint.Height {
		err = t.rewind(ctx, st, to)
	}
	return agreed, err
}

// adoptChildren stores the addresses first named above the height known, and loads those above the height loaded.
func (t *tx) adoptChildren(ctx context.Context, dataset int64, named string, known, loaded int64, f Factory) error {
	return t.loadChildren(ctx, f.Children, "WITH named AS ("+named+"), "+t.sql(`added AS (
			INSERT INTO book.entries (dataset, height, index, key) SELECT $1, height, 0, key FROM named ON CONFLICT DO NOTHING RETURNING key, height)
		SELECT key, height FROM added UNION ALL SELECT key, height FROM book.entries WHERE dataset = $1 AND $4 ORDER BY 2`),
		dataset, known, f.Checkpoint.Height, loaded < known)
}
