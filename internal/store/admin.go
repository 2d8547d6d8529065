package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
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
func (s *Store) Checkpoints(ctx context.Context) ([]Checkpoint, error) {
	return pg.Read(ctx, s.DB, "listing the checkpoints", func(ctx context.Context, tx *pg.Tx) ([]Checkpoint, error) {
		return pg.Collect(ctx, tx, scanCheckpoint, tx.SQL(`SELECT s.name, coalesce(d.height, -1), coalesce(d.hash, ''), coalesce(d.chain, ''), d.updated_at
			FROM book.streams s LEFT JOIN book.builds b ON b.id = coalesce(s.next, s.serving)
			LEFT JOIN book.datasets d ON d.id = b.dataset AND NOT d.abandoned AND d.height >= d.start ORDER BY s.name`))
	})
}

// Behind returns those of some jobs that do not count as caught up in the database.
func (s *Store) Behind(ctx context.Context, jobs []string) ([]string, error) {
	return pg.Read(ctx, s.DB, "looking for tables that are behind", func(ctx context.Context, tx *pg.Tx) ([]string, error) {
		return pg.Collect(ctx, tx, pgx.RowTo[string], tx.SQL("SELECT job FROM book.reports WHERE job = ANY ($1) AND NOT caught_up ORDER BY job"), jobs)
	})
}

func scanCheckpoint(row pgx.CollectableRow) (c Checkpoint, err error) {
	var updated *time.Time
	err = row.Scan(&c.Stream, &c.Height, &c.Hash, &c.Chain, &updated)
	if updated != nil {
		c.UpdatedAt = *updated
	}
	return c, err
}

// SetCheckpoint rewinds an event stream and its data to a height. With skip, it may instead pass over heights, which are recorded.
func (s *Store) SetCheckpoint(ctx context.Context, stream string, height int64, skip bool) error {
	return s.intervene(ctx, stream, "setting the checkpoint", func(ctx context.Context, c change) error {
		c.reread()
		d := c.dataset()
		lowest := max(c.build.Definition.Start-1, 0)
		switch {
		case height < lowest:
			return fmt.Errorf("%w: %d is below %d, where the stream starts; `checkpoint delete` indexes it from the start again", ErrBadHeight, height, lowest)
		case c.build.ID == 0 || d.Abandoned:
			return fmt.Errorf("%w: the stream has not started yet", ErrNotNow)
		case c.build.Definition.IsState():
			return fmt.Errorf("%w: a state stream follows the head and has no past; `checkpoint delete` reads it again", ErrNotNow)
		case height > d.Checkpoint.Height && !skip:
			return fmt.Errorf("%w: %d is above the checkpoint %d, and what lies between would never be indexed; set skip to accept that", ErrBadHeight, height, d.Checkpoint.Height)
		case height > d.Checkpoint.Height:
			return newEventChange(c).skip(ctx, height)
		}
		to := d.SealThrough(height)
		if to.Height != height {
			to = source.Seal{Height: height}
		}
		ForgetAnswers(c.tx, stream, height)
		return newEventChange(c).rewind(ctx, to)
	})
}

func (c *eventChange) skip(ctx context.Context, height int64) error {
	const beyondAnyChain = 1 << 53
	var head *int64 // nil until the stream's owner has seen one, and said so
	if err := c.tx.Scan(ctx, c.tx.SQL("SELECT head_height FROM book.heights WHERE stream = $1"), []any{c.stream.Stream}, &head); err != nil {
		return fmt.Errorf("reading the chain's head: %w", err)
	}
	if height >= beyondAnyChain || (head != nil && height > *head) {
		return fmt.Errorf("%w: %d is above the chain's head", ErrBadHeight, height)
	}
	if !c.build.InStep() {
		return fmt.Errorf("%w: the table is still being rebuilt from raw records", ErrNotNow)
	}
	// Previews would never be confirmed.
	if err := c.rewind(ctx, c.dataset().Checkpoint); err != nil {
		return err
	}
	c.markSkipped(c.dataset().Checkpoint.Height+1, height)
	c.advance(Progress{Seals: []source.Seal{{Height: height}}, FinalThrough: &height})
	return nil
}

// DeleteCheckpoint has a stream read from the node again. Its table serves until the new one has caught up.
func (s *Store) DeleteCheckpoint(ctx context.Context, stream string) error {
	return s.intervene(ctx, stream, "deleting the checkpoint", giveUp)
}

// DeleteCheckpoints is DeleteCheckpoint for several streams in one transaction. They must come in the order of their locks.
func (s *Store) DeleteCheckpoints(ctx context.Context, streams ...string) error {
	return s.DB.InTx(ctx, "deleting the checkpoints", func(ctx context.Context, tx *pg.Tx) error {
		for _, stream := range streams {
			if err := s.interveneIn(ctx, tx, stream, giveUp); err != nil {
				return err
			}
		}
		return nil
	})
}

func giveUp(_ context.Context, c change) error {
	stream := c.stream.Stream
	c.tx.Queue(c.tx.SQL("UPDATE book.datasets SET abandoned = true WHERE stream = $1"), stream)
	c.tx.Queue(c.tx.SQL("DELETE FROM book.metadata WHERE stream = $1"), stream)
	ForgetAnswers(c.tx, stream, -1)
	return nil
}

// RebuildAsked is why the builds of a stream are outdated after Rebuild.
const RebuildAsked = "a rebuild was asked for"

// Rebuild has a stream's table made again from its raw records, or a derived table from its inputs.
func (s *Store) Rebuild(ctx context.Context, name string) error {
	return s.intervene(ctx, name, "asking for a rebuild", func(_ context.Context, c change) error {
		c.tx.Queue(c.tx.SQL("UPDATE book.builds SET outdated = $2 WHERE dataset IN (SELECT id FROM book.datasets WHERE stream = $1)"), name, RebuildAsked)
		c.tx.Queue(c.tx.SQL("UPDATE book.streams SET outdated_through = coalesce(greatest(serving, next), 0) WHERE name = $1"), name)
		return nil
	})
}

// SetPaused pauses or resumes a stream or a derived table. Once it has paused one, that goes no further.
func (s *Store) SetPaused(ctx context.Context, name string, paused bool) error {
	err := s.intervene(ctx, name, "changing the pause", func(_ context.Context, c change) error {
		c.tx.Queue(c.tx.SQL("UPDATE book.streams SET paused = $2 WHERE name = $1"), name, paused)
		return nil
	})
	if err != nil || !paused {
		return err
	}
	return s.awaitInputs(ctx, name)
}

// awaitInputs waits for the commits of a derived table's inputs that are under way, and so may not know of its pause.
// Each input has a transaction of its own, since holding one while waiting for another could deadlock with their joint commit.
func (s *Store) awaitInputs(ctx context.Context, name string) error {
	step := "waiting for the inputs of " + name
	inputs, err := pg.Read(ctx, s.DB, step, func(ctx context.Context, tx *pg.Tx) ([]string, error) {
		return pg.Collect(ctx, tx, pgx.RowTo[string],
			tx.SQL("SELECT DISTINCT stream FROM book.inputs JOIN book.streams ON dependant IN (serving, next) WHERE name = $1 AND live"), name)
	})
	if err != nil {
		return err
	}
	for _, input := range inputs {
		err := s.DB.InTx(ctx, step, func(_ context.Context, tx *pg.Tx) error {
			HoldInput(tx, input)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
