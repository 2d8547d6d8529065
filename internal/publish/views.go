package publish

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// Views makes the views as the config in force defines them, as far as their tables exist.
func (p Publisher) Views(ctx context.Context) error {
	views := p.InForce().Views
	if len(views) == 0 {
		return nil
	}
	db := p.Store.DB
	defined, err := pg.Read(ctx, db, "listing the views", definedViews)
	if err != nil || !slices.ContainsFunc(views, func(view config.View) bool { return defined[view.Name] != view.SQL }) {
		return err
	}
	return p.rearrange(ctx, "", "updating the views", nil, func(ctx context.Context, tx *pg.Tx) error {
		return syncViews(ctx, tx, p.InForce().Views, map[string]string{})
	})
}

// syncViews makes the config's views as it defines them. stale holds those whose tables have
// just been replaced, each with the SQL that defines it as it was. A view whose tables are
// not all there yet is left for the job that brings the last one.
func syncViews(ctx context.Context, tx *pg.Tx, views []config.View, stale map[string]string) error {
	defined, err := definedViews(ctx, tx)
	if err != nil {
		return err
	}
	s := viewSync{tx: tx, stale: stale, defined: defined, detached: map[string][]attachment{}}
	// No chain of views is longer than their number.
	for progress, passes := true, len(views); progress && passes > 0; passes-- {
		progress = false
		for _, view := range views {
			if s.defined[view.Name] == view.SQL && stale[view.Name] == "" {
				continue
			}
			err := s.define(ctx, view)
			if err != nil && !pg.HasCode(err, pg.CodeBadSQL) {
				return fmt.Errorf("defining the view %s: %w", view.Name, err)
			}
			progress = progress || err == nil
			if err != nil {
				slog.Debug("a view waits for its tables", "view", view.Name, "reason", err)
			}
		}
	}
	return s.keepOrDropStale(ctx)
}

// definedViews returns the SQL of the config's views that exist, by name.
func definedViews(ctx context.Context, tx *pg.Tx) (defined map[string]string, err error) {
	err = tx.Scan(ctx, tx.SQL(`SELECT coalesce(jsonb_object_agg(name, sql), '{}') FROM book.views
		WHERE to_regclass(format('%I.%I', $1::text, name)) IS NOT NULL`), []any{tx.Schema}, &defined)
	return defined, err
}

type viewSync struct {
	tx             *pg.Tx
	stale, defined map[string]string
	// detached holds the grants of views that had to be dropped.
	detached map[string][]attachment
}

func (s *viewSync) define(ctx context.Context, view config.View) error {
	name := s.tx.Public(view.Name)
	create := func() error { return s.tx.Exec(ctx, "CREATE OR REPLACE VIEW "+name+" AS "+view.SQL) }
	if s.defined[view.Name] == "" {
		if err := store.ReserveName(ctx, s.tx, view.Name); err != nil {
			return err
		}
	}
	err := s.tx.Savepoint(ctx, create)
	// The SQL is right, but its columns have changed.
	if pg.HasCode(err, pg.CodeViewMismatch) {
		if err := s.drop(ctx, view.Name); err != nil {
			return err
		}
		err = create()
	}
	if err != nil {
		return err
	}
	s.tx.Queue(s.tx.SQL("INSERT INTO book.views VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET sql = $2"), view.Name, view.SQL)
	s.defined[view.Name] = view.SQL
	delete(s.stale, view.Name)
	// A view that reads this one may select all its columns.
	readers, err := viewsOn(ctx, s.tx, []string{name})
	if err != nil {
		return err
	}
	for _, reader := range readers {
		if reader.Managed != "" && reader.Managed != view.Name && s.stale[reader.Managed] == "" {
			s.stale[reader.Managed] = reader.Rebind
		}
	}
	attached := s.detached[view.Name]
	delete(s.detached, view.Name)
	return attach(ctx, s.tx, attached)
}

// drop drops one of the config's views, and those of them that read it.
func (s *viewSync) drop(ctx context.Context, view string) error {
	name := s.tx.Public(view)
	dependents, err := viewsOn(ctx, s.tx, []string{name})
	if err != nil {
		return err
	}
	for _, d := range dependents {
		alreadyDropped := d.Managed != "" && s.defined[d.Managed] == ""
		if d.Managed == view || alreadyDropped {
			continue
		}
		if d.Managed == "" {
			return pg.Permanent("the view %s reads the view %s, whose columns are to change; drop it, and create it again afterwards", d.Name, name)
		}
		if err := s.drop(ctx, d.Managed); err != nil {
			return err
		}
	}
	s.detached[view], err = attachments(ctx, s.tx, name)
	if err != nil {
		return err
	}
	delete(s.defined, view)
	delete(s.stale, view)
	s.tx.Queue(s.tx.SQL("DELETE FROM book.views WHERE name = $1"), view)
	return s.tx.Exec(ctx, "DROP VIEW "+name)
}

// keepOrDropStale deals with views that cannot have their new SQL yet, or have left the config.
func (s *viewSync) keepOrDropStale(ctx context.Context) error {
	for _, view := range slices.Sorted(maps.Keys(s.stale)) {
		if s.stale[view] == "" {
			continue
		}
		err := s.tx.Savepoint(ctx, func() error { return s.tx.Exec(ctx, s.stale[view]) })
		if pg.HasCode(err, pg.CodeBadSQL) {
			err = s.drop(ctx, view)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
