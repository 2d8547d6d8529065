package rollup

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// A Build is one table of a rollup: one definition over some builds of its streams.
type Build struct {
	Definition
	ID   int64
	Name string
	// Serving says that the table has the rollup's name.
	Serving bool
	// Backfilled says that the table has caught up once, and has its indexes. Only then are its changes logged.
	Backfilled bool
	// StandingStill says that the table is no longer updated, and can only be built anew.
	StandingStill    bool
	Outdated, Paused bool
	Quarantined      int64
	// Progress tells, by stream, which rows the table holds.
	Progress map[string]Progress

	db       *pg.DB
	sequence int64
}

// Progress is how much of one stream a build holds: its rows through Height, or all of them while Live.
type Progress struct {
	Build  int64
	Live   bool
	Height int64
	// Reach is the height up to which the stream's commits wait for the rollup's job.
	Reach int64
	// Serving says that the stream's build has the stream's name.
	Serving bool
}

// Table returns the qualified name of the build's table.
func (b *Build) Table() string {
	if b.Serving {
		return b.db.Public(b.Name)
	}
	return store.Aside(b.db, b.ID)
}

func (b *Build) inputTable(in input) string {
	if b.Progress[in.Stream].Serving {
		return b.db.Public(in.Table)
	}
	return store.Aside(b.db, in.Build)
}

// Live reports whether every input's commits carry the table along.
func (b *Build) Live() bool { return b.every(func(p Progress) bool { return p.Live }) }

// Detached reports whether no input's commits carry the table along.
func (b *Build) Detached() bool { return b.every(func(p Progress) bool { return !p.Live }) }

// ReadsServingTables reports whether no input is a table that is yet to take over.
func (b *Build) ReadsServingTables() bool { return b.every(func(p Progress) bool { return p.Serving }) }

func (b *Build) every(holds func(Progress) bool) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(b.Progress)), func(p Progress) bool { return !holds(p) })
}

// streamOf returns the name of the input that is a certain build of its stream, or "".
func (b *Build) streamOf(build int64) string {
	for stream, p := range b.Progress {
		if p.Build == build {
			return stream
		}
	}
	return ""
}

// These conditions select builds, as r.
const (
	withID   = "r.id = $1"
	withName = "r.name = $1"
	// holding selects those that hold, or are about to hold, rows of the builds $1 from the height $2 up.
	holding = "r.id = ANY (ARRAY(SELECT dependant FROM book.inputs WHERE build = ANY ($1) AND (live OR reach >= $2)))"
	// reading selects all builds of the rollups of which some build reads one of the builds $1.
	reading = "r.name IN (SELECT name FROM book.rollups JOIN book.inputs ON dependant = id WHERE build = ANY ($1))"
)

// queueLock locks some builds, always in the same order. The lock comes after any stream's, and before any row is touched.
// Otherwise two streams could deadlock, or a rewind could recompute a group without another stream's update.
func queueLock(tx *pg.Tx, condition string, args ...any) {
	tx.Queue(tx.Routine("SELECT FROM book.rollups r WHERE "+condition+" ORDER BY id FOR UPDATE"), args...)
}

func queueLoad(tx *pg.Tx, into *[]*Build, condition string, args ...any) {
	query := tx.Queue(tx.Routine(`SELECT r.id, r.name, r.definition, r.id = s.serving IS TRUE, r.backfilled, r.standing_still,
			r.id <= s.outdated_through, s.paused, r.quarantined, s.sequence, (
				SELECT json_object_agg(i.stream, json_build_object(
					'Build', i.build, 'Live', i.live, 'Height', i.height, 'Reach', i.reach, 'Serving', i.build = input.serving IS TRUE))
				FROM book.inputs i LEFT JOIN book.streams input ON input.name = i.stream WHERE i.dependant = r.id)
		FROM book.rollups r JOIN book.streams s USING (name) WHERE `+condition+" ORDER BY r.id"), args...)
	pg.Gather(query, into, func(row pgx.CollectableRow) (*Build, error) {
		b := &Build{db: tx.DB}
		err := row.Scan(&b.ID, &b.Name, &b.Definition, &b.Serving, &b.Backfilled, &b.StandingStill, &b.Outdated, &b.Paused, &b.Quarantined, &b.sequence, &b.Progress)
		return b, err
	})
}

func load(ctx context.Context, tx *pg.Tx, condition string, args ...any) (builds []*Build, err error) {
	queueLoad(tx, &builds, condition, args...)
	if err := tx.Flush(ctx); err != nil {
		return nil, fmt.Errorf("loading rollups: %w", err)
	}
	return builds, nil
}

func lockAndLoad(ctx context.Context, tx *pg.Tx, condition string, args ...any) ([]*Build, error) {
	queueLock(tx, condition, args...)
	return load(ctx, tx, condition, args...)
}

// Builds returns the builds of a rollup, oldest first.
func Builds(ctx context.Context, tx *pg.Tx, name string) ([]*Build, error) {
	return load(ctx, tx, withName, name)
}

// LockBuilds is Builds for one who is to change them.
func LockBuilds(ctx context.Context, tx *pg.Tx, name string) ([]*Build, error) {
	return lockAndLoad(ctx, tx, withName, name)
}

// Lock returns a build as it is now, and keeps it so until the transaction ends.
// It fails with store.ErrConflict if the build has been dropped, or stands still.
func Lock(ctx context.Context, tx *pg.Tx, id int64) (*Build, error) {
	builds, err := lockAndLoad(ctx, tx, withID, id)
	if err != nil {
		return nil, err
	}
	if len(builds) == 0 || builds[0].StandingStill {
		return nil, store.ErrConflict
	}
	return builds[0], nil
}

// log adds an entry to the rollup's write log, if readers can be following this build.
func (b *Build) log(tx *pg.Tx, entry store.Entry) {
	if !b.isFollowed() {
		return
	}
	b.sequence++
	store.Log(tx, b.Name, b.sequence, entry)
	tx.Queue(tx.Routine("UPDATE book.streams SET sequence = $2 WHERE name = $1"), b.Name, b.sequence)
}

func (b *Build) isFollowed() bool { return b.Serving && b.Backfilled }

func (b *Build) logKeys(tx *pg.Tx, keys []string) {
	const keysPerChange = 10000
	slices.Sort(keys)
	for chunk := range slices.Chunk(slices.Compact(keys), keysPerChange) {
		b.log(tx, store.Entry{Kind: store.ChangeKeys, Keys: chunk})
	}
}

// setProgress stores how much of a stream the build holds.
func (b *Build) setProgress(tx *pg.Tx, stream string, change func(*Progress)) {
	p := b.Progress[stream]
	change(&p)
	b.Progress[stream] = p
	tx.Queue(tx.SQL("UPDATE book.inputs SET live = $3, height = $4, reach = $5 WHERE dependant = $1 AND stream = $2"),
		b.ID, stream, p.Live, p.Height, p.Reach)
}

// standStill stops all updates of a locked build.
func (b *Build) standStill(tx *pg.Tx) {
	b.StandingStill = true
	tx.Queue(tx.SQL(`WITH r AS (UPDATE book.rollups SET standing_still = true WHERE id = $1)
		UPDATE book.inputs i SET live = false, reach = -1, height = coalesce(h.height, -1)
		FROM book.input_heights h WHERE i.dependant = $1 AND h.dependant = $1 AND h.stream = i.stream`), b.ID)
}
