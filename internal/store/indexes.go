package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/table"
)

// Indexes are built after the backfill, which is then twice as fast. From the start, a check
// constraint stands in for each, so that no value gets in that would fail the later build.

const (
	// maxIndexedBytes is a little below what a B-tree entry can hold.
	maxIndexedBytes = 2600
	fitSuffix       = "_fits"
)

var tooLongForIndex = fmt.Sprintf("its indexed values are longer than %d bytes", maxIndexedBytes)

type index struct {
	name    string
	columns []string
}

func nameIndexes(id int64, wanted [][]string) []index {
	var indexes []index
	for _, columns := range wanted {
		label := table.SnakeCase(strings.Join(columns, "_"))
		name := fmt.Sprintf("%s_%s_%s", ownedName(id), strings.ToValidUTF8(label[:min(len(label), 30)], ""), table.Digest(columns)[:6])
		if !slices.ContainsFunc(indexes, func(i index) bool { return i.name == name }) {
			indexes = append(indexes, index{name, columns})
		}
	}
	return indexes
}

// compareIndexes returns the indexes that a table lacks, and the qualified names of those of ours that it should not have.
func (t *tx) compareIndexes(ctx context.Context, name string, id int64, wanted [][]string) (missing []index, surplus []string, err error) {
	type present struct{ Name, Qualified string }
	existing, err := collect(ctx, t, pgx.RowToStructByPos[present], `SELECT relname::text, indexrelid::regclass::text FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		WHERE indrelid = to_regclass($1) AND starts_with(relname, $2) AND relname <> $3`, name, ownedName(id)+"_", keyIndex(id))
	missing = nameIndexes(id, wanted)
	for _, p := range existing {
		if i := slices.IndexFunc(missing, func(i index) bool { return i.name == p.Name }); i >= 0 {
			missing = slices.Delete(missing, i, i+1)
		} else {
			surplus = append(surplus, p.Qualified)
		}
	}
	return missing, surplus, err
}

// reindex makes a table's indexes the wanted ones. Its readers go on meanwhile.
func (t *tx) reindex(ctx context.Context, name string, id int64, wanted [][]string) error {
	missing, surplus, err := t.compareIndexes(ctx, name, id, wanted)
	if err == nil {
		err = t.run(ctx, each(missing, func(i index) string {
			return fmt.Sprintf("CREATE INDEX %s ON %s (%s)", quote(i.name), name, quoteAll(i.columns))
		})...)
	}
	if err != nil || len(surplus) == 0 {
		return err
	}
	return t.alter(ctx, name, "DROP INDEX "+strings.Join(surplus, ", "))
}

// alter runs statements that lock out a table's readers.
func (t *tx) alter(ctx context.Context, name string, statements ...string) error {
	// Autovacuum gives way only to a lock that waits, and waiting for this one holds up no reader.
	if err := t.lock(ctx, "SHARE UPDATE EXCLUSIVE", name); err != nil {
		return err
	}
	return t.politely(ctx, func() error { return t.run(ctx, statements...) })
}

// BuildIndexes gives the active table the indexes of its plan.
func (w *Writer) BuildIndexes(ctx context.Context) error {
	return w.write(ctx, func(ctx context.Context, t *tx, st *State) error {
		return t.reindex(ctx, t.tableOf(st, st.Active), st.Active.ID, w.plan.Indexes)
	})
}

// GuardIndexes makes the active table refuse rows that its plan's indexes could not hold, and quarantines any that it has.
func (w *Writer) GuardIndexes(ctx context.Context) error {
	return w.write(ctx, func(ctx context.Context, t *tx, st *State) error {
		name := t.tableOf(st, st.Active)
		existing, err := collect(ctx, t, pgx.RowTo[string],
			"SELECT conname::text FROM pg_constraint WHERE conrelid = to_regclass($1) AND contype = 'c' AND starts_with(conname, $2)", name, ownedName(st.Active.ID)+"_")
		if err != nil {
			return err
		}
		var changes []string
		for _, index := range nameIndexes(st.Active.ID, w.plan.Indexes) {
			if i := slices.Index(existing, index.name+fitSuffix); i >= 0 {
				existing = slices.Delete(existing, i, i+1)
				continue
			}
			size, err := t.sizeOf(ctx, name, index.columns)
			if err == nil && size != "" {
				changes = append(changes, fmt.Sprintf("ADD CONSTRAINT %s CHECK (%s <= %d) NOT VALID", quote(index.name+fitSuffix), size, maxIndexedBytes))
				t.allowScans()
				err = t.evict(ctx, st, w.plan.Stream, selection{sql: fmt.Sprintf("(%s > %d)", size, maxIndexedBytes)}, tooLongForIndex)
			}
			if err != nil {
				return err
			}
		}
		for _, unwanted := range existing {
			changes = append(changes, "DROP CONSTRAINT "+quote(unwanted))
		}
		if len(changes) == 0 {
			return nil
		}
		// An index that has lost its guard must go with it, or it would still refuse rows.
		statements := []string{"ALTER TABLE " + name + " " + strings.Join(changes, ", ")}
		_, surplus, err := t.compareIndexes(ctx, name, st.Active.ID, w.plan.Indexes)
		if err != nil {
			return err
		}
		return t.alter(ctx, name, append(statements, each(surplus, func(index string) string { return "DROP INDEX " + index })...)...)
	})
}

// sizeOf returns SQL for the uncompressed size of those columns that vary in size, or "" if none does.
func (t *tx) sizeOf(ctx context.Context, name string, columns []string) (sql string, err error) {
	err = t.scan(ctx, `SELECT coalesce(string_agg(format('coalesce(' || CASE atttypid
			WHEN 'bytea'::regtype THEN 'octet_length(%I)'
			WHEN 'numeric'::regtype THEN 'pg_column_size(%I)'
			WHEN 'jsonb'::regtype THEN 'pg_column_size(jsonb_build_array(%I))'
			ELSE 'octet_length(%I::text)' END || ', 0)', attname), ' + '), '')
		FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = ANY ($2) AND attlen < 0`, []any{name, columns}, &sql)
	return sql, err
}

// evict moves stored rows to the quarantine.
func (t *tx) evict(ctx context.Context, st *State, stream config.Stream, rows selection, reason string) error {
	def := st.Active.Definition
	origin := "'', _height, _index, coalesce(_tx, ''), "
	if def.Key != "" {
		origin = quote(def.Key) + "::text, _height, 0::bigint, '', "
	}
	if def.Each != "" {
		origin += "_item"
	} else {
		origin += "0"
	}
	rejects, err := collect(ctx, t, func(row pgx.CollectableRow) (table.Reject, error) {
		r := table.Reject{Reason: reason}
		err := row.Scan(&r.Key, &r.Height, &r.Index, &r.Tx, &r.Item)
		return r, err
	}, "SELECT "+origin+" FROM "+t.tableOf(st, st.Active)+" WHERE "+rows.sql, rows.args...)
	if err != nil || len(rejects) == 0 {
		return err
	}
	t.lockRollups(st)
	if _, err := t.removeRows(ctx, st, rows); err != nil {
		return err
	}
	st.revision++
	if def.Key != "" {
		t.logKeys(st, each(rejects, func(r table.Reject) string { return r.Key }))
	} else {
		for _, r := range rejects {
			t.logRange(st, ChangeReplace, Range{r.Position, r.Position})
		}
	}
	return t.quarantine(st, stream, rejects)
}
