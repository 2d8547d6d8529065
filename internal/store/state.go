package store

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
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

	// Seals are the checkpoints above the final one, oldest first. Only a claim loads them, and the counts.
	Seals   []source.Seal
	Pending int64
	// Untraced counts the keys that are known only by their hashes, and so have no rows.
	Untraced int64
}

// SealThrough returns the highest checkpoint at or below a height to which the dataset can go back, and still detect a fork.
func (d Dataset) SealThrough(height int64) source.Seal {
	n := countThrough(d.Seals, height)
	switch {
	case n > 0:
		return d.Seals[n-1]
	case height >= d.Final.Height:
		return d.Final
	}
	return source.Seal{Height: max(height, d.Start-1)}
}

// countThrough returns how many of some ascending seals are at or below a height.
func countThrough(seals []source.Seal, height int64) int {
	return sort.Search(len(seals), func(i int) bool { return seals[i].Height > height })
}

// A Build is a table: one dataset under one definition. Its ID is 0 if there is none.
type Build struct {
	ID         int64
	Dataset    Dataset
	Definition table.Definition
	// Selector is the stream's `events` or `state` as the config last had it for this table, or nil.
	Selector jsontext.Value
	// Height is how much of the dataset the table reflects.
	Height int64
	// ReplayKey is the last key, while a state table is being filled from its dataset.
	ReplayKey *string
	// Outdated says why the table is to be built again under the same definition, or is empty.
	Outdated string
	// Backfilled says that the table has reached its target once.
	Backfilled bool
	Derivation Derivation
	// Quarantined and Gaps are loaded only by a claim.
	Quarantined int64
	Gaps        Gaps
}

// InStep reports whether the table reflects all of its dataset.
func (b Build) InStep() bool { return b.ReplayKey == nil && b.Height >= b.Dataset.Tip }

// HasHistory reports whether the table's dataset holds part of a chain, and has not been given up.
func (b Build) HasHistory() bool {
	d := b.Dataset
	// A mirror stores keys long before its first checkpoint.
	used := d.Tip >= d.Start || b.Definition.IsState()
	return used && d.Chain != "" && !d.Abandoned
}

// State is what is stored about a stream.
type State struct {
	Stream string
	// Serving has the table's name, and Next is to take it over.
	Serving, Next Build

	fence, revision, sequence int64
	claimedAs                 string
	// comparison is kept only by a claim.
	comparison comparison
}

// Rebuilding reports whether a build is yet to take over.
func (st State) Rebuilding() bool { return st.Next.ID != 0 }

// Active returns the build that the config asks for.
func (st State) Active() Build { return *st.active() }

func (st *State) active() *Build {
	if st.Rebuilding() {
		return &st.Next
	}
	return &st.Serving
}

// builds returns those of the serving and the next build that exist.
func (st *State) builds() []*Build {
	return slices.DeleteFunc([]*Build{&st.Serving, &st.Next}, func(b *Build) bool { return b.ID == 0 })
}

// Table returns the qualified name of a build's table.
func (st State) Table(db *pg.DB, b Build) string {
	if b.ID == st.Serving.ID {
		return db.Public(b.Definition.Table)
	}
	return Aside(db, b.ID)
}

// State returns what is stored about a stream. It has no builds if the stream has never run.
func (s *Store) State(ctx context.Context, stream string) (State, error) {
	return pg.Read(ctx, s.DB, "reading the stream "+stream, func(ctx context.Context, tx *pg.Tx) (State, error) {
		return Load(ctx, tx, stream)
	})
}

// Load reads a stream's state as of one moment. Only a lock on the stream's row keeps it current.
func Load(ctx context.Context, tx *pg.Tx, stream string) (State, error) {
	st, _, err := loadWithBuilds(ctx, tx, stream)
	return st, err
}

// loadWithBuilds also returns every build of the stream, and one with the ID 0 for each dataset that has none.
func loadWithBuilds(ctx context.Context, tx *pg.Tx, stream string) (State, []Build, error) {
	st := State{Stream: stream}
	builds, err := pg.Collect(ctx, tx, st.scanBuild, tx.Routine(`SELECT s.fence, s.revision, s.sequence, s.claimed_as,
			b.id = s.serving IS TRUE, b.id = s.next IS TRUE,
			coalesce(b.id, 0), coalesce(b.definition, '{}'), b.selector::text, coalesce(b.height, -1), b.replay_key, coalesce(b.outdated, ''), b.backfilled IS TRUE,
			coalesce(b.derivation, '{}'),
			coalesce(d.id, 0), coalesce(d.fetch_key, ''), coalesce(d.chain, ''), coalesce(d.start, 0), coalesce(d.height, -1), coalesce(d.hash, ''),
			coalesce(d.final_height, -1), coalesce(d.final_hash, ''), coalesce(d.tip, -1), d.abandoned IS TRUE
		FROM book.streams s LEFT JOIN book.datasets d ON d.stream = s.name LEFT JOIN book.builds b ON b.dataset = d.id
		WHERE s.name = $1 ORDER BY d.height DESC, b.id`), stream)
	if err != nil {
		return st, nil, fmt.Errorf("loading the stream %s: %w", stream, err)
	}
	if len(builds) == 0 {
		return st, nil, fmt.Errorf("%w %q", ErrUnknownStream, stream)
	}
	return st, slices.DeleteFunc(builds, func(b Build) bool { return b.Dataset.ID == 0 }), nil
}

// scanBuild reads a build, and notes in st what the row says of the stream.
func (st *State) scanBuild(row pgx.CollectableRow) (Build, error) {
	var (
		b                   Build
		d                   = &b.Dataset
		serving, next       bool
		selector, replayKey []byte
	)
	err := row.Scan(&st.fence, &st.revision, &st.sequence, &st.claimedAs, &serving, &next,
		&b.ID, &b.Definition, &selector, &b.Height, &replayKey, &b.Outdated, &b.Backfilled,
		&b.Derivation,
		&d.ID, &d.FetchKey, &d.Chain, &d.Start, &d.Checkpoint.Height, &d.Checkpoint.Hash, &d.Final.Height, &d.Final.Hash, &d.Tip, &d.Abandoned)
	b.Selector = selector
	if replayKey != nil {
		b.ReplayKey = new(string(replayKey))
	}
	if serving {
		st.Serving = b
	}
	if next {
		st.Next = b
	}
	return b, err
}

// loadForWriting adds to Load what only a writer needs.
func loadForWriting(ctx context.Context, tx *pg.Tx, stream string) (State, error) {
	st, err := Load(ctx, tx, stream)
	if err != nil {
		return st, err
	}
	for _, b := range st.builds() {
		counts := tx.Queue(tx.SQL(`SELECT (SELECT count(*) FROM book.quarantine WHERE build = $1),
			pending, untraced, coalesce(intake, '{"fitted": true}') FROM book.gaps JOIN book.builds ON id = build WHERE id = $1`), b.ID)
		counts.QueryRow(func(row pgx.Row) error {
			return row.Scan(&b.Quarantined, &b.Dataset.Pending, &b.Dataset.Untraced, &b.Gaps.Intake)
		})
		queueGaps(tx, b)
		seals := tx.Queue(tx.SQL("SELECT height, hash FROM book.seals WHERE dataset = $1 ORDER BY height"), b.Dataset.ID)
		pg.Gather(seals, &b.Dataset.Seals, pgx.RowToStructByPos[source.Seal])
	}
	if err := tx.Flush(ctx); err != nil {
		return st, fmt.Errorf("loading the seals and counts: %w", err)
	}
	return st, nil
}
