package publish

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/pg/attachment"
	"github.com/indexerd/indexerd/internal/store"
)

// Views makes the views as the config in force defines them, as far as their tables exist.
func (p Publisher) Views(ctx context.Context) error {
	views := p.InForce().Views
	if len(views) == 0 {
		return nil
	}
	defined, err := pg.Read(ctx, p.Store.DB, "listing the views", definedViews)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(views, func(view config.View) bool { return defined[view.Name] != view.SQL }) {
		return nil
	}
	return p.rearrange(ctx, "", "updating the views", nil, func(ctx context.Context, tx *pg.Tx) error {
		return updateViews(ctx, tx, p.InForce().Views, nil)
	})
}

// updateViews makes the config's views as it defines them, and rebinds the dependents of tables that have just been replaced.
// A view whose tables are not all there yet is left for the job that brings the last table.
func updateViews(ctx context.Context, tx *pg.Tx, views []config.View, dependents []dependent) error {
	defined, err := definedViews(ctx, tx)
	if err != nil {
		return fmt.Errorf("listing the views: %w", err)
	}
	u := viewUpdate{tx: tx, defined: defined, stale: map[string]string{}}
	var usersViews []dependent
	for _, d := range dependents {
		if d.Managed != "" {
			u.stale[d.Managed] = d.Rebind
		} else {
			usersViews = append(usersViews, d)
		}
	}
	// No chain of views is longer than their number.
	for range views {
		progress, err := u.defineOutdated(ctx, views)
		if err != nil {
			return err
		}
		if !progress {
			break
		}
	}
	if err := u.keepOrDropStale(ctx); err != nil {
		return err
	}
	return rebind(ctx, tx, usersViews)
}

// definedViews returns the SQL of the config's views that exist, by name.
func definedViews(ctx context.Context, tx *pg.Tx) (defined map[string]string, err error) {
	err = tx.Scan(ctx, tx.SQL(`SELECT coalesce(jsonb_object_agg(name, sql), '{}') FROM book.views
		WHERE to_regclass(format('%I.%I', $1::text, name)) IS NOT NULL`), []any{tx.Schema}, &defined)
	return defined, err
}

// A viewUpdate is one transaction's work on the config's views.
type viewUpdate struct {
	tx *pg.Tx
	// defined holds the config's SQL for each view that exists.
	defined map[string]string
	// stale holds the views that read something which has been replaced, each with the SQL that defines it as it was.
	stale map[string]string
}

// defineOutdated tries each view that is not as the config has it, and reports whether any could be defined.
func (u *viewUpdate) defineOutdated(ctx context.Context, views []config.View) (progress bool, err error) {
	for _, view := range views {
		if u.defined[view.Name] == view.SQL && u.stale[view.Name] == "" {
			continue
		}
		defined, err := u.define(ctx, view)
		if err != nil {
			return false, fmt.Errorf("defining the view %s: %w", view.Name, err)
		}
		progress = progress || defined
	}
	return progress, nil
}

// define reports false for a view that has to wait for its tables.
func (u *viewUpdate) define(ctx context.Context, view config.View) (bool, error) {
	tx := u.tx
	statement, complete, err := selectOf(ctx, tx, tx.Schema, view)
	if err != nil || !complete {
		return false, err
	}
	if u.defined[view.Name] == "" {
		if err := store.ReserveName(ctx, tx, view.Name); err != nil {
			return false, err
		}
	}
	relation := u.relation(view.Name)
	attached, err := attachment.Of(ctx, tx, relation, relation)
	if err != nil {
		return false, err
	}
	create := "CREATE OR REPLACE VIEW " + relation.Name + " AS " + statement
	err = tx.Savepoint(ctx, func() error { return tx.Exec(ctx, create) })
	switch {
	case pg.HasCode(err, pg.CodeViewMismatch): // the SQL is right, but its columns have changed
		if err := u.drop(ctx, view.Name); err != nil {
			return false, err
		}
		err = tx.Exec(ctx, create)
	case pg.HasCode(err, pg.CodeBadSQL) && !pg.HasCode(err, pg.CodeNoPrivilege):
		slog.Debug("a view waits for its tables", "view", view.Name, "reason", err)
		return false, nil
	case err == nil:
		err = attached.Only(attachment.Options).PutOn(ctx, tx, relation)
	}
	if err != nil {
		return false, err
	}
	if err := u.restoreAttachments(ctx, view.Name); err != nil {
		return false, err
	}
	if err := store.Protect(ctx, tx, view.Name); err != nil {
		return false, err
	}
	tx.Queue(tx.SQL("INSERT INTO book.views VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET sql = $2"), view.Name, view.SQL)
	u.defined[view.Name] = view.SQL
	delete(u.stale, view.Name)
	return true, u.markReadersStale(ctx, view.Name)
}

