package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/table"
)

// Publish brings what readers see in line with the config, in one transaction: the stream's next
// table takes over the name, if it has one, and its rollups and the views follow. It asks for the
// config once its turn has come, so that it cannot undo what a newer one has published meanwhile.
func (w *Writer) Publish(ctx context.Context, inForce func() *config.Config) error {
	if needed, err := w.hasToPublish(ctx, inForce()); !needed || err != nil {
		return err
	}
	return w.rearrange(ctx, func(ctx context.Context, t *tx, st *State) error {
		t.allowScans()
		for cfg := inForce(); ; {
			next := *st
			err := t.try(ctx, func() error { return t.publish(ctx, cfg, &next) })
			refused, ok := errors.AsType[*refusedRows](err)
			if !ok {
				*st = next
				return err
			}
			if err := t.evictRefused(ctx, cfg, st, refused); err != nil {
				return err
			}
		}
	})
}

// hasToPublish spares most streams their turn at the layout, which all of them take one by one.
func (w *Writer) hasToPublish(ctx context.Context, cfg *config.Config) (needed bool, err error) {
	st := w.State()
	needed = st.Rebuilding() || len(st.rollups)+len(rollupsOf(cfg, st.Stream)) > 0
	if needed || len(cfg.Views) == 0 {
		return needed, nil
	}
	err = w.store.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		defined, err := t.definedViews(ctx)
		needed = slices.ContainsFunc(cfg.Views, func(view config.View) bool { return defined[view.Name] != view.SQL })
		return err
	})
	return needed, err
}

// rollupsOf returns the config's rollups that a stream feeds.
func rollupsOf(cfg *config.Config, stream string) []config.Rollup {
	return slices.DeleteFunc(slices.Clone(cfg.Rollups), func(r config.Rollup) bool {
		return !slices.ContainsFunc(r.Inputs, func(in config.RollupInput) bool { return in.From == stream })
	})
}

func (t *tx) publish(ctx context.Context, cfg *config.Config, st *State) error {
	swaps, err := t.buildRollups(ctx, cfg, st)
	if err != nil {
		return err
	}
	old, swapping := st.Serving, st.Rebuilding()
	if swapping {
		if err := t.takeOver(ctx, st); err != nil {
			return err
		}
		swaps = append(swaps, swap{old: old.Definition.Table, oldID: old.ID, name: st.Active.Definition.Table, id: st.Active.ID})
	}
	if err := t.exchange(ctx, swaps, cfg.Views); err != nil {
		return err
	}
	// Raw records can give a table back, so only one whose dataset is retired with it is kept.
	if swapping && old.Dataset.ID == st.Active.Dataset.ID {
		if err := t.dropBuild(ctx, old.ID); err != nil {
			return err
		}
	}
	st.rollups, err = t.rollupsFedBy(ctx, st.Stream)
	return err
}

// takeOver makes the active build the serving one. Readers of the log are told, and given only what the old table never had.
func (t *tx) takeOver(ctx context.Context, st *State) error {
	old, oldTable, newTable := st.Serving, t.tableOf(st, st.Serving), t.tableOf(st, st.Active)
	st.Serving = st.Active
	st.revision++
	t.queue(t.sql("UPDATE book.streams SET serving = next, next = NULL WHERE name = $1"), st.Stream)
	t.log(st, ChangeRebuild, make([]any, 4), nil)
	key := st.Active.Definition.Key
	switch {
	case old.ID == 0 || key != old.Definition.Key:
	case key == "" && st.Active.Height > old.Height:
		t.logRange(st, ChangeInsert, Heights(old.Height+1, st.Active.Height))
	case key != "" && old.Dataset.ID != st.Active.Dataset.ID:
		keys, err := collect(ctx, t, pgx.RowTo[string], fmt.Sprintf(
			"(SELECT %s::text FROM %s EXCEPT SELECT %[1]s::text FROM %[3]s) UNION SELECT %[1]s::text FROM %[3]s WHERE _height > $1", quote(key), oldTable, newTable), old.Height)
		for chunk := range slices.Chunk(keys, 10000) {
			t.logKeys(st, chunk)
		}
		return err
	}
	return nil
}

