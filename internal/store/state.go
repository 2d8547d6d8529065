package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// A Dataset is a stream's raw records for one chain and fetch key.
type Dataset struct {
	ID       int64
	FetchKey string
	Chain    string
	Start    int64
	// Checkpoint is the height through which the records are complete, and Final the last one that no fork can undo.
	Checkpoint, Final source.Seal
	// Tip is above the checkpoint while there are previews.
	Tip       int64
	Abandoned bool
}

// A Build is a table: one dataset under one definition.
type Build struct {
	ID         int64
	Dataset    Dataset
	Definition table.Definition
	// Height is how much of the dataset the table reflects.
	Height int64
	// ReplayKey is the last key, while a state table is being filled from its dataset.
	ReplayKey *string
	Outdated  bool
}

// State is what is stored about a stream.
type State struct {
	Stream string
	// Active is the build that is written: the next one if there is one, else the serving one.
	Active Build
	// Serving is the build that has the table's name, as it was when loaded. Its ID is 0 if there is none.
	Serving Build
	// Seals are the checkpoints above the final one, oldest first.
	Seals                []source.Seal
	Quarantined, Pending int64

	fence, layout, revision, sequence int64
	paused                            bool
	claimedAs                         string
	rollups                           []rollup
}

// Rebuilding reports whether the active build is yet to take over.
func (st *State) Rebuilding() bool { return st.Active.ID != st.Serving.ID }

// fed returns the rollups that the active build's rows count in.
func (st *State) fed() []rollup {
	if st.Rebuilding() {
		return nil
	}
	return st.rollups
}

func ownedName(id int64) string { return fmt.Sprintf("ixd_%d", id) }
func keyIndex(id int64) string  { return ownedName(id) + "_key" }

// tableOf returns the qualified name of a build's table.
func (s *Store) tableOf(st *State, b Build) string {
	if b.ID == st.Serving.ID {
		return s.public(b.Definition.Table)
	}
	return quote(s.book, ownedName(b.ID))
}

// State returns what is stored about a stream. Its Active.ID is 0 if it has never run.
func (s *Store) State(ctx context.Context, stream string) (st State, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) (err error) {
		st, err = t.load(ctx, stream)
		return err
	})
	return st, err
}

// load reads a stream's state. Only a lock on its row keeps that current.
func (t *tx) load(ctx context.Context, stream string) (State, error) {
	st := State{Stream: stream}
	var serving, active int64
	err := t.scan(ctx, t.sql(`SELECT fence, layout, revision, sequence, paused, claimed_as, coalesce(serving, 0), coalesce(next, serving, 0)
		FROM book.streams WHERE name = $1`), []any{stream},
		&st.fence, &st.layout, &st.revision, &st.sequence, &st.paused, &st.claimedAs, &serving, &active)
	if errors.Is(err, pgx.ErrNoRows) {
		return st, fmt.Errorf("%w %q", ErrUnknownStream, stream)
	}
	if err != nil {
		return st, err
	}
	builds, err := t.builds(ctx, stream)
	st.Serving, st.Active = buildWithID(builds, serving), buildWithID(builds, active)
	return st, err
}

// loadForWriting adds to load what only a writer needs.
func (t *tx) loadForWriting(ctx context.Context, stream string) (State, error) {
	st, err := t.load(ctx, stream)
	if err != nil {
		return st, err
	}
	t.queue(t.sql(`SELECT (SELECT count(*) FROM book.quarantine WHERE build = $1), (SELECT count(*) FROM book.pending WHERE dataset = $2)`),
		st.Active.ID, st.Active.Dataset.ID).QueryRow(func(row pgx.Row) error { return row.Scan(&st.Quarantined, &st.Pending) })
	st.Seals, err = collect(ctx, t, pgx.RowToStructByPos[source.Seal],
		t.sql("SELECT height, hash FROM book.seals WHERE dataset = $1 ORDER BY height"), st.Active.Dataset.ID)
	if err != nil {
		return st, err
	}
	st.rollups, err = t.rollupsFedBy(ctx, stream)
	return st, err
}

func buildWithID(builds []Build, id int64) Build {
	if i := slices.IndexFunc(builds, func(b Build) bool { return b.ID == id && id != 0 }); i >= 0 {
		return builds[i]
	}
	return Build{}
}

// builds returns all builds of a stream, and one with the ID 0 for each dataset that has none.
func (t *tx) builds(ctx context.Context, stream string) ([]Build, error) {
	return collect(ctx, t, func(row pgx.CollectableRow) (Build, error) {
		var (
			b         Build
			d         = &b.Dataset
			replayKey []byte
		)
		err := row.Scan(&b.ID, &b.Definition, &b.Height, &replayKey, &b.Outdated, &d.ID, &d.FetchKey, &d.Chain, &d.Start,
			&d.Checkpoint.Height, &d.Checkpoint.Hash, &d.Final.Height, &d.Final.Hash, &d.Tip, &d.Abandoned)
		if replayKey != nil {
			b.ReplayKey = new(string(replayKey))
		}
		return b, err
	}, t.sql(`SELECT coalesce(b.id, 0), coalesce(b.definition, '{}'), coalesce(b.height, -1), b.replay_key, coalesce(b.outdated, true),
			d.id, d.fetch_key, d.chain, d.start, d.height, d.hash, d.final_height, d.final_hash, d.tip, d.abandoned
		FROM book.datasets d LEFT JOIN book.builds b ON b.dataset = d.id WHERE d.stream = $1 ORDER BY d.height DESC, b.id`), stream)
}

// save queues the heights and counters of a state that a write has changed.
func (t *tx) save(st *State) {
	b, d := st.Active, st.Active.Dataset
	var replayKey []byte
	if b.ReplayKey != nil {
		replayKey = append([]byte{}, *b.ReplayKey...)
	}
	t.queue(t.sql(`WITH
		s AS (UPDATE book.streams SET sequence = $2, revision = $3 WHERE name = $1 AND (sequence, revision) <> ($2, $3)),
		b AS (UPDATE book.builds SET height = $5, replay_key = $6 WHERE id = $4)
		UPDATE book.datasets SET chain = $8, height = $9, hash = $10, final_height = $11, final_hash = $12, tip = $13, updated_at = now() WHERE id = $7`),
		st.Stream, st.sequence, st.revision, b.ID, b.Height, replayKey,
		d.ID, d.Chain, d.Checkpoint.Height, d.Checkpoint.Hash, d.Final.Height, d.Final.Hash, d.Tip)
}
