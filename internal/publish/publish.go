// Package publish decides what readers see: it swaps tables in, and keeps views, grants and indexes.
// It also checks a config's SQL before anything changes, and drops what is no longer used.
package publish

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// A Publisher changes the tables and views of a running deployment.
type Publisher struct {
	Store *store.Store
	// InForce returns the config that runs now. It is asked once a change has its
	// turn, so that the change cannot undo what a newer config has published meanwhile.
	InForce func() *config.Config
}

// rearrange runs work as a change to the layout. The work may need to lock out the readers of some tables.
func (p Publisher) rearrange(ctx context.Context, job, step string, tables []string, work pg.Work) error {
	db := p.Store.DB
	return db.Rearrange(ctx, tables, func(ctx context.Context, turn pg.Turn) error {
		return db.InJobTx(ctx, job, step, turn.Wrap(work))
	})
}

// SwapStream gives a stream's next table the name, in one transaction with the rollups that are ready for it, and the views.
// It fails with store.ErrBehind while that table lacks heights, up to end, that the serving one has.
func (p Publisher) SwapStream(ctx context.Context, claim *store.Claim, end int64) error {
	if err := claim.Compare(ctx, end); err != nil {
		return err
	}
	db, st := p.Store.DB, claim.State()
	tables := []string{st.Table(db, st.Serving), st.Table(db, st.Next)}
	for _, r := range p.InForce().Rollups {
		if rollup.Reads(r, st.Stream) {
			tables = append(tables, db.Public(r.Name))
		}
	}
	return db.Rearrange(ctx, tables, func(ctx context.Context, turn pg.Turn) error {
		return claim.TakeOver(ctx, turn, end, p.exchangeStream)
	})
}

func (p Publisher) exchangeStream(ctx context.Context, tx *pg.Tx, old, next store.Build) error {
	readers, err := rollup.LockReaders(ctx, tx, old.ID, next.ID)
	if err != nil {
		return err
	}
	if err := (rollup.Upkeep{}).Release(ctx, tx, old.ID); err != nil {
		return err
	}
	ready := slices.DeleteFunc(slices.Clone(readers), func(b *rollup.Build) bool {
		return b.Serving || !b.Reads(next.ID) || !b.Backfilled || !b.Live() || !b.ReadsServingTables()
	})
	own := swap{name: next.Definition.Table, id: next.ID, old: outgoingStream(old)}
	return p.exchangeRollups(ctx, tx, readers, ready, own)
}

// SwapRollup gives a rollup's build the name, together with the views.
func (p Publisher) SwapRollup(ctx context.Context, name string, id int64) error {
	db := p.Store.DB
	return p.rearrange(ctx, name, "swapping the table of "+name, []string{db.Public(name), store.Aside(db, id)}, func(ctx context.Context, tx *pg.Tx) error {
		builds, err := rollup.LockBuilds(ctx, tx, name)
		if err != nil {
			return err
		}
		if err := store.MustOwn(ctx, tx, name); err != nil {
			return err
		}
		// A stream's swap may have taken the build along meanwhile, or ended it.
		ready := slices.DeleteFunc(slices.Clone(builds), func(b *rollup.Build) bool { return b.ID != id || b.Serving || b.StandingStill })
		return p.exchangeRollups(ctx, tx, builds, ready)
	})
}

// exchangeRollups swaps in some locked builds, and makes some other swaps. It drops the builds, among all, that they replace.
func (p Publisher) exchangeRollups(ctx context.Context, tx *pg.Tx, all, incoming []*rollup.Build, swaps ...swap) error {
	var replaced []*rollup.Build
	for _, b := range incoming {
		s := swap{name: b.Name, id: b.ID}
		i := slices.IndexFunc(all, func(other *rollup.Build) bool { return other.Name == b.Name && other.Serving })
		if i >= 0 {
			s.old = outgoingRollup(tx.DB, all[i])
			replaced = append(replaced, all[i])
		} else if err := store.ReserveName(ctx, tx, b.Name); err != nil {
			return err
		}
		swaps = append(swaps, s)
		b.TakeOver(tx)
	}
	if err := exchange(ctx, tx, swaps, p.InForce().Views); err != nil {
		return err
	}
	for _, b := range replaced {
		if err := b.Drop(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

// RetireRollups stops the updates of a stream's rollups that have left the config.
func (p Publisher) RetireRollups(ctx context.Context, st store.State) error {
	return p.Store.DB.InJobTx(ctx, st.Stream, "retiring the rollups of "+st.Stream, func(ctx context.Context, tx *pg.Tx) error {
		return rollup.Retire(ctx, tx, p.InForce(), st.Serving.ID, st.Next.ID)
	})
}

// Faults are what keeps a deployment's tables from being read or written.
type Faults struct {
	// Missing are the config's tables and views that do not exist. Hidden are those whose row security applies to indexerd.
	Missing, Hidden []string
	NoBookkeeping   bool
}

// FindFaults is quick, and never waits for a commit.
func FindFaults(ctx context.Context, db *pg.DB, cfg *config.Config) (f Faults, err error) {
	batch := &pgx.Batch{}
	batch.Queue(`SELECT array_agg(name) FILTER (WHERE relation IS NULL), array_agg(name) FILTER (WHERE row_security_active(relation)), to_regclass($3) IS NULL
		FROM unnest($2::text[]) AS name, to_regclass(format('%I.%I', $1::text, name)) AS relation`, db.Schema, relations(cfg), db.SQL("book.format")).
		QueryRow(func(row pgx.Row) error { return row.Scan(&f.Missing, &f.Hidden, &f.NoBookkeeping) })
	err = db.Control(ctx, "looking for the tables", batch)
	return f, err
}

// relations returns the names of all tables and views that a config asks for.
func relations(cfg *config.Config) []string {
	return slices.Concat(
		pg.Array(cfg.Streams, func(s config.Stream) string { return s.Table }),
		pg.Array(cfg.Rollups, func(r config.Rollup) string { return r.Name }),
		projectionTables(cfg),
		pg.Array(cfg.Views, func(v config.View) string { return v.Name }))
}
