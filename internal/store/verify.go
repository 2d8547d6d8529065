package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// A Mismatch is a row that is not as it should be. Want or Got is empty where there is no row, and otherwise JSON.
type Mismatch struct {
	source.Position
	// Key is a state row's, as its column spells it.
	Key       string
	Want, Got string
}

// CompareEvents compares a range of a serving table with the rows that it should have.
func (s *Store) CompareEvents(ctx context.Context, st *State, plan *table.Plan, r Range, want []table.Row) ([]Mismatch, error) {
	return s.compareRows(ctx, st, plan.Definition, inRange(r), want)
}

// CompareKeys compares some keys of a serving table with the rows that they should have.
func (s *Store) CompareKeys(ctx context.Context, st *State, plan *table.Plan, keys []string, want []table.Row) ([]Mismatch, error) {
	return s.compareRows(ctx, st, plan.Definition, selection{anyKey(plan.Definition), []any{keys}}, want)
}

// compareRows needs the definition that made the rows, since the stored one may have its columns in another order.
func (s *Store) compareRows(ctx context.Context, st *State, def table.Definition, rows selection, want []table.Row) (found []Mismatch, err error) {
	serving, wanted := s.tableOf(st, st.Serving), quote(temporary, "ixd_wanted")
	origin, quarantined := "_height, _index, ''", "q.key = '' AND q.height = w._height AND q.index = w._index"
	if def.Key != "" {
		// The key comes back as it was given, since PostgreSQL may spell it otherwise.
		origin = fmt.Sprintf("0::bigint, 0::bigint, ($1::text[])[array_position($1::text[]::%s[], %s)]", typeOf(def.Columns[0]).name, quote(def.Key))
		quarantined = fmt.Sprintf("q.key = left(w.%s::text, 500)", quote(def.Key))
	}
	if def.Each != "" {
		quarantined += " AND q.item = w._item"
	}
	err = s.inVain(ctx, func(ctx context.Context, t *tx) error {
		if err := t.run(ctx, "CREATE TABLE "+wanted+" (LIKE "+serving+" INCLUDING CONSTRAINTS)"); err != nil {
			return err
		}
		if _, err := t.insertScratch(ctx, wanted, def, want); err != nil {
			return err
		}
		// A row that a rollup refused is rightly missing.
		found, err = collect(ctx, t, func(row pgx.CollectableRow) (m Mismatch, err error) {
			err = row.Scan(&m.Height, &m.Index, &m.Key, &m.Want, &m.Got)
			return m, err
		}, fmt.Sprintf(`SELECT %s, coalesce(to_json(w.*)::text, ''), coalesce(to_json(g.*)::text, '')
			FROM %s AS w FULL JOIN (SELECT * FROM %s WHERE %s) AS g USING (%s)
			WHERE (w.*)::text IS DISTINCT FROM (g.*)::text AND (g._height IS NOT NULL OR NOT EXISTS (SELECT FROM %s AS q WHERE q.build = %d AND %s))
			ORDER BY 1, 2, 3`, origin, wanted, serving, rows.sql, quoteAll(def.PrimaryKey()), quote(t.book, "quarantine"), st.Serving.ID, quarantined), rows.args...)
		return err
	})
	return found, err
}

// repair applies a change, unless the stream's table has been replaced since it was compared.
func (s *Store) repair(ctx context.Context, compared *State, apply change) error {
	return s.intervene(ctx, compared.Stream, func(ctx context.Context, t *tx, st *State) error {
		if st.Rebuilding() || st.Active.ID != compared.Serving.ID {
			return ErrConflict
		}
		return apply(ctx, t, st)
	})
}

// RepairEvents commits a write below the checkpoint, whichever replica runs the stream.
func (s *Store) RepairEvents(ctx context.Context, compared *State, plan *table.Plan, write Write) error {
	return s.repair(ctx, compared, func(ctx context.Context, t *tx, st *State) error {
		if write.Range.To.Height > st.Active.Dataset.Checkpoint.Height {
			return ErrConflict
		}
		_, err := t.replace(ctx, st, plan, write)
		return err
	})
}

// RepairKeys commits a put whichever replica runs the stream, and deletes the rows of stray keys that have no record.
func (s *Store) RepairKeys(ctx context.Context, compared *State, plan *table.Plan, put Put, stray []string) error {
	return s.repair(ctx, compared, func(ctx context.Context, t *tx, st *State) error {
		t.queue("DELETE FROM "+t.tableOf(st, st.Active)+" WHERE "+anyKey(plan.Definition), stray)
		t.logKeys(st, stray)
		_, err := t.put(ctx, st, plan, put, true)
		return err
	})
}

// KeysBut returns the keys of a serving state table that changed at or below a height, and are not among some known ones.
func (s *Store) KeysBut(ctx context.Context, st *State, known []string, through int64) (keys []string, err error) {
	def := st.Serving.Definition
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) (err error) {
		t.allowScans()
		keys, err = collect(ctx, t, pgx.RowTo[string], fmt.Sprintf("SELECT key::text FROM (SELECT %s FROM %s WHERE _height <= $2 EXCEPT SELECT unnest($1::text[]::%s[])) AS _stray(key)",
			quote(def.Key), t.tableOf(st, st.Serving), typeOf(def.Columns[0]).name), known, through)
		return err
	})
	return keys, err
}

// A Drift is a rollup that is not what its event tables add up to.
type Drift struct {
	Rollup string
	// Rows counts those that it should not have, and those that it lacks.
	Rows int64
}

// CompareRollups recomputes the rollups that a stream feeds. With repair, it refills those that differ.
func (s *Store) CompareRollups(ctx context.Context, stream string, repair bool) (drifts []Drift, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		t.allowScans()
		if repair {
			t.lockLayout()
		}
		st, err := t.loadForWriting(ctx, stream)
		if err != nil {
			return err
		}
		for _, r := range st.rollups {
			drift, name := Drift{Rollup: r.name}, t.public(r.name)
			columns := join(r.Columns, ", ", func(c rollupColumn) string { return quote(c.Name) })
			err := t.scan(ctx, fmt.Sprintf(`WITH _want AS (SELECT %s, _rows FROM (%s) AS _groups), _got AS (SELECT %[1]s, _rows FROM %[3]s)
				SELECT count(*) FROM ((TABLE _want EXCEPT TABLE _got) UNION ALL (TABLE _got EXCEPT TABLE _want)) AS _differing`,
				columns, t.groups(r, r.Inputs, "true"), name), nil, &drift.Rows)
			if err == nil && drift.Rows > 0 && repair {
				t.lockRollups(&st)
				err = t.run(ctx, "DELETE FROM "+name, t.addSQL(r, name, r.Inputs, "true"))
			}
			if err != nil {
				return err
			}
			if drift.Rows > 0 {
				drifts = append(drifts, drift)
			}
		}
		return nil
	})
	return drifts, err
}
