package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// A Kind tells what a leftover is.
type Kind string

// The kinds of leftover.
const (
	KindView       Kind = "view"
	KindRollup     Kind = "rollup"
	KindProjection Kind = "projection"
	KindDataset    Kind = "dataset"
	KindAnswers    Kind = "answers"
	KindStream     Kind = "stream"
	KindWebhook    Kind = "webhook"
	KindSink       Kind = "sink"
)

// A Leftover is data that neither a config nor a running replica uses.
type Leftover struct {
	Kind         Kind
	Name, Detail string
	Bytes        int64
	// ID is a dataset's.
	ID int64
}

// Leftovers lists what Prune would drop.
func Leftovers(ctx context.Context, db *pg.DB, cfg *config.Config) ([]Leftover, error) {
	return pg.Read(ctx, db, "listing what is no longer used", func(ctx context.Context, tx *pg.Tx) ([]Leftover, error) {
		return leftovers(ctx, tx, cfg)
	})
}

// leftovers minds that a webhook's lease has a prefix that its place has not.
func leftovers(ctx context.Context, tx *pg.Tx, cfg *config.Config) ([]Leftover, error) {
	tx.AllowScans()
	return pg.Collect(ctx, tx, pgx.RowToStructByPos[Leftover], tx.SQL(`WITH
		running AS (SELECT job FROM book.leases JOIN book.replicas r ON r.name = owner WHERE heartbeat > now() - $7::interval),
		tables AS NOT MATERIALIZED (SELECT id, dataset, name, kind, (SELECT coalesce(sum(pg_total_relation_size(indrelid)), 0) FROM pg_index WHERE indexrelid IN (
				to_regclass(format('%I.ixd_%s_key', $1::text, id)), to_regclass(format('%I.ixd_%s_key', $2::text, id)))) AS bytes
			FROM (SELECT id, dataset, NULL, NULL FROM book.builds UNION ALL SELECT id, NULL, name, 'rollup' FROM book.rollups
				UNION ALL SELECT t.id, NULL, p.name, 'projection' FROM book.projection_tables t JOIN book.projections p ON p.id = t.build
			) AS builds (id, dataset, name, kind)),
		datasets AS NOT MATERIALIZED (SELECT d.*,
			(SELECT coalesce(sum(pg_column_size(data)), 0) FROM book.segments WHERE dataset = d.id) +
			(SELECT coalesce(sum(pg_column_size(e.*)), 0) FROM book.entries e WHERE dataset = d.id) +
			(SELECT coalesce(sum(bytes), 0) FROM tables WHERE dataset = d.id) AS bytes
			FROM book.datasets d),
		gone AS (SELECT name FROM book.streams s WHERE name <> ALL ($3) AND (name IN (SELECT stream FROM book.datasets) AND name = ANY ($4::text[] || $9::text[] || $10::text[])
			OR name <> ALL ($4 || $9 || $10) AND name NOT IN (TABLE running) AND name NOT IN (SELECT name FROM book.projection_tables)
				AND NOT EXISTS (SELECT FROM book.derived WHERE id IN (s.serving, s.next))))
		SELECT 'view', name, 'not in the config', 0::bigint, 0::bigint FROM book.views WHERE name <> ALL ($5)
		UNION ALL SELECT kind, name, 'not in the config', sum(bytes)::bigint, 0 FROM tables
			WHERE name <> ALL (CASE kind WHEN 'rollup' THEN $4 ELSE $9 END) AND name IS NOT NULL
				AND (name NOT IN (TABLE running) OR name = ANY ($3 || $4 || $9)) GROUP BY kind, name
		UNION ALL SELECT 'dataset', stream, format('retired: heights %s to %s of %s', start, height, left(fetch_key, 80)), bytes::bigint, d.id
			FROM datasets d JOIN book.streams s ON s.name = d.stream
			WHERE s.name NOT IN (TABLE gone) AND NOT EXISTS (SELECT FROM book.builds b WHERE b.dataset = d.id AND b.id IN (s.serving, s.next))
		UNION ALL SELECT 'answers', stream, 'no longer asked for: ' || string_agg(subject, ', ' ORDER BY subject), sum(bytes)::bigint, 0
			FROM (`+store.UnusedAnswers+`) AS unused WHERE stream NOT IN (TABLE gone) GROUP BY stream
		UNION ALL SELECT 'stream', name, 'not in the config: its table and raw records',
			(SELECT coalesce(sum(bytes), 0)::bigint FROM datasets WHERE stream = name) +
			(SELECT coalesce(sum(pg_column_size(a.*)), 0) FROM book.answers a WHERE stream = name), 0 FROM gone
		UNION ALL SELECT 'webhook', reader, 'not in the config: its place in the write log', 0, 0 FROM book.cursors
			WHERE reader NOT LIKE 'sink:%' AND reader <> ALL ($6) AND 'webhook:' || reader NOT IN (TABLE running)
		UNION ALL SELECT 'sink', job, format('not in the config: its place in the write log, with %s changes not sent', coalesce(s.sequence - c.sequence, 0)), 0, 0
			FROM book.cursors c LEFT JOIN book.streams s ON s.name = c.stream, substring(reader FROM '^sink:(.*)') AS job
			WHERE job <> ALL ($8) AND job IS NOT NULL AND reader NOT IN (TABLE running)`),
		tx.Schema, tx.Book,
		pg.Array(cfg.Streams, func(s config.Stream) string { return s.Name }),
		pg.Array(cfg.Rollups, func(r config.Rollup) string { return r.Name }),
		pg.Array(cfg.Views, func(v config.View) string { return v.Name }),
		pg.Array(cfg.Webhooks, func(w config.Webhook) string { return w.Name }),
		supervisor.ReplicaExpiry, cfg.SinkJobs(),
		pg.Array(cfg.Projections, func(p config.Projection) string { return p.Name }),
		projectionTables(cfg))
}

