package store

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
)

// syncViews makes the config's views as it defines them. stale holds those whose tables have
// just been replaced, each with the SQL that defines it as it was. A view whose tables are
// not all there yet is left for the stream that brings the last one.
func (t *tx) syncViews(ctx context.Context, views []config.View, stale map[string]string) error {
	defined, err := t.definedViews(ctx)
	if err != nil {
		return err
	}
	s := viewSync{tx: t, stale: stale, defined: defined, detached: map[string][]attachment{}}
	// No chain of views is longer than their number.
	for progress, passes := true, len(views); progress && passes > 0; passes-- {
		progress = false
		for _, view := range views {
			if s.defined[view.Name] == view.SQL && stale[view.Name] == "" {
				continue
			}
			err := s.define(ctx, view)
			if err != nil && !hasCode(err, codeBadSQL) {
				return err
			}
			if progress = progress || err == nil; err != nil {
				slog.Debug("a view waits for its tables", "view", view.Name, "reason", err)
			}
		}
	}
	return s.keepOrDropStale(ctx)
}

// definedViews returns the SQL of the config's views that exist, by name.
func (t *tx) definedViews(ctx context.Context) (defined map[string]string, err error) {
	err = t.scan(ctx, t.sql(`SELECT coalesce(jsonb_object_agg(name, sql), '{}') FROM book.views
		WHERE to_regclass(format('%I.%I', $1::text, name)) IS NOT NULL`), []any{t.schema}, &defined)
	return defined, err
}

type viewSync struct {
	*tx
	stale, defined map[string]string
	// detached holds the grants of views that had to be dropped.
	detached map[string][]attachment
}

func (s *viewSync) define(ctx context.Context, view config.View) error {
	name := s.public(view.Name)
	create := func() error { return s.run(ctx, "CREATE OR REPLACE VIEW "+name+" AS "+view.SQL) }
	if _, exists := s.defined[view.Name]; !exists {
		if err := s.mustBeFree(ctx, view.Name); err != nil {
			return err
		}
	}
	err := s.try(ctx, create)
	// The SQL is right, but its columns have changed.
	if hasCode(err, codeViewMismatch) {
		if err = s.drop(ctx, view.Name); err == nil {
			err = create()
		}
	}
	if err != nil {
		return err
	}
	s.queue(s.sql("INSERT INTO book.views VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET sql = $2"), view.Name, view.SQL)
	s.defined[view.Name] = view.SQL
	delete(s.stale, view.Name)
	// A view that reads this one may select all its columns.
	readers, err := s.dependents(ctx, []string{name})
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
	return s.attach(ctx, attached)
}

// drop drops one of the config's views, and those of them that read it.
func (s *viewSync) drop(ctx context.Context, view string) error {
	name := s.public(view)
	dependents, err := s.dependents(ctx, []string{name})
	if err != nil {
		return err
	}
	for _, d := range dependents {
		if _, exists := s.defined[d.Managed]; d.Managed == view || (d.Managed != "" && !exists) {
			continue
		}
		if d.Managed == "" {
			return permanent("the view %s reads the view %s, whose columns are to change; drop it, and create it again afterwards", d.Name, name)
		}
		if err := s.drop(ctx, d.Managed); err != nil {
			return err
		}
	}
	if s.detached[view], err = s.attachments(ctx, name); err != nil {
		return err
	}
	delete(s.defined, view)
	delete(s.stale, view)
	s.queue(s.sql("DELETE FROM book.views WHERE name = $1"), view)
	return s.run(ctx, "DROP VIEW "+name)
}

// keepOrDropStale deals with views that cannot have their new SQL yet, or have left the config.
func (s *viewSync) keepOrDropStale(ctx context.Context) error {
	for _, view := range slices.Sorted(maps.Keys(s.stale)) {
		if s.stale[view] == "" {
			continue
		}
		err := s.try(ctx, func() error { return s.run(ctx, s.stale[view]) })
		if hasCode(err, codeBadSQL) {
			err = s.drop(ctx, view)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
