package projection

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A Build is one set of a projection's tables, as it was when it was loaded.
type Build struct {
	Definition
	ID   int64
	Name string
	// Serving says that the tables have their names.
	Serving bool
	// Backfilled says that the tables have caught up once. Only then are their changes logged.
	Backfilled bool
	// StandingStill says that the tables are no longer updated, and can only be built anew.
	StandingStill bool
	Outdated      bool
	// Height is the one through which every row has been applied.
	Height      int64
	Quarantined int64
	// TableIDs holds the id of each table, by name.
	TableIDs map[string]int64

	db *pg.DB
	// version is raised by every transaction, by compare-and-swap.
	version int64
	// journaled says that the tables have their triggers. undoAbove is the lowest height to which the journal can take them back.
	journaled bool
	undoAbove int64
	// unread holds what the write log of each stream has that the build has not taken in.
	unread []unread
}

type unread struct {
	Stream string
	// Build and Sequence are the stream's serving build and last change. Any is false if the projection knows both.
	Build, Sequence int64
	Any             bool
	// ChangedFrom is the lowest height whose rows may have changed, or nil.
	ChangedFrom *int64
}

// Builds returns the builds of a projection, oldest first.
func Builds(ctx context.Context, tx *pg.Tx, name string) ([]*Build, error) {
	scan := func(row pgx.CollectableRow) (*Build, error) {
		b := &Build{db: tx.DB}
		err := row.Scan(&b.ID, &b.Name, &b.Definition, &b.Serving, &b.Backfilled, &b.StandingStill, &b.Outdated,
			&b.Height, &b.Quarantined, &b.version, &b.journaled, &b.undoAbove, &b.TableIDs, &b.unread)
		return b, err
	}
	builds, err := pg.Collect(ctx, tx, scan, tx.SQL(`SELECT p.id, p.name, p.definition, p.id = s.serving IS TRUE, p.backfilled, p.standing_still,
			p.id <= s.outdated_through IS TRUE, p.height, p.quarantined, p.version, p.journaled, p.undo_above,
			(SELECT json_object_agg(name, id) FROM book.projection_tables WHERE build = p.id),
			(SELECT json_agg(json_build_object('Stream', stream, 'Build', serving, 'Sequence', sequence, 'Any', moved, 'ChangedFrom', changed_from))
				FROM book.unread_changes WHERE dependant = p.id)
		FROM book.projections p LEFT JOIN book.streams s USING (name) WHERE p.name = $1 ORDER BY p.id`), name)
	if err != nil {
		return nil, fmt.Errorf("loading the projection %s: %w", name, err)
	}
	return builds, nil
}

// Serving returns the build whose tables have their names, or nil.
func Serving(ctx context.Context, tx *pg.Tx, name string) (*Build, error) {
	builds, err := Builds(ctx, tx, name)
	for _, b := range builds {
		if b.Serving {
			return b, nil
		}
	}
	return nil, err
}

// Table returns the qualified name of one of the build's tables.
func (b *Build) Table(name string) string {
	if b.Serving {
		return b.db.Public(name)
	}
	return store.Aside(b.db, b.TableIDs[name])
}

// TableNames returns the qualified names of all the build's tables.
func (b *Build) TableNames() []string {
	return pg.Array(b.Tables, func(t Table) string { return b.Table(t.Name) })
}

// HasTable reports whether one of the build's tables is still there, since anyone who owns a table can drop it.
func (b *Build) HasTable(ctx context.Context, tx *pg.Tx, name string) (bool, error) {
	if b.Serving {
		return store.Owns(ctx, tx, name, b.TableIDs[name])
	}
	var exists bool
	if err := tx.Scan(ctx, "SELECT to_regclass($1) IS NOT NULL", []any{b.Table(name)}, &exists); err != nil {
		return false, fmt.Errorf("looking for the table %s: %w", name, err)
	}
	return exists, nil
}

// IsWhole reports whether all of the build's tables are still there.
func (b *Build) IsWhole(ctx context.Context, tx *pg.Tx) (bool, error) {
	for _, t := range b.Tables {
		has, err := b.HasTable(ctx, tx, t.Name)
		if err != nil || !has {
			return false, err
		}
	}
	return true, nil
}

// ValidThrough returns the height through which the rows that the build has applied are still those of its streams.
func (b *Build) ValidThrough() int64 {
	height := b.Height
	for _, u := range b.unread {
		if u.ChangedFrom != nil {
			height = min(height, *u.ChangedFrom-1)
		}
	}
	return height
}

// A Goal is how far a build's streams let it go.
type Goal struct {
	// Target is the height through which all streams are complete.
	Target int64
	// Settled is the height through which no fork or late record is expected.
	Settled int64

	inputs []store.Input
}

// latePatience is how long a pending record is expected. One that comes later costs a replay.
const latePatience = "1 hour"

// GoalFor needs the snapshot in which the build and its streams were loaded.
func (b *Build) GoalFor(ctx context.Context, tx *pg.Tx, all []store.Input) (Goal, error) {
	g := Goal{Target: math.MaxInt64, Settled: math.MaxInt64}
	highest := int64(-1)
	for _, stream := range b.Streams() {
		in := inputNamed(all, stream)
		whole, final := in.Complete()
		g.Target = min(g.Target, max(whole.Height, in.Serving.Definition.Start-1))
		g.Settled = min(g.Settled, max(final.Height, in.Serving.Definition.Start-1))
		highest = max(highest, in.Serving.Height)
		g.inputs = append(g.inputs, in)
	}
	g.Target = min(g.Target, highest) // once every stream has ended, nothing else bounds it
	datasets := pg.Array(g.inputs, func(in store.Input) int64 { return in.Serving.Dataset.ID })
	// Through a lookup, a late record of any stream of the chain may change an input.
	err := tx.Scan(ctx, tx.SQL(`SELECT least($1, min(height) - 1) FROM book.pending
		WHERE dataset = ANY (ARRAY(SELECT id FROM book.datasets WHERE id = ANY ($2) OR $5 AND chain = $6))
			AND height > $3 AND since > now() - $4::text::interval`),
		[]any{g.Settled, datasets, b.undoAbove, latePatience, slices.ContainsFunc(g.inputs, hasLookup), g.inputs[0].Serving.Dataset.Chain}, &g.Settled)
	if err != nil {
		return g, fmt.Errorf("finding the lowest pending record: %w", err)
	}
	return g, nil
}

func hasLookup(in store.Input) bool {
	return slices.ContainsFunc(in.Serving.Definition.Columns, func(c table.Column) bool { return c.Lookup != nil })
}

// CanReach reports whether the journal holds all that must be undone on the way to a goal.
func (b *Build) CanReach(g Goal) bool { return min(b.ValidThrough(), g.Target) >= b.undoAbove }

// IsAt reports whether the tables are those of a goal.
func (b *Build) IsAt(g Goal) bool { return b.Height == g.Target && b.ValidThrough() == b.Height }

func (b *Build) isFollowed() bool { return b.Serving && b.Backfilled }

func (b *Build) program(g Goal) program {
	p := program{Definition: b.Definition, schema: b.db.Book, id: b.ID, tables: map[string]string{}, streams: map[string]streamTable{}, ids: b.TableIDs}
	for _, t := range b.Tables {
		p.tables[t.Name] = b.Table(t.Name)
	}
	for _, in := range g.inputs {
		p.streams[in.Stream] = streamTable{in.Table(b.db, in.Serving), in.Serving.Definition}
	}
	return p
}
