package store

import (
	"context"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// Recall returns a stream's stored metadata, and stores what it has to fetch.
func (s *Store) Recall(stream string, refresh bool) source.Recall {
	return func(ctx context.Context, name string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
		content, err := s.Metadata(ctx, stream, name)
		if err != nil || (content != nil && !refresh) {
			return content, err
		}
		content, err = fetch(ctx)
		if err != nil {
			return nil, err
		}
		// Of two replicas that race, the first decides.
		err = s.DB.InTx(ctx, "storing "+name, func(ctx context.Context, tx *pg.Tx) error {
			return tx.Scan(ctx, tx.SQL(`INSERT INTO book.metadata AS m VALUES ($1, $2, coalesce($3, ''::bytea)) ON CONFLICT (stream, name)
				DO UPDATE SET content = CASE WHEN $4 THEN excluded.content ELSE m.content END RETURNING content`), []any{stream, name, content, refresh}, &content)
		})
		return content, err
	}
}

// Metadata returns what Recall has stored, or nil.
func (s *Store) Metadata(ctx context.Context, stream, name string) (content []byte, err error) {
	err = s.DB.InTx(ctx, "reading the stored "+name, func(ctx context.Context, tx *pg.Tx) error {
		return tx.Scan(ctx, tx.SQL("SELECT (SELECT content FROM book.metadata WHERE stream = $1 AND name = $2)"), []any{stream, name}, &content)
	})
	return content, err
}
