package publish

import (
	"context"
	"fmt"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// A swap gives a name to the table book.ixd_<id>. The table that had the name becomes book.ixd_<oldID>.
type swap struct {
	old, name string // old is empty if no table is serving
	oldID, id int64
}

// exchange does the swaps and updates the config's views. Readers wait for a moment, and then see all of it.
func exchange(ctx context.Context, tx *pg.Tx, swaps []swap, views []config.View) error {
	if err := lockOutgoing(ctx, tx, swaps); err != nil {
		return err
	}
	// A table that changes its name does so first, so that all that is attached to it speaks of the new name.
	for _, s := range swaps {
		if s.old != "" && s.old != s.name {
			if err := tx.Exec(ctx, "ALTER TABLE "+tx.Public(s.old)+" RENAME TO "+pg.Quote(s.name)); err != nil {
				return fmt.Errorf("renaming %s: %w", s.old, err)
			}
		}
	}
	dependents, err := viewsOn(ctx, tx, pg.Array(swaps, func(s swap) string { return tx.Public(s.name) }))
	if err != nil {
		return fmt.Errorf("listing the views on the tables: %w", err)
	}
	for _, s := range swaps {
		if err := swapTable(ctx, tx, s); err != nil {
			return err
		}
	}
	var usersViews []dependent
	stale := map[string]string{}
	for _, d := range dependents {
		if d.Managed != "" {
			stale[d.Managed] = d.Rebind
		} else {
			usersViews = append(usersViews, d)
		}
	}
	if err := syncViews(ctx, tx, views, stale); err != nil {
		return err
	}
	return rebind(ctx, tx, usersViews)
}

// lockOutgoing locks the views before their tables, as readers do, and so cannot deadlock with readers.
func lockOutgoing(ctx context.Context, tx *pg.Tx, swaps []swap) error {
	var outgoing []string
	for _, s := range swaps {
		store.LockLongName(tx, s.name)
		if s.old != "" {
			outgoing = append(outgoing, tx.Public(s.old))
		}
	}
	dependents, err := viewsOn(ctx, tx, outgoing)
	if err != nil {
		return fmt.Errorf("listing the views on the tables: %w", err)
	}
	if err := rebind(ctx, tx, dependents); err != nil {
		return err
	}
	if err := tx.LockTables(ctx, "ACCESS EXCLUSIVE", outgoing...); err != nil {
		return fmt.Errorf("locking the old tables: %w", err)
	}
	return nil
}

func swapTable(ctx context.Context, tx *pg.Tx, s swap) error {
	var (
		attached   []attachment
		statements []string
	)
	if s.old != "" {
		var err error
		attached, err = attachments(ctx, tx, tx.Public(s.name))
		if err != nil {
			return fmt.Errorf("listing what is attached to %s: %w", s.name, err)
		}
		statements = append(pg.Array(attached, func(a attachment) string { return a.Off }),
			"ALTER TABLE "+tx.Public(s.name)+" RENAME TO "+pg.Quote(store.OwnedName(s.oldID)),
			"ALTER TABLE "+tx.Public(store.OwnedName(s.oldID))+" SET SCHEMA "+pg.Quote(tx.Book))
	}
	statements = append(statements,
		"ALTER TABLE "+store.Aside(tx.DB, s.id)+" SET SCHEMA "+pg.Quote(tx.Schema),
		"ALTER TABLE "+tx.Public(store.OwnedName(s.id))+" RENAME TO "+pg.Quote(s.name))
	if err := tx.Exec(ctx, statements...); err != nil {
		return fmt.Errorf("giving the new table the name %s: %w", s.name, err)
	}
	return attach(ctx, tx, attached)
}
