package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// activate makes the decision's build the one that is written, and creates what is missing of it.
func (s *Store) activate(ctx context.Context, tx *pg.Tx, decision Decision, plan *table.Plan, fetchKey string) error {
	st, builds, err := loadWithBuilds(ctx, tx, plan.Stream.Name)
	if err != nil {
		return err
	}
	chosen := decision.Build
	if chosen.Dataset.ID == 0 {
		chosen.Dataset.ID, err = createDataset(ctx, tx, plan, fetchKey)
		if err != nil {
			return err
		}
	}
	firstTable := st.Active().ID == 0
	servingDataset := st.Serving.Dataset.ID
	if decision.tableIsGone {
		st.Serving = Build{}
	}
	for _, b := range builds {
		// These two datasets are about to move on, and would leave their other builds behind.
		leftBehind := b.Dataset.ID == chosen.Dataset.ID || b.Dataset.ID == servingDataset
		if b.ID != 0 && b.ID != chosen.ID && b.ID != st.Serving.ID && leftBehind {
			if err := s.dropBuild(ctx, tx, b); err != nil {
				return err
			}
		}
	}
	if plan.Table != st.Serving.Definition.Table {
		if err := ReserveName(ctx, tx, plan.Table); err != nil {
			return err
		}
	}
	if chosen.ID == 0 {
		// A stream's first table serves at once, so that its rows show as they come.
		chosen.ID, err = createBuild(ctx, tx, chosen.Dataset.ID, plan, firstTable)
		if err != nil {
			return err
		}
		if firstTable {
			err = Protect(ctx, tx, plan.Table)
		} else {
			err = PrepareAside(ctx, tx, chosen.ID, cmp.Or(st.Serving.Definition.Table, plan.Table))
		}
		if err != nil {
			return err
		}
	}
	if firstTable {
		st.Serving = chosen
		logFirstTable(tx, st)
	}
	tx.Queue(tx.SQL("UPDATE book.builds SET selector = $2::text::jsonb WHERE id = $1"), chosen.ID, string(plan.Stream.Selector().JSON()))
	tx.Queue(tx.SQL("UPDATE book.streams SET serving = nullif($2::bigint, 0), next = nullif($3::bigint, $2) WHERE name = $1"),
		st.Stream, st.Serving.ID, chosen.ID)
	return nil
}

func createDataset(ctx context.Context, tx *pg.Tx, plan *table.Plan, fetchKey string) (id int64, err error) {
	err = tx.Scan(ctx, tx.SQL(`INSERT INTO book.datasets (stream, fetch_key, start, height, final_height, tip, reread_through)
		VALUES ($1, $2, $3, $4, $4, $4, `+rereadThrough+`) RETURNING id`), []any{plan.Stream.Name, fetchKey, plan.Start, plan.Start - 1}, &id)
	if err != nil {
		return 0, fmt.Errorf("creating a dataset: %w", err)
	}
	return id, nil
}

// createBuild makes an empty table.
func createBuild(ctx context.Context, tx *pg.Tx, dataset int64, plan *table.Plan, serving bool) (id int64, err error) {
	var replayKey []byte
	if plan.IsState() {
		replayKey = []byte{}
	}
	err = tx.Scan(ctx, tx.SQL("INSERT INTO book.builds (dataset, definition, height, replay_key) VALUES ($1, $2, $3, $4) RETURNING id"),
		[]any{dataset, plan.Definition, plan.Start - 1, replayKey}, &id)
	if err != nil {
		return 0, fmt.Errorf("recording a new table: %w", err)
	}
	types, err := ColumnTypes(ctx, tx, plan, nil)
	if err != nil {
		return 0, err
	}
	name := Aside(tx.DB, id)
	if serving {
		name = tx.Public(plan.Table)
	}
	if err := tx.Exec(ctx, CreateTable(name, KeyIndex(id), plan.Definition, types)); err != nil {
		return 0, fmt.Errorf("creating the table: %w", err)
	}
	return id, nil
}

func (s *Store) dropBuild(ctx context.Context, tx *pg.Tx, b Build) error {
	if err := s.derived.Release(ctx, tx, b.ID); err != nil {
		return err
	}
	tx.Queue(tx.SQL("DELETE FROM book.builds WHERE id = $1"), b.ID)
	return DropTable(ctx, tx, b.Definition.Table, b.ID)
}

// DropDatasets drops some of a stream's datasets, with their tables. The stream's row must be locked.
func (s *Store) DropDatasets(ctx context.Context, tx *pg.Tx, stream string, doomed func(Dataset) bool) error {
	_, builds, err := loadWithBuilds(ctx, tx, stream)
	if err != nil {
		return err
	}
	builds = slices.DeleteFunc(builds, func(b Build) bool { return !doomed(b.Dataset) })
	for _, b := range builds {
		if err := s.dropBuild(ctx, tx, b); err != nil {
			return err
		}
	}
	tx.Queue(tx.SQL(`WITH
		segments AS (DELETE FROM book.segments WHERE dataset = ANY ($1)),
		seals AS (DELETE FROM book.seals WHERE dataset = ANY ($1)),
		entries AS (DELETE FROM book.entries WHERE dataset = ANY ($1)),
		key_hashes AS (DELETE FROM book.key_hashes WHERE dataset = ANY ($1)),
		untraced AS (DELETE FROM book.untraced WHERE dataset = ANY ($1)),
		pending AS (DELETE FROM book.pending WHERE dataset = ANY ($1))
		DELETE FROM book.datasets WHERE id = ANY ($1)`), pg.Array(builds, func(b Build) int64 { return b.Dataset.ID }))
	return nil
}
