package publish

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A table this small is indexed in less time than a commit takes, so its commits can wait for that.
const (
	smallTableBytes    = 4 << 20
	smallTableLockWait = 100 * time.Millisecond
)

// A Table is the table of a build, and the indexes that it should have.
type Table struct {
	// Job is the name of the stream or rollup, and Name the table's qualified name.
	Job, Name string
	ID        int64
	Indexes   [][]string
	// GroupIndexes are columns whose hash is indexed, for a rollup.
	GroupIndexes [][]string
	// LookupIndexes are columns whose hash is indexed together with PrimaryKey, for lookups.
	LookupIndexes [][]string
	PrimaryKey    []string
	// Spared names indexes that are not to be dropped yet, even if the config has no use for them.
	Spared []string
}

// StreamTable describes the table of one of a stream's builds.
func StreamTable(db *pg.DB, st store.State, b store.Build, plan *table.Plan) Table {
	t := plannedTable(st.Table(db, b), plan)
	t.Job = st.Stream
	t.ID = b.ID
	return t
}

func plannedTable(name string, plan *table.Plan) Table {
	return Table{Name: name, Indexes: plan.Indexes, GroupIndexes: plan.GroupIndexes, LookupIndexes: plan.LookupIndexes, PrimaryKey: plan.PrimaryKey()}
}

type index struct {
	name string
	// keys is the SQL between the index's parentheses.
	keys string
	// columns are those whose own values the index holds. An index of hashes has none.
	columns []string
	// forLookups says that other streams wait for the index.
	forLookups bool
}

func (t Table) indexes() []index {
	var indexes []index
	add := func(i index) {
		if !slices.ContainsFunc(indexes, func(other index) bool { return other.name == i.name }) {
			indexes = append(indexes, i)
		}
	}
	for _, columns := range t.LookupIndexes {
		name, keys := store.LookupIndex(t.ID, columns, t.PrimaryKey)
		add(index{name: name, keys: keys, forLookups: true})
	}
	for _, columns := range t.Indexes {
		add(index{name: store.IndexName(t.ID, columns), keys: pg.QuoteAll(columns), columns: columns})
	}
	for _, columns := range t.GroupIndexes {
		name, keys := rollup.GroupIndex(t.ID, columns)
		add(index{name: name, keys: keys})
	}
	return indexes
}

// compareIndexes returns the indexes that a table lacks, and the qualified names of those of ours that it should not have.
// An index whose build was cut short counts as both.
func compareIndexes(ctx context.Context, tx *pg.Tx, t Table) (missing []index, surplus []string, err error) {
	type present struct {
		Name, Qualified string
		Valid           bool
	}
	existing, err := pg.Collect(ctx, tx, pgx.RowToStructByPos[present], `SELECT relname::text, format('%s.%I', relnamespace::regnamespace, relname), indisvalid
		FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = to_regclass($1) AND starts_with(relname, $2) AND relname <> $3`,
		t.Name, store.OwnedPrefix(t.ID), store.KeyIndex(t.ID))
	if err != nil {
		return nil, nil, fmt.Errorf("listing the indexes: %w", err)
	}
	missing = t.indexes()
	for _, p := range existing {
		i := slices.IndexFunc(missing, func(i index) bool { return i.name == p.Name })
		if i >= 0 && p.Valid {
			missing = slices.Delete(missing, i, i+1)
		} else if !p.Valid || !slices.Contains(t.Spared, p.Name) {
			surplus = append(surplus, p.Qualified)
		}
	}
	return missing, surplus, nil
}