// inputTables returns the serving tables of a rollup's streams, with st's active one in place of its own.
func (t *tx) inputTables(ctx context.Context, st *State, r config.Rollup) (map[string]stored, error) {
	tables := map[string]stored{}
	_, err := collect(ctx, t, func(row pgx.CollectableRow) (struct{}, error) {
		var (
			stream string
			b      Build
		)
		err := row.Scan(&stream, &b.ID, &b.Definition)
		tables[stream] = stored{b, t.public(b.Definition.Table)}
		return struct{}{}, err
	}, t.sql("SELECT s.name, b.id, b.definition FROM book.streams s JOIN book.builds b ON b.id = s.serving WHERE s.name = ANY ($1)"),
		each(r.Inputs, func(in config.RollupInput) string { return in.From }))
	tables[st.Stream] = stored{st.Active, t.tableOf(st, st.Active)}
	return tables, err
}

// buildRollups makes a new table for each of a stream's rollups whose definition or inputs have changed.
func (t *tx) buildRollups(ctx context.Context, cfg *config.Config, st *State) ([]swap, error) {
	var swaps []swap
	var current []string
	for _, wanted := range rollupsOf(cfg, st.Stream) {
		tables, err := t.inputTables(ctx, st, wanted)
		if err != nil {
			return nil, err
		}
		r, ready := defineRollup(cfg, wanted, tables)
		if !ready {
			continue
		}
		made, err := t.buildRollup(ctx, r, wanted)
		if _, unfit := errors.AsType[*config.Error](err); unfit && len(r.streams()) > 1 {
			// The config was checked against the planned tables, so another input is yet to get its own.
			slog.Info("a rollup waits for its streams to be rebuilt", "rollup", wanted.Name, "reason", err)
			continue
		}
		if err != nil {
			return nil, err
		}
		swaps, current = append(swaps, made...), append(current, r.name)
	}
	// A rollup that has left the config, or that cannot follow a new table yet, stays as it is.
	for _, r := range st.rollups {
		configured := slices.ContainsFunc(cfg.Rollups, func(wanted config.Rollup) bool { return wanted.Name == r.name })
		if !slices.Contains(current, r.name) && (!configured || st.Rebuilding()) {
			t.freeze(r)
		}
	}
	return swaps, nil
}

// freeze stops the updates of a rollup. It can only be built anew.
func (t *tx) freeze(r rollup) {
	t.lockStreams(r.streams())
	t.queue(t.sql("UPDATE book.rollups SET streams = '{}' WHERE name = $1"), r.name)
}

// lockStreams holds off streams' writers until the transaction ends, and has them load their rollups again.
func (t *tx) lockStreams(names []string) {
	t.waitForLocks(0)
	t.queue(t.sql("UPDATE book.streams SET layout = layout + 1 WHERE name = ANY ($1)"), names)
	t.waitForLocks(t.timeout)
}

