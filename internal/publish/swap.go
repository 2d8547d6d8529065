package publish

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/pg/attachment"
	"github.com/indexerd/indexerd/internal/store"
)

// A swap gives a name to the table that is aside as the build id.
type swap struct {
	name string
	id   int64
	// old is nil if no table is serving.
	old *outgoing
	// ownsDefaults says that the config gives the columns their defaults.
	ownsDefaults bool
}

// An outgoing table is the serving one, which a swap puts aside.
type outgoing struct {
	name string
	id   int64
	// columns are those that indexerd made, and nullable those of them that it made without NOT NULL.
	columns, nullable []string
}

func outgoingStream(b store.Build) *outgoing {
	if b.ID == 0 {
		return nil
	}
	old := &outgoing{name: b.Definition.Table, id: b.ID, columns: b.Definition.Names()}
	for _, c := range b.Definition.Columns {
		if !c.Required {
			old.nullable = append(old.nullable, c.Name)
		}
	}
	return old
}

func outgoingRollup(db *pg.DB, b *rollup.Build) *outgoing {
	columns, nullable := b.TableColumns(db)
	return &outgoing{name: b.Name, id: b.ID, columns: columns, nullable: nullable}
}

// exchange does the swaps and updates the config's views. Readers wait for a moment, and then see all of it.
func exchange(ctx context.Context, tx *pg.Tx, swaps []swap, views []config.View) error {
	if err := mustBePossible(ctx, tx, swaps); err != nil {
		return err
	}
	if err := lockOutgoing(ctx, tx, swaps); err != nil {
		return err
	}
	// A table that changes its name does so first, so that all that is attached to it speaks of the new name.
	for _, s := range swaps {
		if s.old == nil || s.old.name == s.name {
			continue
		}
		if err := tx.Exec(ctx, "ALTER TABLE "+tx.Public(s.old.name)+" RENAME TO "+pg.Quote(s.name)); err != nil {
			return fmt.Errorf("renaming %s: %w", s.old.name, err)
		}
	}
	dependents, err := viewsOn(ctx, tx, pg.Array(swaps, func(s swap) string { return tx.Public(s.name) }))
	if err != nil {
		return err
	}
	for _, s := range swaps {
		if err := s.replaceTable(ctx, tx); err != nil {
			return err
		}
	}
	if err := updateViews(ctx, tx, views, dependents); err != nil {
		return err
	}
	for _, s := range swaps {
		if s.old == nil {
			continue
		}
		if err := attachment.MustBeFree(ctx, tx, store.Aside(tx.DB, s.old.id), s.old.name); err != nil {
			return err
		}
	}
	return nil
}

// mustBePossible has the refusals that can be known before readers are locked out.
func mustBePossible(ctx context.Context, tx *pg.Tx, swaps []swap) error {
	for _, s := range swaps {
		if s.old == nil {
			continue
		}
		if err := s.mustLoseNoColumn(ctx, tx); err != nil {
			return err
		}
		if err := s.awaitSubscribers(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}

func (s swap) mustLoseNoColumn(ctx context.Context, tx *pg.Tx) error {
	added, err := pg.Collect(ctx, tx, pgx.RowTo[string], `SELECT attname::text FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped AND attname <> ALL ($2::name[])`, tx.Public(s.old.name), s.old.columns)
	if err != nil {
		return fmt.Errorf("listing the columns of %s: %w", s.old.name, err)
	}
	if len(added) > 0 {
		return pg.Permanent("indexerd did not make the column %s of %s and cannot fill it, so the old table goes on serving; "+
			"move its values to a table of your own or compute them in the config, and drop the column", added[0], s.old.name)
	}
	return nil
}

// lockOutgoing locks the views before their tables, as readers do, and so cannot deadlock with readers.
func lockOutgoing(ctx context.Context, tx *pg.Tx, swaps []swap) error {
	var tables []string
	for _, s := range swaps {
		store.LockLongName(tx, s.name)
		if s.old != nil {
			tables = append(tables, tx.Public(s.old.name))
		}
	}
	dependents, err := viewsOn(ctx, tx, tables)
	if err != nil {
		return err
	}
	if err := rebind(ctx, tx, dependents); err != nil {
		return err
	}
	if err := tx.LockTables(ctx, "ACCESS EXCLUSIVE", tables...); err != nil {
		return fmt.Errorf("locking the old tables: %w", err)
	}
	return nil
}

// replaceTable gives the new table the name, and all that users have set on the old one.
func (s swap) replaceTable(ctx context.Context, tx *pg.Tx) error {
	subscribed, err := subscribedPublications(ctx, tx, s.name)
	if err != nil {
		return err
	}
	heir := attachment.Relation{Name: tx.Public(s.name), Prefix: store.OwnedPrefix(s.id), OwnsDefaults: s.ownsDefaults}
	var attached attachment.List
	if s.old != nil {
		attached, err = s.putOldAside(ctx, tx, heir)
		if err != nil {
			return err
		}
	}
	if len(subscribed) > 0 {
		if err := s.resend(ctx, tx, attached.Only(attachment.Publications)); err != nil {
			return err
		}
	}
	err = tx.Exec(ctx,
		"ALTER TABLE "+store.Aside(tx.DB, s.id)+" SET SCHEMA "+pg.Quote(tx.Schema),
		"ALTER TABLE "+tx.Public(store.OwnedName(s.id))+" RENAME TO "+pg.Quote(s.name))
	if err != nil {
		return fmt.Errorf("giving the new table the name %s: %w", s.name, err)
	}
	if s.old == nil {
		return store.Reveal(ctx, tx, s.name)
	}
	if err := attached.Impose(ctx, tx, heir); err != nil {
		return err
	}
	if err := store.Protect(ctx, tx, s.name); err != nil {
		return err
	}
	return store.Hide(ctx, tx, s.old.id, s.name)
}

// putOldAside frees the name, and returns what was attached to the old table.
func (s swap) putOldAside(ctx context.Context, tx *pg.Tx, heir attachment.Relation) (attachment.List, error) {
	old := attachment.Relation{Name: tx.Public(s.name), Nullable: s.old.nullable}
	attached, err := attachment.Of(ctx, tx, old, heir)
	if err != nil {
		return nil, err
	}
	if err := attached.TakeOff(ctx, tx); err != nil {
		return nil, err
	}
	err = tx.Exec(ctx,
		"ALTER TABLE "+old.Name+" RENAME TO "+pg.Quote(store.OwnedName(s.old.id)),
		"ALTER TABLE "+tx.Public(store.OwnedName(s.old.id))+" SET SCHEMA "+pg.Quote(tx.Book))
	if err != nil {
		return nil, fmt.Errorf("putting the old table %s aside: %w", s.name, err)
	}
	return attached, nil
}