// dropSurplusIndexes returns the indexes that the table lacks. Readers and commits go on meanwhile.
func (p Publisher) dropSurplusIndexes(ctx context.Context, t Table) (missing []index, err error) {
	db := p.Store.DB
	var surplus []string
	err = db.InJobTx(ctx, t.Job, "checking the indexes of "+t.Job, func(ctx context.Context, tx *pg.Tx) (err error) {
		missing, surplus, err = compareIndexes(ctx, tx, t)
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, name := range surplus {
		err := p.inIndexTurn(ctx, func() error {
			return db.ExecAlone(ctx, t.Job, "dropping an index of "+t.Job, "DROP INDEX CONCURRENTLY IF EXISTS "+name)
		})
		if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

// BuildIndexes makes a table's indexes the wanted ones. Readers go on meanwhile, and so do the commits to a table that is inUse.
func (p Publisher) BuildIndexes(ctx context.Context, t Table, inUse bool) error {
	missing, err := p.dropSurplusIndexes(ctx, t)
	if err != nil {
		return err
	}
	for _, i := range missing {
		if err := p.buildIndex(ctx, t, i, inUse); err != nil {
			return err
		}
	}
	return p.analyze(ctx, t, missing)
}

// analyze gathers statistics on the columns of new indexes. Until autovacuum has come, the planner would otherwise
// take every value for a common one, and walk the whole primary key for an address's latest rows.
func (p Publisher) analyze(ctx context.Context, t Table, built []index) error {
	var columns []string
	for _, i := range built {
		columns = append(columns, i.columns...)
	}
	if len(columns) == 0 {
		return nil
	}
	slices.Sort(columns)
	return p.Store.DB.InJobTx(ctx, t.Job, "gathering statistics of "+t.Job, func(ctx context.Context, tx *pg.Tx) error {
		return tx.Exec(ctx, fmt.Sprintf("ANALYZE (SKIP_LOCKED) %s (%s)", t.Name, pg.QuoteAll(slices.Compact(columns))))
	})
}

// BuildLookupIndexes gives a table that takes no commits the indexes that lookups wait for, and leaves the others for later.
func (p Publisher) BuildLookupIndexes(ctx context.Context, t Table) error {
	if len(t.LookupIndexes) == 0 {
		return nil
	}
	missing, err := p.dropSurplusIndexes(ctx, t)
	if err != nil {
		return err
	}
	for _, i := range slices.DeleteFunc(missing, func(i index) bool { return !i.forLookups }) {
		if err := p.buildIndex(ctx, t, i, false); err != nil {
			return err
		}
	}
	return nil
}

// buildIndex builds concurrently only where it must, since that reads the table twice, and waits for every older transaction in the database.
func (p Publisher) buildIndex(ctx context.Context, t Table, i index, inUse bool) error {
	db := p.Store.DB
	step := fmt.Sprintf("building the index of %s on (%s)", t.Job, i.keys)
	definition := fmt.Sprintf("%s ON %s (%s)", pg.Quote(i.name), t.Name, i.keys)
	if !inUse {
		return p.inIndexTurn(ctx, func() error {
			return db.InJobTx(ctx, t.Job, step, func(ctx context.Context, tx *pg.Tx) error {
				tx.AllowScans()
				return tx.Exec(ctx, "CREATE INDEX "+definition)
			})
		})
	}
	built := false
	err := db.InJobTx(ctx, t.Job, step, func(ctx context.Context, tx *pg.Tx) error {
		if err := tx.Scan(ctx, "SELECT pg_table_size($1) <= $2", []any{t.Name, smallTableBytes}, &built); err != nil || !built {
			return err
		}
		tx.WaitForLocks(smallTableLockWait)
		return tx.Exec(ctx, "CREATE INDEX "+definition)
	})
	if !pg.HasCode(err, pg.CodeLockTimeout) && (err != nil || built) {
		return err
	}
	return p.inIndexTurn(ctx, func() error { return db.ExecAlone(ctx, t.Job, step, "CREATE INDEX CONCURRENTLY "+definition) })
}

func (p Publisher) inIndexTurn(ctx context.Context, work func() error) error {
	if err := p.Store.DB.IndexTurns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.Store.DB.IndexTurns.Release(1)
	return work()
}
