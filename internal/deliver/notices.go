package deliver

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
)

// A Notice names the last change of a stream or rollup.
type Notice struct {
	Stream   string `json:"stream"`
	Sequence int64  `json:"sequence"`
}

// Notices returns the last change of every stream and rollup.
func (s changeLog) Notices(ctx context.Context) (notices []Notice, err error) {
	batch := &pgx.Batch{}
	pg.Gather(batch.Queue(s.db.SQL("SELECT name, sequence FROM book.streams")), &notices, pgx.RowToStructByPos[Notice])
	err = s.db.Control(ctx, "polling for commits", batch)
	return notices, err
}

// Listen passes on the notices of commits until its connection fails or ctx ends.
func (s changeLog) Listen(ctx context.Context, heard func(Notice)) error {
	return s.db.Listen(ctx, s.db.Book, func(payload string) {
		var notice Notice
		if json.Unmarshal([]byte(payload), &notice) == nil { // anyone may notify the channel
			heard(notice)
		}
	})
}
