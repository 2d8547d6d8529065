package store

import (
	"context"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// PendingKeys returns the first pending records of a state stream, in the order of their keys.
func (s *Store) PendingKeys(ctx context.Context, dataset int64, limit int) ([]source.Raw, error) {
	return pg.Read(ctx, s.DB, "reading the pending keys", func(ctx context.Context, tx *pg.Tx) ([]source.Raw, error) {
		return pg.CollectPage(ctx, tx, scanPendingKey,
			tx.SQL("SELECT key, height, index, time, data FROM book.pending WHERE dataset = $1 ORDER BY key LIMIT $2"), dataset, limit)
	})
}