// buildRollup returns the swap that its new table needs, if it needs one.
func (t *tx) buildRollup(ctx context.Context, r rollup, wanted config.Rollup) ([]swap, error) {
	var (
		old     rollup
		oldID   int64 // apart from old, which the scan of its JSON resets
		feeders []string
	)
	err := t.scan(ctx, t.sql("SELECT id, streams, definition FROM book.rollups WHERE name = $1"), []any{r.name}, &oldID, &feeders, &old)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return nil, err
	}
	exists, err := t.owns(ctx, r.name, oldID)
	if err != nil {
		return nil, err
	}
	if exists && len(feeders) > 0 && old.digest() == r.digest() {
		return nil, t.reindex(ctx, t.public(r.name), oldID, wanted.Indexes)
	}
	// The streams come before their tables, as they do for a writer that alters one.
	t.lockStreams(append(feeders, r.streams()...))
	if err := t.typeRollup(ctx, &r, wanted); err != nil {
		return nil, err
	}
	if err := t.scan(ctx, t.sql("SELECT nextval('book.ids')"), nil, &r.id); err != nil {
		return nil, err
	}
	name, swaps := quote(t.book, ownedName(r.id)), []swap{{old: r.name, oldID: oldID, name: r.name, id: r.id, discard: true}}
	if !exists {
		name, swaps = t.public(r.name), nil
		if err := t.mustBeFree(ctx, r.name); err != nil {
			return nil, err
		}
	}
	err = t.run(ctx, append(t.createRollup(r, name, keyIndex(r.id)), t.addSQL(r, name, r.Inputs, "true"))...)
	if refusesRow(err) {
		return nil, &refusedRows{r, err}
	}
	if err != nil {
		return nil, err
	}
	t.queue(t.sql(`INSERT INTO book.rollups VALUES ($1, $2, $3, $4)
		ON CONFLICT (name) DO UPDATE SET id = $2, definition = $3, streams = $4`), r.name, r.id, r, r.streams())
	return swaps, t.reindex(ctx, name, r.id, wanted.Indexes)
}

// refusedRows means that some stored rows break a new rollup, say by a division by zero.
type refusedRows struct {
	rollup
	cause error
}

func (e *refusedRows) Error() string { return "rollup " + e.name + ": " + e.cause.Error() }

// evictRefused quarantines the rows that break a rollup, as their commits would have.
func (t *tx) evictRefused(ctx context.Context, cfg *config.Config, own *State, refused *refusedRows) error {
	t.lockStreams(refused.streams())
	found := false
	for _, stream := range refused.streams() {
		st := own
		if stream != own.Stream {
			t.queue(t.sql("UPDATE book.streams SET fence = fence + 1 WHERE name = $1"), stream)
			other, err := t.loadForWriting(ctx, stream)
			if err != nil {
				return err
			}
			other.Active, st = other.Serving, &other
		}
		rejects, err := t.findRefused(ctx, refused.rollup, st)
		if err != nil {
			return err
		}
		for _, r := range rejects {
			if err := t.evict(ctx, st, streamNamed(cfg, stream), between(st.Active.Definition, r.Origin, r.Origin), r.Reason); err != nil {
				return err
			}
		}
		found = found || len(rejects) > 0
		t.save(st)
	}
	if !found {
		return permanent("%s", refused.Error())
	}
	return nil
}

// findRefused adds a stream's rows to a scratch copy of a rollup, and returns those that fail.
func (t *tx) findRefused(ctx context.Context, r rollup, st *State) (rejects []table.Reject, err error) {
	const page = 50000
	scratch, def := quote(t.book, "ixd_scratch"), st.Active.Definition
	if err := t.run(ctx, t.createRollup(r, scratch, "")...); err != nil {
		return nil, err
	}
	item := "0"
	if def.Each != "" {
		item = "_item"
	}
	query := fmt.Sprintf("SELECT _height, _index, %s FROM %s WHERE _height >= $1 AND (_height, _index, %[1]s) > ($1, $2, $3) ORDER BY %[3]s LIMIT %d",
		item, t.tableOf(st, st.Active), quoteAll(def.PrimaryKey()), page)
	for after := (table.Origin{Item: -1}); ; {
		rows, err := collect(ctx, t, func(row pgx.CollectableRow) (r table.Row, err error) {
			err = row.Scan(&r.Height, &r.Index, &r.Item)
			return r, err
		}, query, after.Height, after.Index, after.Item)
		if err != nil {
			return nil, err
		}
		if len(rows) == 0 {
			return rejects, t.run(ctx, "DROP TABLE "+scratch)
		}
		failed, err := sift(ctx, t, rows, func(rows []table.Row) error {
			these := between(def, rows[0].Origin, rows[len(rows)-1].Origin)
			t.queue(t.addSQL(r, scratch, r.inputsFrom(st.Stream), these.sql), these.args...)
			return nil
		})
		if err != nil {
			return nil, err
		}
		rejects, after = append(rejects, failed...), rows[len(rows)-1].Origin
	}
}
