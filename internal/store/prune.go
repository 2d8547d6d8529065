package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
)

// A Leftover is data that neither a config nor a running replica uses.
type Leftover struct {
	// Kind is view, rollup, dataset, stream or webhook.
	Kind, Name, Detail string
	Bytes              int64
	// ID is a dataset's or a rollup's.
	ID int64
}

// Leftovers lists what Prune would drop.
func (s *Store) Leftovers(ctx context.Context, cfg *config.Config) (found []Leftover, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) (err error) {
		found, err = t.leftovers(ctx, cfg)
		return err
	})
	return found, err
}

func (t *tx) leftovers(ctx context.Context, cfg *config.Config) ([]Leftover, error) {
	t.allowScans()
	return collect(ctx, t, pgx.RowToStructByPos[Leftover], t.sql(`WITH
		running AS (SELECT job FROM book.leases JOIN book.replicas r ON r.name = owner WHERE heartbeat > now() - $7::interval),
		gone AS (SELECT * FROM book.streams WHERE name <> ALL ($3) AND name NOT IN (TABLE running)),
		sized AS NOT MATERIALIZED (SELECT d.*,
			coalesce((SELECT sum(pg_column_size(data)) FROM book.segments WHERE dataset = d.id), 0) +
			coalesce((SELECT sum(pg_column_size(e.*)) FROM book.entries e WHERE dataset = d.id), 0) +
			coalesce((SELECT sum(pg_total_relation_size(indrelid)) FROM book.builds b JOIN pg_index ON indexrelid IN (
				to_regclass(format('%I.ixd_%s_key', $1::text, b.id)), to_regclass(format('%I.ixd_%s_key', $2::text, b.id))) WHERE b.dataset = d.id), 0) AS bytes
			FROM book.datasets d)
		SELECT 'view', name, 'not in the config', 0::bigint, 0::bigint FROM book.views WHERE name <> ALL ($5)
		UNION ALL SELECT 'rollup', name, 'not in the config', coalesce(pg_total_relation_size(to_regclass(format('%I.%I', $1::text, name))), 0), id
			FROM book.rollups WHERE name <> ALL ($4) AND NOT streams && ARRAY(TABLE running)
		UNION ALL SELECT 'dataset', stream, format('retired: heights %s to %s of %s', start, height, left(fetch_key, 80)), bytes::bigint, d.id
			FROM sized d JOIN book.streams s ON s.name = d.stream
			WHERE s.name NOT IN (SELECT name FROM gone) AND NOT EXISTS (SELECT FROM book.builds b WHERE b.dataset = d.id AND b.id IN (s.serving, s.next))
		UNION ALL SELECT 'stream', name, 'not in the config: its table and raw records', (SELECT coalesce(sum(bytes), 0)::bigint FROM sized WHERE stream = name), 0 FROM gone
		UNION ALL SELECT 'webhook', reader, 'not in the config: its place in the write log', 0, 0 FROM book.cursors
			WHERE reader <> ALL ($6) AND reader NOT IN (TABLE running)`),
		t.schema, t.book,
		each(cfg.Streams, func(s config.Stream) string { return s.Name }),
		each(cfg.Rollups, func(r config.Rollup) string { return r.Name }),
		each(cfg.Views, func(v config.View) string { return v.Name }),
		each(cfg.Webhooks, func(w config.Webhook) string { return "webhook:" + w.Name }),
		ReplicaExpiry)
}

