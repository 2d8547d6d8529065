package publish

import (
	"context"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// SwapProjection gives all tables of a projection's build their names at once, together with the views.
// It drops the build that served, and so any table that the new build does not have.
func (p Publisher) SwapProjection(ctx context.Context, b *projection.Build) error {
	tables := b.TableNames()
	for _, t := range b.Tables {
		tables = append(tables, p.Store.DB.Public(t.Name))
	}
	return p.rearrange(ctx, b.Name, "swapping the tables of "+b.Name, tables, func(ctx context.Context, tx *pg.Tx) error {
		if err := store.HoldLease(ctx, tx, b.Name); err != nil {
			return err
		}
		if err := b.Lock(ctx, tx); err != nil {
			return err
		}
		old, err := projection.Serving(ctx, tx, b.Name)
		if err != nil {
			return err
		}
		swaps, err := projectionSwaps(ctx, tx, old, b)
		if err != nil {
			return err
		}
		if err := b.TakeOver(ctx, tx, old); err != nil {
			return err
		}
		if err := exchange(ctx, tx, swaps, p.InForce().Views); err != nil || old == nil {
			return err
		}
		return old.Drop(ctx, tx)
	})
}

func projectionSwaps(ctx context.Context, tx *pg.Tx, old, next *projection.Build) ([]swap, error) {
	var swaps []swap
	for _, t := range next.Tables {
		outgoing, err := outgoingProjection(ctx, tx, old, t.Name)
		if err == nil && outgoing == nil {
			err = store.ReserveName(ctx, tx, t.Name)
		}
		if err != nil {
			return nil, err
		}
		swaps = append(swaps, swap{name: t.Name, id: next.TableIDs[t.Name], old: outgoing, ownsDefaults: true})
	}
	return swaps, nil
}

// outgoingProjection returns nil unless a build, which may be nil, has a table under a name.
func outgoingProjection(ctx context.Context, tx *pg.Tx, b *projection.Build, name string) (*outgoing, error) {
	if b == nil {
		return nil, nil
	}
	exists, err := b.HasTable(ctx, tx, name)
	if err != nil || !exists {
		return nil, err
	}
	t := b.Tables[slices.IndexFunc(b.Tables, func(t projection.Table) bool { return t.Name == name })]
	old := &outgoing{name: name, id: b.TableIDs[name], columns: t.Names()}
	for _, c := range t.Columns {
		if !c.Required {
			old.nullable = append(old.nullable, c.Name)
		}
	}
	return old, nil
}

func projectionTables(cfg *config.Config) []string {
	return pg.Array(cfg.ProjectionTables(), func(t config.ProjectionTable) string { return t.Name })
}
