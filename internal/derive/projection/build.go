package projection

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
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
	builds, err := pg.Collect(ctx, tx, scan, tx.Routine(`SELECT p.id, p.name, p.definition, p.id = s.serving IS TRUE, p.backfilled, p.standing_still,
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
	exists, err := tx.Exists(ctx, b.Table(name))
	if err != nil {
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
