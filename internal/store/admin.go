package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/source"
)

// A Checkpoint is how far a stream's raw records are complete. Its height is -1 while there is none.
type Checkpoint struct {
	Stream      string
	Height      int64
	Hash, Chain string
	UpdatedAt   time.Time
}

// Checkpoints returns every stream's checkpoint, by name.
func (s *Store) Checkpoints(ctx context.Context) (checkpoints []Checkpoint, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) (err error) {
		checkpoints, err = collect(ctx, t, func(row pgx.CollectableRow) (c Checkpoint, err error) {
			var updated *time.Time
			if err = row.Scan(&c.Stream, &c.Height, &c.Hash, &c.Chain, &updated); updated != nil {
				c.UpdatedAt = *updated
			}
			return c, err
		}, t.sql(`SELECT s.name, coalesce(d.height, -1), coalesce(d.hash, ''), coalesce(d.chain, ''), d.updated_at FROM book.streams s
			LEFT JOIN book.builds b ON b.id = coalesce(s.next, s.serving)
			LEFT JOIN book.datasets d ON d.id = b.dataset AND NOT d.abandoned AND d.height >= d.start ORDER BY s.name`))
		return err
	})
	return checkpoints, err
}

// SetCheckpoint rewinds an event stream and its data to a height. With skip, it may instead pass over heights.
func (s *Store) SetCheckpoint(ctx context.Context, stream string, height int64, skip bool) error {
	return s.intervene(ctx, stream, func(ctx context.Context, t *tx, st *State) error {
		d := st.Active.Dataset
		switch lowest := max(st.Active.Definition.Start-1, 0); {
		case height < lowest:
			return fmt.Errorf("%w: %d is below %d, where the stream starts; `checkpoint delete` indexes it from the start again", ErrBadHeight, height, lowest)
		case st.Active.ID == 0 || d.Abandoned:
			return fmt.Errorf("%w: the stream has not started yet", ErrNotNow)
		case st.Active.Definition.Key != "":
			return fmt.Errorf("%w: a state stream follows the head and has no past; `checkpoint delete` reads it again", ErrNotNow)
		case height > d.Checkpoint.Height && !skip:
			return fmt.Errorf("%w: %d is above the checkpoint %d, and what lies between would never be indexed; set skip to accept that", ErrBadHeight, height, d.Checkpoint.Height)
		case height > d.Checkpoint.Height:
			return t.skip(ctx, st, height)
		}
		to := st.SealThrough(height)
		if to.Height != height {
			to = source.Seal{Height: height}
		}
		return t.rewind(ctx, st, to)
	})
}

func (t *tx) skip(ctx context.Context, st *State, height int64) error {
	const beyondAnyChain = 1 << 53
	var head *int64 // nil until the stream's owner has seen one, and said so
	if err := t.scan(ctx, t.sql("SELECT head_height FROM book.heights WHERE stream = $1"), []any{st.Stream}, &head); err != nil {
		return err
	}
	if height >= beyondAnyChain || (head != nil && height > *head) {
		return fmt.Errorf("%w: %d is above the chain's head", ErrBadHeight, height)
	}
	if st.Active.Height < st.Active.Dataset.Tip {
		return fmt.Errorf("%w: the table is still being rebuilt from raw records", ErrNotNow)
	}
	// Previews would never be confirmed.
	err := t.rewind(ctx, st, st.Active.Dataset.Checkpoint)
	t.advance(st, Progress{Seals: []source.Seal{{Height: height}}, FinalThrough: &height})
	return err
}

// DeleteCheckpoint has a stream read from the node again. Its table serves until the new one has caught up.
func (s *Store) DeleteCheckpoint(ctx context.Context, stream string) error {
	return s.intervene(ctx, stream, func(_ context.Context, t *tx, _ *State) error {
		t.queue(t.sql("UPDATE book.datasets SET abandoned = true WHERE stream = $1"), stream)
		t.queue(t.sql("DELETE FROM book.metadata WHERE stream = $1"), stream)
		return nil
	})
}

