package deliver

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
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
func (s changeLog) Bookmark(ctx context.Context, reader string) (b Bookmark, err error) {
	b.Reader = reader
	err = s.db.InTx(ctx, "reading the place of "+reader, func(ctx context.Context, tx *pg.Tx) error {
		return tx.Scan(ctx, tx.SQL("SELECT stream, sequence, place, message_id, message, version FROM book.cursors WHERE reader = $1"),
			[]any{reader}, &b.Stream, &b.Sequence, &b.Place, &b.MessageID, &b.Message, &b.version)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return b, nil
	}
	return b, err
}

// SaveBookmark fails with ErrConflict if someone else has saved the bookmark since it was read.
func (s changeLog) SaveBookmark(ctx context.Context, b *Bookmark) error {
	var saved int64
	err := s.db.InTx(ctx, "saving the place of "+b.Reader, func(_ context.Context, tx *pg.Tx) error {
		tx.Tally(&saved, 1, tx.SQL(`INSERT INTO book.cursors AS c (reader, stream, sequence, place, message_id, message, version)
			VALUES ($1, $2, $3, $4, $5, $6, $7::bigint + 1)
			ON CONFLICT (reader) DO UPDATE SET stream = $2, sequence = $3, place = $4, message_id = $5, message = $6, version = $7 + 1
			WHERE c.version = $7`), b.Reader, b.Stream, b.Sequence, b.Place, b.MessageID, b.Message, b.version)
		return nil
	})
	if err != nil {
		return err
	}
	if saved == 0 {
		return store.ErrConflict
	}
	b.version++
	if b.version%vacuumEvery == 0 {
		_ = s.db.Vacuum(ctx, s.db.SQL("book.cursors")) // if it fails, autovacuum will do
	}
	return nil
}

// vacuumEvery is how many messages a reader may leave behind as dead rows. A busy reader writes thousands between two visits of autovacuum.
const vacuumEvery = 32
