package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/value"
)

// An InvalidRecord stops a stream that has `on_invalid: stop`.
type InvalidRecord table.Reject

func (e *InvalidRecord) Error() string {
	return fmt.Sprintf("the record at height %d, index %d is invalid, and on_invalid is stop: %s", e.Height, e.Index, value.Clean(e.Reason))
}

// Quarantine queues the storing of a build's rejects, and adds their number to count.
func Quarantine(tx *pg.Tx, count *int64, build int64, rejects []table.Reject) {
	tx.Tally(count, 1, tx.SQL(`INSERT INTO book.quarantine (build, key, height, index, item, tx, reason)
		SELECT $1, left(key, 500), height, index, item, tx, left(reason, 1000)
		FROM unnest($2::text[], $3::bigint[], $4::bigint[], $5::integer[], $6::text[], $7::text[]) AS r(key, height, index, item, tx, reason)
		ON CONFLICT DO NOTHING`), build,
		pg.Array(rejects, func(r table.Reject) string { return r.Key }),
		pg.Array(rejects, func(r table.Reject) int64 { return r.Height }),
		pg.Array(rejects, func(r table.Reject) int64 { return r.Index }),
		pg.Array(rejects, func(r table.Reject) int32 { return r.Item }),
		pg.Array(rejects, func(r table.Reject) string { return value.Clean(r.Tx) }),
		pg.Array(rejects, func(r table.Reject) string { return value.Clean(r.Reason) }))
}

// Unquarantine queues the removal of a build's quarantined events under a key in a range, and takes their number off count.
func Unquarantine(tx *pg.Tx, count *int64, build int64, key string, r Range) {
	tx.Tally(count, -1, tx.SQL(`DELETE FROM book.quarantine
		WHERE build = $5 AND key = $6 AND (height, index) >= ($1, $2) AND (height, index) <= ($3, $4)`), append(r.args(), build, key)...)
}

// A Quarantined is a record, or one row of it, that could not be stored. Its raw record is kept.
type Quarantined struct {
	// Key is a state record's, as its column spells it. In a rollup's quarantine it names the row's stream.
	Key           string
	Height, Index int64
	Item          int32
	Tx, Reason    string
	Time          time.Time
}

// Quarantined returns up to limit of the quarantine of a stream or rollup, in order, after an earlier entry or from the beginning.
func (s *Store) Quarantined(ctx context.Context, name string, after *Quarantined, limit int) ([]Quarantined, error) {
	if after == nil {
		after = &Quarantined{Item: -1}
	}
	return pg.Read(ctx, s.DB, "reading the quarantine of "+name, func(ctx context.Context, tx *pg.Tx) ([]Quarantined, error) {
		return pg.CollectPage(ctx, tx, pgx.RowToStructByPos[Quarantined], tx.SQL(`SELECT key, height, index, item, tx, reason, time FROM book.quarantine
			WHERE build = (SELECT coalesce(next, serving) FROM book.streams WHERE name = $1) AND (key, height, index, item) > ($2, $3, $4, $5)
			ORDER BY key, height, index, item LIMIT $6`), name, after.Key, after.Height, after.Index, after.Item, limit)
	})
}