// Rebuild has a stream's table made again from its raw records.
func (s *Store) Rebuild(ctx context.Context, stream string) error {
	return s.intervene(ctx, stream, func(_ context.Context, t *tx, _ *State) error {
		t.queue(t.sql("UPDATE book.builds SET outdated = true WHERE dataset IN (SELECT id FROM book.datasets WHERE stream = $1)"), stream)
		return nil
	})
}

// SetPaused pauses or resumes a stream. Once it has paused one, nothing more is written.
func (s *Store) SetPaused(ctx context.Context, stream string, paused bool) error {
	return s.intervene(ctx, stream, func(_ context.Context, t *tx, _ *State) error {
		t.queue(t.sql("UPDATE book.streams SET paused = $2 WHERE name = $1"), stream, paused)
		return nil
	})
}

// A Quarantined is a record, or one row of it, that could not be stored. Its raw record is kept.
type Quarantined struct {
	// Key is a state record's, as its column spells it.
	Key           string
	Height, Index int64
	Item          int32
	Tx, Reason    string
	Time          time.Time
}

// Quarantined returns up to limit of a stream's quarantine in order, after an earlier entry or from the beginning.
func (s *Store) Quarantined(ctx context.Context, stream string, after *Quarantined, limit int) (entries []Quarantined, err error) {
	if after == nil {
		after = &Quarantined{Item: -1}
	}
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		st, err := t.load(ctx, stream)
		if err != nil {
			return err
		}
		entries, err = collect(ctx, t, pgx.RowToStructByPos[Quarantined], t.sql(`SELECT key, height, index, item, tx, reason, time FROM book.quarantine
			WHERE build = $1 AND (key, height, index, item) > ($2, $3, $4, $5) ORDER BY key, height, index, item LIMIT $6`),
			st.Active.ID, after.Key, after.Height, after.Index, after.Item, limit)
		return err
	})
	return entries, err
}

// Newest returns a stream's newest rows as JSON objects, for display: every value is text, cut short if long.
func (s *Store) Newest(ctx context.Context, stream string, limit int) (rows []json.RawMessage, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		st, err := t.load(ctx, stream)
		if err != nil || st.Serving.ID == 0 {
			return err
		}
		def := st.Serving.Definition
		newest, args := "ORDER BY _height DESC, _index DESC LIMIT $1", []any{limit}
		if def.Key != "" {
			// State has no index by height, but the log knows which keys changed last.
			keys, err := collect(ctx, t, pgx.RowTo[string], t.sql(`SELECT unnest(keys[1:$2]) FROM (
				SELECT keys FROM book.changes WHERE stream = $1 AND keys IS NOT NULL ORDER BY sequence DESC LIMIT $2) AS c`), stream, limit)
			if err != nil {
				return err
			}
			newest, args = "WHERE "+anyKey(def)+" ORDER BY _height DESC LIMIT $2", []any{keys, limit}
		}
		texts := join(def.Names(), ", ", func(name string) string { return fmt.Sprintf("left(%s::text, 300) AS %[1]s", quote(name)) })
		rows, err = collect(ctx, t, pgx.RowTo[json.RawMessage],
			"SELECT to_json(_row.*) FROM (SELECT "+texts+" FROM (SELECT * FROM "+t.tableOf(&st, st.Serving)+" "+newest+") AS _newest) AS _row", args...)
		return err
	})
	return rows, err
}

// Missing returns those of some tables and views that do not exist.
func (s *Store) Missing(ctx context.Context, names []string) ([]string, error) {
	ctx, cancel := s.briefly(ctx)
	defer cancel()
	rows, _ := s.control.Query(ctx, "SELECT name FROM unnest($2::text[]) AS name WHERE to_regclass(format('%I.%I', $1::text, name)) IS NULL", s.schema, names)
	missing, err := pgx.CollectRows(rows, pgx.RowTo[string])
	return missing, blame(err)
}
