package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// A Bookmark is a durable reader's place in the write log. No change after its Sequence is trimmed.
type Bookmark struct {
	Reader, Stream string
	Sequence       int64
	// Place is the reader's own note of the rest.
	Place string
	// Message leads up to that place, and is yet to be acknowledged. It is kept so that a retry, by any replica, is the same message.
	MessageID string
	Message   []byte

	version int64
}

// Bookmark returns a reader's bookmark. One that was never saved has only the Reader.
func (s *Store) Bookmark(ctx context.Context, reader string) (b Bookmark, err error) {
	b.Reader = reader
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		return t.scan(ctx, t.sql("SELECT stream, sequence, place, message_id, message, version FROM book.cursors WHERE reader = $1"),
			[]any{reader}, &b.Stream, &b.Sequence, &b.Place, &b.MessageID, &b.Message, &b.version)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return b, nil
	}
	return b, err
}

// SaveBookmark fails with ErrConflict if someone else has saved the bookmark since it was read.
func (s *Store) SaveBookmark(ctx context.Context, b *Bookmark) error {
	var saved int64
	err := s.inTx(ctx, "", func(_ context.Context, t *tx) error {
		t.tally(&saved, 1, t.sql(`INSERT INTO book.cursors AS c (reader, stream, sequence, place, message_id, message, version)
			VALUES ($1, $2, $3, $4, $5, $6, $7::bigint + 1)
			ON CONFLICT (reader) DO UPDATE SET stream = $2, sequence = $3, place = $4, message_id = $5, message = $6, version = $7 + 1
			WHERE c.version = $7`), b.Reader, b.Stream, b.Sequence, b.Place, b.MessageID, b.Message, b.version)
		return nil
	})
	if err != nil {
		return err
	}
	if saved == 0 {
		return ErrConflict
	}
	if b.version++; b.version%vacuumEvery == 0 {
		s.vacuumBookmarks(ctx)
	}
	return nil
}

// vacuumEvery is how many messages a reader may leave behind as dead rows.
const vacuumEvery = 32

// vacuumBookmarks frees the space of old messages, of which a busy reader writes thousands between two visits of autovacuum.
func (s *Store) vacuumBookmarks(ctx context.Context) {
	ctx, cancel := s.briefly(ctx)
	defer cancel()
	_, _ = s.pool.Exec(ctx, s.sql("VACUUM (SKIP_LOCKED, TRUNCATE false) book.cursors")) // if it fails, autovacuum will do
}
