package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// A Comparison checks and mends a stream's serving table, whichever replica runs the stream.
type Comparison struct {
	store   *Store
	stream  string
	serving Build
	// plan made the rows. The stored definition may have its columns in another order.
	plan *table.Plan
}

// Compare begins a comparison of the table that st has as serving.
func (s *Store) Compare(st State, plan *table.Plan) Comparison {
	return Comparison{store: s, stream: st.Stream, serving: st.Serving, plan: plan}
}

// A Mismatch is a row that is not as it should be. Want or Got is empty where there is no row, and otherwise JSON.
type Mismatch struct {
	source.Position
	// Key is a state row's, as its column spells it.
	Key       string
	Want, Got string
}

// Events compares a range of the table with the rows that it should have.
func (c Comparison) Events(ctx context.Context, r Range, want []table.Row) ([]Mismatch, error) {
	return c.rows(ctx, "_height, _index, ''", r.Rows(), want)
}

// Keys compares some keys of the table with the rows that they should have.
func (c Comparison) Keys(ctx context.Context, keys []string, want []table.Row) ([]Mismatch, error) {
	def := c.plan.Definition
	// The key comes back as it was given, since PostgreSQL may spell it otherwise.
	origin := fmt.Sprintf("0::bigint, 0::bigint, ($1::text[])[array_position($1::text[]::%s[], %s)]", KeyType(def), pg.Quote(def.Key))
	return c.rows(ctx, origin, pg.Condition{SQL: anyKey(def), Args: []any{keys}}, want)
}

func (c Comparison) rows(ctx context.Context, origin string, rows pg.Condition, want []table.Row) (found []Mismatch, err error) {
	serving := c.store.DB.Public(c.plan.Table)
	wanted := pg.Quote(pg.Temporary, "ixd_wanted")
	err = c.store.DB.DryRun(ctx, "comparing the rows of "+c.stream, func(ctx context.Context, tx *pg.Tx) error {
		if err := tx.Exec(ctx, "CREATE TABLE "+wanted+" (LIKE "+serving+" INCLUDING CONSTRAINTS)"); err != nil {
			return err
		}
		def := c.plan.Definition
		findings, err := Examine(ctx, tx, c.plan, nil)
		if err != nil {
			return err
		}
		into := insertion{table: wanted, def: def, filter: filterOf(def)}
		if findings.FilterLooksOutside {
			into.filter = keptOrMeetsFilter(def, serving) // the row met the filter when it was written
		}
		lookups, err := c.lookups(ctx, tx)
		if err != nil {
			return err
		}
		into.inputs = lookups.tables
		if _, _, err := into.insert(ctx, tx, want); err != nil {
			return err
		}
		compared := slices.DeleteFunc(def.Names(), func(name string) bool { return slices.Contains(findings.Unrepeatable, name) })
		textOf := func(alias string) string {
			return "ROW(" + pg.Join(compared, ", ", func(name string) string { return pg.Quote(alias, name) }) + ")::text"
		}
		// A row that only the serving table refused, as by a user's trigger, is rightly missing.
		found, err = pg.Collect(ctx, tx, scanMismatch, fmt.Sprintf(`SELECT %s, coalesce(to_json(w.*)::text, ''), coalesce(to_json(g.*)::text, '')
			FROM %s AS w FULL JOIN (SELECT * FROM %s WHERE %s) AS g USING (%s)
			WHERE %s IS DISTINCT FROM %s AND (g._height IS NOT NULL OR NOT %s)
			ORDER BY 1, 2, 3`, origin, wanted, serving, rows.SQL, pg.QuoteAll(def.PrimaryKey()),
			textOf("w"), textOf("g"), isQuarantined(tx.DB, c.serving.ID, def, "w")), rows.Args...)
		return err
	})
	return found, err
}

func (c Comparison) lookups(ctx context.Context, tx *pg.Tx) (Lookups, error) {
	found, err := holdLookups(ctx, tx, c.plan, State{}, c.serving)
	if err == nil && found.Awaited != "" {
		err = fmt.Errorf("%w: the lookups wait for %s; let `indexerd run` finish that first", ErrNotNow, found.Awaited)
	}
	return found, err
}

// Derived returns the height through which the table's lookups can be checked: their inputs are whole, and no row is known to be stale.
func (c Comparison) Derived(ctx context.Context) (int64, error) {
	return pg.Read(ctx, c.store.DB, "reading the inputs of "+c.stream, func(ctx context.Context, tx *pg.Tx) (int64, error) {
		found, err := c.lookups(ctx, tx)
		if c.serving.IsStale() {
			return min(found.Whole, *c.serving.Derivation.StaleFrom-1), err
		}
		return found.Whole, err
	})
}

func scanMismatch(row pgx.CollectableRow) (m Mismatch, err error) {
	err = row.Scan(&m.Height, &m.Index, &m.Key, &m.Want, &m.Got)
	return m, err
}

// KeysBut returns the keys of a state table that changed at or below a height, and are not among some known ones.
func (c Comparison) KeysBut(ctx context.Context, known []string, through int64) ([]string, error) {
	return pg.Read(ctx, c.store.DB, "looking for stray keys of "+c.stream, func(ctx context.Context, tx *pg.Tx) ([]string, error) {
		tx.AllowScans()
		return pg.Collect(ctx, tx, pgx.RowTo[string], fmt.Sprintf(
			"SELECT key::text FROM (SELECT %s FROM %s WHERE _height <= $2 EXCEPT SELECT unnest($1::text[]::%s[])) AS _stray(key)",
			pg.Quote(c.plan.Key), tx.Public(c.plan.Table), KeyType(c.plan.Definition)), known, through)
	})
}

// RepairEvents commits a write below the checkpoint.
func (c Comparison) RepairEvents(ctx context.Context, write Write) error {
	return c.repair(ctx, func(ctx context.Context, change change) error {
		if write.Range.To.Height > change.dataset().Checkpoint.Height {
			return ErrConflict
		}
		_, err := newEventChange(change).replace(ctx, write)
		return err
	})
}

// RepairKeys commits a put, and deletes the rows of stray keys that have no record.
func (c Comparison) RepairKeys(ctx context.Context, put Put, stray []string) error {
	return c.repair(ctx, func(ctx context.Context, change change) error {
		state := stateChange{change: change, repairing: true}
		removed, err := state.removeKeys(ctx, change.build, stray)
		if err != nil {
			return err
		}
		change.logKeys(change.build, removed)
		_, err = state.put(ctx, put)
		return err
	})
}

// repair applies a change, unless the stream's table has been replaced since it was compared.
func (c Comparison) repair(ctx context.Context, apply func(context.Context, change) error) error {
	return c.store.intervene(ctx, c.stream, "repairing the table", func(ctx context.Context, change change) error {
		if change.build.ID != c.serving.ID {
			return ErrConflict
		}
		change.shapers[c.serving.ID] = Shaper{Plan: c.plan}
		return apply(ctx, change)
	})
}
