package rollup

import (
	"context"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// fillMemory lets a large step group and sort its rows in few passes.
const fillMemory = "64MB"

// Ahead counts up to limit of a stream's rows that the build lacks at or below a height, and returns the height of the last.
func (b *Build) Ahead(ctx context.Context, tx *pg.Tx, stream string, through int64, limit int) (rows int, height int64, err error) {
	from := b.Progress[stream].Height
	type count struct {
		Rows   int
		Height int64
	}
	found, err := pg.CollectPage(ctx, tx, pgx.RowToStructByPos[count], "SELECT count(*), coalesce(max(_height), $1) FROM (SELECT _height FROM "+
		b.inputTable(b.inputsFrom(stream)[0])+" WHERE _height > $1 AND _height <= $2 ORDER BY _height LIMIT $3) AS _ahead", from, through, limit)
	if err != nil {
		return 0, 0, fmt.Errorf("counting the rows of %s: %w", stream, err)
	}
	return found[0].Rows, found[0].Height, nil
}

// Announce tells a stream's commits that the build's job is about to read up to a height. It needs a transaction of its own,
// so that the reading holds no lock that an append above that height would wait for.
func Announce(tx *pg.Tx, id int64, stream string, height int64) {
	store.HoldInput(tx, stream)
	tx.Queue(tx.SQL("UPDATE book.inputs SET reach = greatest(reach, $3) WHERE dependant = $1 AND stream = $2"), id, stream, height)
}

// Fill adds a stream's rows to a locked build, through a height that has been announced.
func (b *Build) Fill(ctx context.Context, tx *pg.Tx, stream string, through int64, mayDecline bool) error {
	progress := b.Progress[stream]
	through = min(through, progress.Reach)
	if progress.Live || through <= progress.Height {
		return nil
	}
	if err := b.addAbove(ctx, tx, stream, through, mayDecline); err != nil {
		return err
	}
	b.setProgress(tx, stream, func(p *Progress) { p.Height = through })
	return nil
}

// Attach adds all rows of a stream that a locked build lacks, and has the stream's commits carry the build from now on.
// The caller holds the stream.
func (b *Build) Attach(ctx context.Context, tx *pg.Tx, stream string) error {
	if b.Progress[stream].Live {
		return nil
	}
	if err := b.addAbove(ctx, tx, stream, math.MaxInt64, false); err != nil {
		return err
	}
	b.setProgress(tx, stream, func(p *Progress) { p.Live = true })
	return nil
}

func (b *Build) addAbove(ctx context.Context, tx *pg.Tx, stream string, through int64, mayDecline bool) error {
	tx.Set("work_mem", fillMemory)
	tx.WaitForLocks(lockWait)
	defer tx.WaitForLocks(tx.Timeout)
	if err := b.add(ctx, tx, stream, store.Heights(b.Progress[stream].Height+1, through), mayDecline); err != nil {
		return fmt.Errorf("adding rows of %s: %w", stream, err)
	}
	return nil
}
