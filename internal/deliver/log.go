package deliver

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// maxChanges is the most commits that one message can span.
const maxChanges = 200

// A change is an entry of the write log, without its keys.
type change struct {
	Sequence int64
	Kind     store.ChangeKind
	store.Range
}

// A backlog is what lies ahead of a cursor, as of one moment.
type backlog struct {
	// changes are the next ones, up to maxChanges.
	changes []change
	// latest is the sequence of the last change, and lastRebuild that of the last store.ChangeRebuild, or 0.
	latest, lastRebuild int64
	// expired says that the log has been trimmed past the cursor, or has lost changes that the cursor has seen.
	expired bool

	// table is nil while there is none to follow. build is its id.
	table *servingTable
	build int64
	// rebuilding says that another table is to take over.
	rebuilding bool
	// height is the table's, and finalHeight the last that no fork can undo. Each is -1 if there is none.
	height, finalHeight int64
}

// final returns the last height that the table has, and no fork can undo.
func (b backlog) final() int64 { return min(b.height, b.finalHeight) }

// stampTime is SQL for the time in the stamp of a row of book.changes.
var stampTime = store.Microseconds("time")

func readBacklog(ctx context.Context, tx *pg.Tx, c cursor) (backlog, error) {
	var (
		b         backlog
		seenTime  int64
		streamDef *table.Definition
		rollupDef *rollup.Definition
		projected *projection.Table
	)
	// A derived table logs no changes before it is backfilled.
	err := tx.Scan(ctx, tx.Routine(`SELECT s.sequence, coalesce(p.id, s.serving, 0), coalesce(p.next, s.next) IS NOT NULL, b.definition, r.definition, p.definition,
			coalesce(b.height, p.height, (SELECT min(height) FROM book.input_heights WHERE dependant = r.id), -1),
			coalesce((SELECT final_height FROM book.datasets WHERE id = b.dataset), -1),
			coalesce((SELECT max(sequence) FROM book.changes WHERE stream = $1 AND kind = 'rebuild'), 0),
			coalesce((SELECT `+stampTime+` FROM book.changes WHERE stream = $1 AND sequence = $4), 0),
			(SELECT json_agg(json_build_object('Sequence', sequence, 'Kind', kind,
					'From', json_build_object('Height', from_height, 'Index', from_index),
					'To', json_build_object('Height', to_height, 'Index', to_index)) ORDER BY sequence)
				FROM book.changes WHERE stream = $1 AND sequence > $2 AND sequence <= $2 + $3)
		FROM book.streams s
		LEFT JOIN book.builds b ON b.id = s.serving
		LEFT JOIN book.rollups r ON r.id = s.serving AND r.backfilled
		LEFT JOIN (SELECT t.name, t.id, t.definition, build.height, job.next FROM book.projection_tables t
			JOIN book.projections build ON build.id = t.build AND build.backfilled
			JOIN book.streams job ON job.name = build.name AND job.serving = build.id) AS p ON p.name = s.name
		WHERE s.name = $1`),
		[]any{c.Stream, c.Sequence, maxChanges, c.Seen.Sequence},
		&b.latest, &b.build, &b.rebuilding, &streamDef, &rollupDef, &projected, &b.height, &b.finalHeight, &b.lastRebuild, &seenTime, &b.changes)
	if errors.Is(err, pgx.ErrNoRows) {
		return b, fmt.Errorf("%w %q", store.ErrUnknownStream, c.Stream)
	}
	if err != nil {
		return b, fmt.Errorf("reading the write log: %w", err)
	}
	continues := c.Sequence == b.latest || len(b.changes) > 0 && b.changes[0].Sequence == c.Sequence+1
	b.expired = !continues || seenTime != c.Seen.Time
	switch {
	case streamDef != nil:
		b.table = streamTable(tx.DB, *streamDef)
	case rollupDef != nil:
		b.table = rollupTable(tx.DB, c.Stream, *rollupDef)
	case projected != nil:
		b.table = projectionTable(tx.DB, *projected)
	}
	return b, nil
}

// queueNewestStamp reads the stamp of a stream's last change, if it has one.
func queueNewestStamp(tx *pg.Tx, stream string, into *stamp) {
	query := tx.Queue(tx.Routine("SELECT sequence, "+stampTime+" FROM book.changes WHERE stream = $1 ORDER BY sequence DESC LIMIT 1"), stream)
	query.Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&into.Sequence, &into.Time}, func() error { return nil })
		return err
	})
}

// run returns the first change, and those after it that can be read together with it.
func (b backlog) run(joins func(before, next change) bool) []change {
	n := 1
	for n < len(b.changes) && joins(b.changes[n-1], b.changes[n]) {
		n++
	}
	return b.changes[:n]
}

func lastSequence(changes []change) int64 { return changes[len(changes)-1].Sequence }
