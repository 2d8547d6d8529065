package store

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// A Trace is what a put learns of a chain that names keys by their hashes.
type Trace struct {
	// Keys are known from now on, by their hashes.
	Keys map[string]string
	// Untraced holds the newest write of each hash whose key is not known.
	Untraced []source.Write
}

func writeHash(w source.Write) string  { return w.KeyHash }
func writeHeight(w source.Write) int64 { return w.Height }
func writeIndex(w source.Write) int64  { return w.Index }

// trace keeps a hash in book.untraced for as long as its key exists and is not known.
func (c stateChange) trace(t Trace) {
	if len(t.Keys)+len(t.Untraced) == 0 {
		return
	}
	d := c.dataset()
	hashes := slices.Collect(maps.Keys(t.Keys))
	c.tx.Queue(c.tx.SQL("INSERT INTO book.key_hashes (dataset, hash, key) SELECT $1, * FROM unnest($2::text[], $3::bytea[]) ON CONFLICT DO NOTHING"),
		d.ID, hashes, pg.Array(hashes, func(hash string) []byte { return []byte(t.Keys[hash]) }))
	c.tx.Tally(&d.Untraced, -1, c.tx.SQL("DELETE FROM book.untraced WHERE dataset = $1 AND hash = ANY ($2)"),
		d.ID, slices.Concat(hashes, pg.Array(t.Untraced, writeHash)))

	existing := slices.DeleteFunc(slices.Clone(t.Untraced), func(w source.Write) bool { return w.Removed })
	c.tx.Tally(&d.Untraced, 1, c.tx.SQL(`INSERT INTO book.untraced (dataset, hash, height, index)
		SELECT $1, * FROM unnest($2::text[], $3::bigint[], $4::bigint[]) AS w(hash, height, index)
		WHERE NOT EXISTS (SELECT FROM book.key_hashes k WHERE k.dataset = $1 AND k.hash = w.hash)`),
		d.ID, pg.Array(existing, writeHash), pg.Array(existing, writeHeight), pg.Array(existing, writeIndex))
}

// KeysOf returns the known keys among some hashes, by hash.
func (s *Store) KeysOf(ctx context.Context, dataset int64, hashes []string) (map[string]string, error) {
	type known struct {
		Hash string
		Key  []byte
	}
	found, err := pg.Read(ctx, s.DB, "finding keys by their hashes", func(ctx context.Context, tx *pg.Tx) ([]known, error) {
		// One probe a hash, since statistics lag far behind a table that is being loaded.
		return pg.Collect(ctx, tx, pgx.RowToStructByPos[known], tx.SQL(`SELECT k.* FROM unnest($2::text[]) AS h,
			LATERAL (SELECT hash, key FROM book.key_hashes WHERE dataset = $1 AND hash = h LIMIT 1) AS k`), dataset, hashes)
	})
	keys := make(map[string]string, len(found))
	for _, k := range found {
		keys[k.Hash] = string(k.Key)
	}
	return keys, err
}

// UnhashedKeys returns the stored and pending keys whose hashes are not stored, as in a dataset of format 1.
func (s *Store) UnhashedKeys(ctx context.Context, dataset int64) ([]string, error) {
	keys, err := pg.Read(ctx, s.DB, "finding the keys that have no hash", func(ctx context.Context, tx *pg.Tx) ([][]byte, error) {
		tx.AllowScans()
		return pg.Collect(ctx, tx, pgx.RowTo[[]byte], tx.SQL(`SELECT key FROM book.entries WHERE dataset = $1
			UNION ALL SELECT key FROM book.pending WHERE dataset = $1
			EXCEPT SELECT key FROM book.key_hashes WHERE dataset = $1`), dataset)
	})
	return pg.Array(keys, func(key []byte) string { return string(key) }), err
}

// Untraced returns the last write of each key that exists on the chain and is not known.
func (s *Store) Untraced(ctx context.Context, dataset int64) ([]source.Write, error) {
	scan := func(row pgx.CollectableRow) (w source.Write, err error) {
		err = row.Scan(&w.KeyHash, &w.Height, &w.Index)
		return w, err
	}
	return pg.Read(ctx, s.DB, "reading the untraced writes", func(ctx context.Context, tx *pg.Tx) ([]source.Write, error) {
		return pg.Collect(ctx, tx, scan, tx.SQL("SELECT hash, height, index FROM book.untraced WHERE dataset = $1"), dataset)
	})
}
