package derive

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
)

// A stretch is the rows that one step adds: those of each stream through a height.
type stretch struct {
	through map[string]int64
	rows    int
	// limit is the most rows that the stretch was meant to have, and whole says that the rollup lacks no others.
	limit int
	whole bool
}

// catchUp fills the rollup, until so few rows are left that each stream can wait while they are added, and carry it from there.
func (j *rollupJob) catchUp(ctx context.Context, s survey) error {
	rest, err := j.measure(ctx, s, min(j.pace.rows(shortStep), rollup.MostToSift), false)
	if err != nil {
		return err
	}
	if !rest.whole {
		return j.fill(ctx, s)
	}
	for _, in := range s.inputs {
		stream := in.Config.Name
		err := j.change(ctx, s.wanted.ID, "attaching", stream, func(ctx context.Context, tx *pg.Tx, b *rollup.Build) error {
			return b.Attach(ctx, tx, stream)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// fill adds the next stretch of rows.
func (j *rollupJob) fill(ctx context.Context, s survey) error {
	// A long step reads only heights that no commit will change. It ends before a repair or a swap would give up waiting for its locks.
	longStep := j.db.Timeout * 2 / 3
	long := s.wanted.Detached() && j.pace.rows(longStep) > j.pace.rows(shortStep) && j.db.FillTurns.TryAcquire(1)
	if long {
		defer j.db.FillTurns.Release(1)
		next, err := j.measure(ctx, s, j.pace.rows(longStep), true)
		if err != nil {
			return err
		}
		if next.rows > j.pace.rows(shortStep) {
			return j.add(ctx, s, next)
		}
	}
	next, err := j.measure(ctx, s, j.pace.rows(shortStep), false)
	if err != nil {
		return err
	}
	return j.add(ctx, s, next)
}

// measure finds a stretch of about limit rows. It keeps the streams at one height, as far as they reach.
func (j *rollupJob) measure(ctx context.Context, s survey, limit int, settledOnly bool) (stretch, error) {
	next := stretch{through: map[string]int64{}, limit: limit, whole: true}
	lacking := s.lacking()
	err := j.change(ctx, s.wanted.ID, "measuring", "", func(ctx context.Context, tx *pg.Tx, b *rollup.Build) (err error) {
		ceiling := int64(math.MaxInt64)
		for _, in := range lacking {
			through := in.Active().Height
			if settledOnly {
				through, err = in.Settled(ctx, tx)
				if err != nil {
					return err
				}
			}
			share := max(limit/len(lacking), 1)
			rows, height, err := b.Ahead(ctx, tx, in.Config.Name, through, share)
			if err != nil {
				return err
			}
			if rows == share {
				ceiling = min(ceiling, height)
				next.whole = false
			}
			next.through[in.Config.Name] = through
			next.rows = max(next.rows, rows*len(lacking))
		}
		for stream, through := range next.through {
			next.through[stream] = min(through, ceiling)
		}
		return nil
	})
	return next, err
}

func (j *rollupJob) add(ctx context.Context, s survey, next stretch) error {
	for stream, through := range next.through {
		err := j.db.InJobTx(ctx, j.name, "announcing a step of the rollup "+j.name, func(_ context.Context, tx *pg.Tx) error {
			rollup.Announce(tx, s.wanted.ID, stream, through)
			return nil
		})
		if err != nil {
			return err
		}
	}
	var took time.Duration
	err := j.change(ctx, s.wanted.ID, "filling", "", func(ctx context.Context, tx *pg.Tx, b *rollup.Build) error {
		began := time.Now()
		for stream, through := range next.through {
			if err := b.Fill(ctx, tx, stream, through, next.limit > rollup.MostToSift); err != nil {
				return err
			}
		}
		took = time.Since(began)
		return nil
	})
	if errors.Is(err, rollup.ErrTooManyToSift) {
		j.pace.backOff(min(next.rows, next.limit))
		return nil
	}
	if err != nil {
		return err
	}
	j.pace.learn(next.rows, took)
	if next.whole {
		j.filledAt = time.Now()
	}
	j.count(1, next.rows)
	return nil
}
