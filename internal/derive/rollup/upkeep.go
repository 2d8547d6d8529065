package rollup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// lockWait is how long a stream's commit, or a step that may be holding one up, waits for someone else's lock on a rollup's table.
const lockWait = 500 * time.Millisecond

// Upkeep changes rollups in the transactions of their streams.
type Upkeep struct{}

// Lock implements store.Derived.
func (Upkeep) Lock(tx *pg.Tx, builds []int64, from int64) store.Dependants {
	d := &dependants{tx: tx}
	queueLock(tx, holding, builds, from)
	queueLoad(tx, &d.builds, holding, builds, from)
	return d
}

// Release implements store.Derived.
func (Upkeep) Release(ctx context.Context, tx *pg.Tx, build int64) error {
	readers, err := LockReaders(ctx, tx, build)
	for _, b := range readers {
		if b.Reads(build) {
			b.standStill(tx)
		}
	}
	return err
}

type dependants struct {
	tx     *pg.Tx
	builds []*Build
}

// A share is the part of a stream's change that one build has to follow.
type share struct {
	*Build
	stream string
	rows   store.Range
}

// shares returns the builds that hold some rows in a range of a stream's table.
func (d *dependants) shares(ctx context.Context, table store.Build, r store.Range) ([]share, error) {
	if err := d.tx.Flush(ctx); err != nil {
		return nil, fmt.Errorf("locking the rollups: %w", err)
	}
	var shares []share
	for _, b := range d.builds {
		if !b.Reads(table.ID) {
			continue
		}
		stream := b.streamOf(table.ID)
		if b.Paused && b.Progress[stream].Live {
			b.detach(d.tx, stream, table.Height)
		}
		held, holdsSome := r, true
		if !b.Progress[stream].Live {
			held, holdsSome = r.Through(b.Progress[stream].Height)
		}
		if holdsSome {
			shares = append(shares, share{Build: b, stream: stream, rows: held})
		}
	}
	return shares, nil
}

// detach leaves a stream's rows above a height to the rollup's job.
func (b *Build) detach(tx *pg.Tx, stream string, height int64) {
	b.setProgress(tx, stream, func(p *Progress) {
		p.Live = false
		p.Height = height
		p.Reach = height
	})
}

// Added implements store.Dependants.
func (d *dependants) Added(ctx context.Context, table store.Build, r store.Range) error {
	shares, err := d.shares(ctx, table, r)
	if err != nil || len(shares) == 0 {
		return err
	}
	// A rollup can do without new heights, since its job will bring them. It cannot do without rows among those that it holds.
	appended := r.From.Height > table.Height
	if appended {
		d.tx.WaitForLocks(lockWait)
		defer d.tx.WaitForLocks(d.tx.Timeout)
	}
	err = d.addTogether(ctx, shares)
	if pg.ServerError(err) == nil {
		return err
	}
	for _, s := range shares {
		err := s.add(ctx, d.tx, s.stream, s.rows, appended)
		if appended && isOwnFault(err) {
			slog.Warn("a rollup falls behind its stream", "rollup", s.Name, "stream", s.stream, "error", err)
			s.detach(d.tx, s.stream, r.From.Height-1)
			continue
		}
		if err := d.failAlone(s, err); err != nil {
			return err
		}
	}
	return nil
}

// addTogether is the usual case, in which no rollup fails and one round trip serves them all.
func (d *dependants) addTogether(ctx context.Context, shares []share) error {
	keys := make([][]string, len(shares))
	err := d.tx.Savepoint(ctx, func() error {
		for i, s := range shares {
			s.queueAdd(d.tx, s.stream, s.rows.Rows(), &keys[i])
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("adding rows to the rollups: %w", err)
	}
	for i, s := range shares {
		s.logKeys(d.tx, keys[i])
	}
	return nil
}

// Removing implements store.Dependants.
func (d *dependants) Removing(ctx context.Context, table store.Build, r store.Range) error {
	shares, err := d.shares(ctx, table, r)
	if err != nil {
		return err
	}
	for _, s := range shares {
		if err := d.failAlone(s, s.subtract(ctx, d.tx, s.stream, s.rows)); err != nil {
			return err
		}
	}
	return nil
}

// isOwnFault reports whether an error came from a rollup's statements, and left the transaction usable.
func isOwnFault(err error) bool {
	return pg.ServerError(err) != nil || pg.IsPermanent(err) || errors.Is(err, ErrTooManyToSift)
}

// failAlone deals with a change that a rollup could not follow. If it never could, the rollup
// stands still until its job has built it anew. Otherwise the stream's write is tried again.
func (d *dependants) failAlone(s share, err error) error {
	if pg.IsPermanent(err) || pg.RefusesRow(err) {
		slog.Warn("a rollup cannot follow its stream, and is to be built anew", "rollup", s.Name, "stream", s.stream, "error", err)
		s.standStill(d.tx)
		return nil
	}
	if err != nil {
		return fmt.Errorf("updating the rollup %s: %w", s.Name, err)
	}
	return nil
}