// Prune drops, in one transaction, those of some listed leftovers that still are leftovers.
func Prune(ctx context.Context, s *store.Store, cfg *config.Config, listed []Leftover) error {
	return s.DB.InTx(ctx, "pruning", func(ctx context.Context, tx *pg.Tx) error {
		tx.LockLayout()
		// No stream may bring a dataset back between the listing and the dropping.
		streams := slices.Concat(ofKind(listed, KindDataset), ofKind(listed, KindAnswers), ofKind(listed, KindStream))
		tx.Queue(tx.SQL("SELECT FROM book.streams WHERE name = ANY ($1) ORDER BY name FOR UPDATE"), pg.Array(streams, func(l Leftover) string { return l.Name }))
		found, err := leftovers(ctx, tx, cfg)
		if err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(l Leftover) bool {
			return !slices.ContainsFunc(listed, func(m Leftover) bool { return m.Kind == l.Kind && m.Name == l.Name && m.ID == l.ID })
		})
		if err := dropViews(ctx, tx, ofKind(found, KindView)); err != nil {
			return err
		}
		for _, kind := range []Kind{KindRollup, KindProjection, KindDataset, KindAnswers, KindStream, KindWebhook, KindSink} {
			for _, l := range ofKind(found, kind) {
				if err := drop(ctx, s, tx, cfg, l); err != nil {
					return fmt.Errorf("dropping the %s %s: %w", l.Kind, l.Name, err)
				}
			}
		}
		tx.Queue(tx.SQL("DELETE FROM book.removals WHERE reader NOT IN (SELECT reader FROM book.cursors)"))
		return nil
	})
}

func ofKind(all []Leftover, kind Kind) []Leftover {
	return slices.DeleteFunc(slices.Clone(all), func(l Leftover) bool { return l.Kind != kind })
}

// dropViews drops all in one statement, since views may read each other.
func dropViews(ctx context.Context, tx *pg.Tx, views []Leftover) error {
	if len(views) == 0 {
		return nil
	}
	names := pg.Array(views, func(l Leftover) string { return l.Name })
	tx.Queue(tx.SQL("DELETE FROM book.views WHERE name = ANY ($1)"), names)
	if err := tx.Exec(ctx, "DROP VIEW IF EXISTS "+pg.Join(names, ", ", tx.Public)); err != nil {
		return fmt.Errorf("dropping the views: %w", err)
	}
	return nil
}

func drop(ctx context.Context, s *store.Store, tx *pg.Tx, cfg *config.Config, l Leftover) error {
	switch l.Kind {
	case KindWebhook:
		tx.Queue(tx.SQL("WITH l AS (DELETE FROM book.leases WHERE job = 'webhook:' || $1) DELETE FROM book.cursors WHERE reader = $1"), l.Name)
		return nil
	case KindSink:
		tx.Queue(tx.SQL("WITH l AS (DELETE FROM book.leases WHERE job = $1) DELETE FROM book.cursors WHERE reader = $1"), supervisor.SinkLease(l.Name))
		return nil
	case KindDataset:
		return s.DropDatasets(ctx, tx, l.Name, func(d store.Dataset) bool { return d.ID == l.ID })
	case KindAnswers:
		store.DropUnusedAnswers(tx, l.Name)
		return nil
	case KindRollup:
		builds, err := rollup.LockBuilds(ctx, tx, l.Name)
		if err != nil {
			return err
		}
		for _, b := range builds {
			if err := b.Drop(ctx, tx); err != nil {
				return err
			}
		}
	case KindProjection:
		tables, err := projection.DropAll(ctx, tx, l.Name)
		if err != nil {
			return err
		}
		for _, name := range tables {
			forgetName(tx, cfg, name)
		}
	case KindStream:
		if err := s.DropDatasets(ctx, tx, l.Name, func(store.Dataset) bool { return true }); err != nil {
			return err
		}
		tx.Queue(tx.SQL("DELETE FROM book.metadata WHERE stream = $1"), l.Name)
		store.ForgetAnswers(tx, l.Name, -1)
		tx.Queue(tx.SQL("UPDATE book.streams SET serving = NULL, next = NULL WHERE name = $1"), l.Name)
	}
	forgetName(tx, cfg, l.Name)
	return nil
}

// forgetName drops the write log and lease of a name, unless the config has given it to something of another kind.
func forgetName(tx *pg.Tx, cfg *config.Config, name string) {
	isStream := slices.ContainsFunc(cfg.Streams, func(s config.Stream) bool { return s.Name == name })
	if isStream || slices.Contains(cfg.DerivedNames(), name) || slices.Contains(projectionTables(cfg), name) {
		return
	}
	tx.Queue(tx.SQL(`WITH
		changes AS (DELETE FROM book.changes WHERE stream = $1),
		cursors AS (DELETE FROM book.cursors WHERE stream = $1),
		leases AS (DELETE FROM book.leases WHERE job = $1)
		DELETE FROM book.streams WHERE name = $1`), name)
}