// Prune drops, in one transaction, those of some listed leftovers that still are leftovers.
func (s *Store) Prune(ctx context.Context, cfg *config.Config, listed []Leftover) error {
	return s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		t.lockLayout()
		// No stream may bring a dataset back between the listing and the dropping.
		t.queue(t.sql("SELECT FROM book.streams WHERE name = ANY ($1) FOR UPDATE"), each(listed, func(l Leftover) string { return l.Name }))
		found, err := t.leftovers(ctx, cfg)
		if err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(l Leftover) bool {
			return !slices.ContainsFunc(listed, func(m Leftover) bool { return m.Kind == l.Kind && m.Name == l.Name && m.ID == l.ID })
		})
		// Views may read each other, so they go together.
		views := slices.DeleteFunc(slices.Clone(found), func(l Leftover) bool { return l.Kind != "view" })
		if len(views) > 0 {
			if err := t.run(ctx, "DROP VIEW IF EXISTS "+join(views, ", ", func(l Leftover) string { return t.public(l.Name) })); err != nil {
				return err
			}
		}
		for _, kind := range []string{"view", "rollup", "dataset", "stream", "webhook"} {
			for _, l := range found {
				if l.Kind != kind {
					continue
				}
				if err := t.drop(ctx, l); err != nil {
					return fmt.Errorf("dropping the %s %s: %w", l.Kind, l.Name, err)
				}
			}
		}
		return nil
	})
}

func (t *tx) drop(ctx context.Context, l Leftover) error {
	switch l.Kind {
	case "view":
		t.queue(t.sql("DELETE FROM book.views WHERE name = $1"), l.Name)
	case "webhook":
		t.queue(t.sql("WITH l AS (DELETE FROM book.leases WHERE job = $1) DELETE FROM book.cursors WHERE reader = $1"), l.Name)
	case "rollup":
		t.queue(t.sql(`WITH r AS (DELETE FROM book.rollups WHERE name = $1 RETURNING streams)
			UPDATE book.streams SET layout = layout + 1 WHERE name IN (SELECT unnest(streams) FROM r)`), l.Name)
		return t.dropOwned(ctx, l.Name, l.ID)
	case "dataset":
		return t.dropDatasets(ctx, l.Name, func(d Dataset) bool { return d.ID == l.ID })
	case "stream":
		return t.dropStream(ctx, l.Name)
	}
	return nil
}

// dropOwned drops a table, unless someone has put their own in its place.
func (t *tx) dropOwned(ctx context.Context, name string, id int64) error {
	if owned, err := t.owns(ctx, name, id); !owned || err != nil {
		return err
	}
	return t.run(ctx, "DROP TABLE "+t.public(name))
}

func (t *tx) dropStream(ctx context.Context, stream string) error {
	st, err := t.loadForWriting(ctx, stream)
	if err == nil {
		err = t.dropOwned(ctx, st.Serving.Definition.Table, st.Serving.ID)
	}
	if err != nil {
		return err
	}
	for _, r := range st.rollups {
		t.freeze(r)
	}
	t.queue(t.sql(`WITH m AS (DELETE FROM book.metadata WHERE stream = $1), c AS (DELETE FROM book.changes WHERE stream = $1),
		r AS (DELETE FROM book.cursors WHERE stream = $1), l AS (DELETE FROM book.leases WHERE job = $1)
		DELETE FROM book.streams WHERE name = $1`), stream)
	return t.dropDatasets(ctx, stream, func(Dataset) bool { return true })
}

func (t *tx) dropDatasets(ctx context.Context, stream string, doomed func(Dataset) bool) error {
	builds, err := t.builds(ctx, stream)
	if err != nil {
		return err
	}
	builds = slices.DeleteFunc(builds, func(b Build) bool { return !doomed(b.Dataset) })
	for _, b := range builds {
		if err := t.dropBuild(ctx, b.ID); err != nil {
			return err
		}
	}
	t.queue(t.sql(`WITH g AS (DELETE FROM book.segments WHERE dataset = ANY ($1)), s AS (DELETE FROM book.seals WHERE dataset = ANY ($1)),
		e AS (DELETE FROM book.entries WHERE dataset = ANY ($1)), p AS (DELETE FROM book.pending WHERE dataset = ANY ($1))
		DELETE FROM book.datasets WHERE id = ANY ($1)`), each(builds, func(b Build) int64 { return b.Dataset.ID }))
	return nil
}
