package store

import (
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// A change is a transaction that holds a stream's fence, and writes one of its builds and that build's dataset.
type change struct {
	tx     *pg.Tx
	store  *Store
	stream *State
	build  *Build
	// shapers holds, by build, the way to make rows. A table without one only loses rows.
	shapers map[int64]Shaper
	// lookups is nil unless the build has lookups, and their inputs have been read.
	lookups *Lookups
}

// Progress moves a checkpoint forward.
type Progress struct {
	// Seals are the new checkpoints, oldest first.
	Seals []source.Seal
	// FinalThrough is set with Seals, or once the newest seal is known to stand: no seal at or below it can be undone.
	FinalThrough *int64
}

// Result counts what a write did.
type Result struct{ Rows, Rejects int64 }

func (c change) dataset() *Dataset { return &c.build.Dataset }

func (c change) table(b *Build) string { return c.stream.Table(c.tx.DB, *b) }

// sibling returns the other table of the same dataset, which there is during a rebuild from raw records, or nil.
func (c change) sibling() *Build {
	for _, b := range c.stream.builds() {
		if b.ID != c.build.ID && b.Dataset.ID == c.dataset().ID {
			return b
		}
	}
	return nil
}

// tables returns the build that is written, and its sibling if it has one.
func (c change) tables() []*Build {
	return slices.DeleteFunc([]*Build{c.build, c.sibling()}, func(b *Build) bool { return b == nil })
}

// shapedSibling returns the sibling if the change has to give it rows too, or nil.
func (c change) shapedSibling() *Build {
	sibling := c.sibling()
	if sibling == nil || c.shapers[sibling.ID].Rows == nil {
		return nil
	}
	return sibling
}

// reach notes that the dataset goes up to a height, and with it the tables that were in step.
func (c change) reach(height int64) {
	d := c.dataset()
	if height <= d.Tip {
		return
	}
	sibling := c.shapedSibling()
	if sibling != nil && sibling.ReplayKey == nil && sibling.Height >= d.Tip {
		sibling.Height = max(sibling.Height, height)
	}
	d.Tip = height
	c.build.Height = height
}

// advance moves the checkpoint, and forgets the seals that have become final.
func (c change) advance(p Progress) {
	if p.FinalThrough == nil {
		return
	}
	d := c.dataset()
	seals := slices.Concat(d.Seals, p.Seals)
	if len(p.Seals) > 0 {
		d.Checkpoint = seals[len(seals)-1]
		c.reach(d.Checkpoint.Height)
	}
	final := countThrough(seals, *p.FinalThrough)
	if final > 0 {
		d.Final = seals[final-1]
	}
	if final > 0 && len(d.Seals) > 0 {
		c.tx.Queue(c.tx.Routine("DELETE FROM book.seals WHERE dataset = $1 AND height <= $2"), d.ID, d.Final.Height)
	}
	for _, seal := range seals[max(final, len(d.Seals)):] {
		c.tx.Queue(c.tx.Routine("INSERT INTO book.seals VALUES ($1, $2, $3)"), d.ID, seal.Height, seal.Hash)
	}
	d.Seals = seals[final:]
}

// save queues the heights and counters that the change has moved, and the reading of the gaps that it leaves.
func (c change) save() {
	c.saveHeights()
	for _, table := range c.tables() {
		queueGaps(c.tx, table)
	}
}

func (c change) saveHeights() {
	b := c.build
	d := c.dataset()
	c.tx.Queue(c.tx.Routine(`WITH
		s AS (UPDATE book.streams SET sequence = $2, revision = $3 WHERE name = $1 AND (sequence, revision) <> ($2, $3)),
		b AS (UPDATE book.builds SET height = $5, replay_key = $6, backfilled = $7 WHERE id = $4)
		UPDATE book.datasets SET chain = $9, height = $10, hash = $11, final_height = $12, final_hash = $13, tip = $14, updated_at = now() WHERE id = $8`),
		c.stream.Stream, c.stream.sequence, c.stream.revision,
		b.ID, b.Height, replayKeyBytes(b.ReplayKey), b.Backfilled,
		d.ID, d.Chain, d.Checkpoint.Height, d.Checkpoint.Hash, d.Final.Height, d.Final.Hash, d.Tip)
	sibling := c.sibling()
	if sibling != nil {
		saved := c.tx.Queue(c.tx.SQL("UPDATE book.builds SET height = $2 WHERE id = $1"), sibling.ID, sibling.Height)
		// The dataset's counts are complete only when the statements before this one have been answered.
		saved.Exec(func(pgconn.CommandTag) error {
			sibling.Dataset = *d
			return nil
		})
	}
}

func replayKeyBytes(key *string) []byte {
	if key == nil {
		return nil
	}
	return append([]byte{}, *key...)
}
