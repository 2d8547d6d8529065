package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// indexedKey returns the key under which a record is stored. A key that no index could hold is cut, and made unique by its hash.
func indexedKey(key string) []byte {
	if len(key) <= table.MaxKeyBytes {
		return []byte(key)
	}
	hash := sha256.Sum256([]byte(key))
	return append([]byte(key[:table.MaxKeyBytes]), hash[:]...)
}

func entryKey(r source.Raw) []byte { return indexedKey(r.Key) }

func insertEntries(ctx context.Context, tx *pg.Tx, dataset int64, records []source.Raw) error {
	if len(records) == 0 {
		return nil
	}
	const columns, usualHead, null = 6, 80, -1
	pieces := make([][]byte, 0, 2*len(records))
	free := make([]byte, 0, usualHead*len(records))
	for _, r := range records {
		head := binary.BigEndian.AppendUint16(free, columns)
		for _, n := range [...]int64{dataset, r.Height, r.Index} {
			head = table.AppendInt64(head, n)
		}
		if len(r.Key) > table.MaxKeyBytes {
			key := entryKey(r)
			head = append(table.AppendLength(head, len(key)), key...)
			head = append(table.AppendLength(head, len(r.Key)), r.Key...)
		} else {
			head = append(table.AppendLength(head, len(r.Key)), r.Key...)
			head = table.AppendLength(head, null)
		}
		if r.Deleted {
			head = table.AppendLength(head, null)
			pieces = append(pieces, head)
		} else {
			head = table.AppendLength(head, len(r.Data))
			pieces = append(pieces, head, r.Data)
		}
		free = head[len(head):]
	}
	if _, err := tx.CopyIn(ctx, tx.SQL("book.entries (dataset, height, index, key, long_key, data)"), pieces); err != nil {
		return fmt.Errorf("storing raw values: %w", err)
	}
	return nil
}

func scanEntry(row pgx.CollectableRow) (r source.Raw, err error) {
	var key []byte
	err = row.Scan(&key, &r.Height, &r.Index, &r.Data)
	r.Key = string(key)
	r.Deleted = r.Data == nil
	return r, err
}

// Entries returns the stored records of those keys that have one, deleted ones included.
func (s *Store) Entries(ctx context.Context, dataset int64, keys []string) ([]source.Raw, error) {
	return pg.Read(ctx, s.DB, "reading the stored state", func(ctx context.Context, tx *pg.Tx) ([]source.Raw, error) {
		return readEntries(ctx, tx, dataset, pg.Array(keys, indexedKey))
	})
}

func readEntries(ctx context.Context, tx *pg.Tx, dataset int64, keys [][]byte) ([]source.Raw, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	// One probe a key: statistics lag far behind a table that is being loaded, and would suggest a scan.
	// A first listing comes in the order of its keys, so one look at their range spares it all the probes.
	records, err := pg.Collect(ctx, tx, scanEntry, tx.SQL(`SELECT e.* FROM unnest($2::bytea[]) AS k,
		LATERAL (SELECT coalesce(long_key, key), height, index, data FROM book.entries WHERE dataset = $1 AND key = k LIMIT 1) AS e
		WHERE EXISTS (SELECT FROM book.entries WHERE dataset = $1 AND key BETWEEN $3 AND $4)`),
		dataset, keys, slices.MinFunc(keys, bytes.Compare), slices.MaxFunc(keys, bytes.Compare))
	if err != nil {
		return nil, fmt.Errorf("looking up keys: %w", err)
	}
	return records, nil
}

// EntriesAfter returns the next records that are not deleted, in the order of their keys: up to limit,
// and with data no more than make a batch. Without data, their Data is empty.
func (s *Store) EntriesAfter(ctx context.Context, dataset int64, after string, limit int, withData bool) ([]source.Raw, error) {
	return pg.Read(ctx, s.DB, "reading the stored state", func(ctx context.Context, tx *pg.Tx) ([]source.Raw, error) {
		return entriesAfter(ctx, tx, dataset, after, limit, withData)
	})
}

func entriesAfter(ctx context.Context, tx *pg.Tx, dataset int64, after string, limit int, withData bool) ([]source.Raw, error) {
	records, err := pg.CollectPage(ctx, tx, scanEntry, tx.SQL(`SELECT coalesce(long_key, key), height, index, data FROM (
			SELECT *, sum(length(data)) OVER (ORDER BY key) - length(data) AS before FROM (
				SELECT key, long_key, height, index, CASE WHEN $4 THEN data ELSE '' END AS data FROM book.entries
				WHERE dataset = $1 AND key > $2 AND data IS NOT NULL ORDER BY key LIMIT $3) AS page
		) AS sized WHERE before < $5 ORDER BY key`), dataset, indexedKey(after), limit, withData, source.MaxBatchBytes)
	if err != nil {
		return nil, fmt.Errorf("listing keys: %w", err)
	}
	return records, nil
}
