package publish

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A Block is one height, on which a config is tried.
type Block struct {
	Height int64
	// Rows holds what the block's records yield, by stream.
	Rows map[string][]table.Row
	// Stored is nil unless a daemon has used the database.
	Stored *store.Store
}

// A Sample is what a table would get from a block.
type Sample struct {
	// Objects are the rows as JSON, and Refused those that the database would not take.
	Objects []string
	Refused []table.Reject
	// Unindexed are the streams that are not stored as far as the block, so that lookups have seen only the block's own rows of them.
	Unindexed []string
}

// Sample tries a plan on the block. Nothing is changed.
func (b Block) Sample(ctx context.Context, db *pg.DB, plan *table.Plan) (Sample, error) {
	dryRun := db.DryRun
	if b.Stored != nil && plan.HasLookups() {
		dryRun = b.Stored.Preview
	}
	s := sampling{block: b, filled: map[string]bool{}}
	err := dryRun(ctx, "trying the rows of "+plan.Stream.Name, func(ctx context.Context, tx *pg.Tx) (err error) {
		if err := provideUnits(ctx, tx, planSQL(plan)); err != nil {
			return err
		}
		s.Refused, err = s.fill(ctx, tx, plan)
		if err != nil {
			return err
		}
		s.Objects, err = pg.Collect(ctx, tx, pgx.RowTo[string],
			"SELECT to_json(_row.*)::text FROM "+pg.Quote(pg.Temporary, plan.Table)+" AS _row ORDER BY "+pg.QuoteAll(plan.PrimaryKey()))
		return err
	})
	return s.Sample, err
}

type sampling struct {
	Sample
	block Block
	// filled holds the streams that have a temporary table.
	filled map[string]bool
}

// fill makes a temporary table with a plan's rows of the block, and returns the rows that PostgreSQL refuses.
func (s *sampling) fill(ctx context.Context, tx *pg.Tx, plan *table.Plan) (refused []table.Reject, err error) {
	inputs := store.LookupTables{}
	for _, input := range plan.Inputs {
		inputs[input.Stream.Name], err = s.lookupTable(ctx, tx, plan, input)
		if err != nil {
			return nil, err
		}
	}
	types, err := store.ColumnTypes(ctx, tx, plan, nil)
	if err != nil {
		return nil, err
	}
	if err := tx.Exec(ctx, streamDDL(pg.Temporary, plan, types)...); err != nil {
		return nil, err
	}
	s.filled[plan.Stream.Name] = true
	_, refused, err = store.InsertRows(ctx, tx, pg.Quote(pg.Temporary, plan.Table), plan.Definition, inputs, s.block.Rows[plan.Stream.Name])
	return refused, err
}

// lookupTable returns an input's stored table if that can answer a plan's lookups at the block, and otherwise the block's rows of the input.
func (s *sampling) lookupTable(ctx context.Context, tx *pg.Tx, plan, input *table.Plan) (store.LookupTable, error) {
	if s.block.Stored != nil {
		stored, found, err := store.StoredLookupTable(ctx, tx, plan.Definition, input.Stream, s.block.Height)
		if found || err != nil {
			return stored, err
		}
	}
	name := input.Stream.Name
	if !slices.Contains(s.Unindexed, name) {
		s.Unindexed = append(s.Unindexed, name)
	}
	if !s.filled[name] {
		if _, err := s.fill(ctx, tx, input); err != nil {
			return store.LookupTable{}, err
		}
	}
	return store.LookupTableOf(ctx, tx, pg.Quote(pg.Temporary, input.Table), input.Definition)
}