func (u *viewUpdate) relation(view string) attachment.Relation {
	return attachment.Relation{Name: u.tx.Public(view)}
}

// restoreAttachments gives a view what users had set on it, if it had to be dropped in this transaction or an earlier one.
func (u *viewUpdate) restoreAttachments(ctx context.Context, view string) error {
	saved, err := pg.Collect(ctx, u.tx, pgx.RowTo[attachment.List], u.tx.SQL("DELETE FROM book.dropped_views WHERE name = $1 RETURNING attachments"), view)
	if err != nil || len(saved) == 0 {
		return err
	}
	return saved[0].Impose(ctx, u.tx, u.relation(view))
}

// markReadersStale has the config's views on a view defined again, since they may select all its columns.
func (u *viewUpdate) markReadersStale(ctx context.Context, view string) error {
	readers, err := viewsOn(ctx, u.tx, []string{u.tx.Public(view)})
	for _, reader := range readers {
		if reader.Managed != "" && reader.Managed != view && u.stale[reader.Managed] == "" {
			u.stale[reader.Managed] = reader.Rebind
		}
	}
	return err
}

// drop drops one of the config's views, and those of the config's that read it. What users have set on each is saved.
func (u *viewUpdate) drop(ctx context.Context, view string) error {
	tx, relation := u.tx, u.relation(view)
	dependents, err := viewsOn(ctx, tx, []string{relation.Name})
	if err != nil {
		return err
	}
	for _, d := range dependents {
		if d.Managed == "" {
			return pg.Permanent("the view %s reads the view %s, whose columns are to change; drop it, and create it again afterwards", d.Name, relation.Name)
		}
		alreadyDropped := u.defined[d.Managed] == ""
		if d.Managed == view || alreadyDropped {
			continue
		}
		if err := u.drop(ctx, d.Managed); err != nil {
			return err
		}
	}
	attached, err := attachment.Of(ctx, tx, relation, relation)
	if err != nil {
		return err
	}
	delete(u.defined, view)
	delete(u.stale, view)
	tx.Queue(tx.SQL("DELETE FROM book.views WHERE name = $1"), view)
	tx.Queue(tx.SQL("INSERT INTO book.dropped_views VALUES ($1, $2)"), view, attached)
	err = tx.Exec(ctx, "DROP VIEW "+relation.Name)
	if pg.HasCode(err, pg.CodeDependents) {
		return pg.Permanent("the columns of the view %s are to change; drop what depends on it, and create that again afterwards: %w", relation.Name, err)
	}
	return err
}

// keepOrDropStale deals with views that cannot have their new SQL yet, or have left the config.
func (u *viewUpdate) keepOrDropStale(ctx context.Context) error {
	for _, view := range slices.Sorted(maps.Keys(u.stale)) {
		asItWas, exists := u.stale[view]
		if !exists {
			continue // it was dropped with a view that it reads
		}
		err := u.tx.Savepoint(ctx, func() error { return u.tx.Exec(ctx, asItWas) })
		if pg.HasCode(err, pg.CodeBadSQL) {
			err = u.drop(ctx, view)
		}
		if err != nil {
			return fmt.Errorf("keeping the view %s: %w", view, err)
		}
	}
	return nil
}
