package store

import (
	"bytes"
	"context"
	"slices"
	"sort"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// A Write replaces a range of an event stream: its raw records, rows, rollups and quarantine, in one transaction.
// An append, a preview, a late record, a repair and a rewind are all this one operation.
type Write struct {
	// Range is nil when only the checkpoint moves.
	Range *Range
	Raw   Packed
	table.Output
	Progress
}

// Progress moves a checkpoint forward.
type Progress struct {
	// Seals are the new checkpoints, oldest first.
	Seals []source.Seal
	// FinalThrough is set with Seals, or once the newest seal is known to stand: no seal at or below it can be undone.
	FinalThrough *int64
}

// Write commits a write.
func (w *Writer) Write(ctx context.Context, write Write) (result Result, err error) {
	err = w.write(ctx, func(ctx context.Context, t *tx, st *State) (err error) {
		if write.Range != nil {
			result, err = t.replace(ctx, st, w.plan, write)
		}
		t.advance(st, write.Progress)
		return err
	})
	return result, err
}

// A Late is the write of one record that has arrived, and the pending record that was asked for.
type Late struct {
	Write
	Asked source.Raw
}

// Land commits late records, except those whose block a fork has replaced since they were asked for.
func (w *Writer) Land(ctx context.Context, records []Late) (total Result, err error) {
	err = w.write(ctx, func(ctx context.Context, t *tx, st *State) error {
		for _, late := range records {
			pending, err := t.pendingIn(ctx, st.Active.Dataset.ID, *late.Range)
			if err != nil {
				return err
			}
			if len(pending) == 0 || !bytes.Equal(pending[0].Data, late.Asked.Data) || !pending[0].Time.Equal(late.Asked.Time) {
				continue
			}
			result, err := t.replace(ctx, st, w.plan, late.Write)
			if err != nil {
				return err
			}
			total.Rows, total.Rejects = total.Rows+result.Rows, total.Rejects+result.Rejects
		}
		return nil
	})
	return total, err
}

// Replay adds the rows that a build lacks of what its dataset holds, through a height.
func (w *Writer) Replay(ctx context.Context, through int64, out table.Output) (result Result, err error) {
	err = w.write(ctx, func(ctx context.Context, t *tx, st *State) (err error) {
		t.lockRollups(st)
		if result, err = t.addRows(ctx, st, w.plan, out); result.Rows > 0 {
			t.logRange(st, ChangeInsert, Heights(st.Active.Height+1, through))
		}
		st.Active.Height = through
		return err
	})
	return result, err
}

// Rewind removes everything above a seal, and makes it the checkpoint.
func (w *Writer) Rewind(ctx context.Context, to source.Seal) error {
	return w.write(ctx, func(ctx context.Context, t *tx, st *State) error { return t.rewind(ctx, st, to) })
}

func (t *tx) replace(ctx context.Context, st *State, plan *table.Plan, write Write) (Result, error) {
	d, r := &st.Active.Dataset, *write.Range
	overlaps := r.From.Height <= d.Tip
	var removed int64
	if overlaps {
		t.lockRollups(st)
		var err error
		if removed, err = t.clear(ctx, st, r); err != nil {
			return Result{}, err
		}
	}
	// The rows come last, so that the end of their savepoint travels with the commit.
	if err := t.insertSegments(ctx, d.ID, write.Raw.segments); err != nil {
		return Result{}, err
	}
	if len(write.Rows) > 0 && !overlaps {
		t.lockRollups(st)
	}
	result, err := t.addRows(ctx, st, plan, write.Output)
	t.addPending(st, write.Raw.pending)
	if removed > 0 {
		t.logRange(st, ChangeReplace, r)
	} else if result.Rows > 0 {
		t.logRange(st, ChangeInsert, r)
	}
	st.reach(r.To.Height)
	return result, err
}

// clear empties a range, and returns how many rows it had.
func (t *tx) clear(ctx context.Context, st *State, r Range) (int64, error) {
	d := st.Active.Dataset
	if r.From.Height <= d.Checkpoint.Height {
		st.revision++
	}
	t.tally(&st.Pending, -1, t.sql("DELETE FROM book.pending WHERE dataset = $1 AND key BETWEEN $2 AND $3"), d.ID, positionKey(r.From), positionKey(r.To))
	if err := t.cutSegments(ctx, d.ID, r); err != nil {
		return 0, err
	}
	return t.clearRows(ctx, st, r)
}

func (t *tx) clearRows(ctx context.Context, st *State, r Range) (int64, error) {
	t.tally(&st.Quarantined, -1, t.sql(`DELETE FROM book.quarantine
		WHERE build = $5 AND key = '' AND (height, index) >= ($1, $2) AND (height, index) <= ($3, $4)`), append(r.args(), st.Active.ID)...)
	return t.removeRows(ctx, st, inRange(r))
}

// reach notes that the dataset and its table go up to a height.
func (st *State) reach(height int64) {
	if d := &st.Active.Dataset; height > d.Tip {
		d.Tip, st.Active.Height = height, height
	}
}

func (t *tx) advance(st *State, p Progress) {
	if p.FinalThrough == nil {
		return
	}
	d := &st.Active.Dataset
	seals := slices.Concat(st.Seals, p.Seals)
	if len(p.Seals) > 0 {
		d.Checkpoint = seals[len(seals)-1]
		st.reach(d.Checkpoint.Height)
	}
	final := countThrough(seals, *p.FinalThrough)
	if final > 0 {
		d.Final = seals[final-1]
	}
	if final > 0 && len(st.Seals) > 0 {
		t.queue(t.sql("DELETE FROM book.seals WHERE dataset = $1 AND height <= $2"), d.ID, d.Final.Height)
	}
	for _, seal := range seals[max(final, len(st.Seals)):] {
		t.queue(t.sql("INSERT INTO book.seals VALUES ($1, $2, $3)"), d.ID, seal.Height, seal.Hash)
	}
	st.Seals = seals[final:]
}

// countThrough returns how many of some ascending seals are at or below a height.
func countThrough(seals []source.Seal, height int64) int {
	return sort.Search(len(seals), func(i int) bool { return seals[i].Height > height })
}

// SealThrough returns the highest checkpoint at or below a height to which the stream can go back, and still detect a fork.
func (st *State) SealThrough(height int64) source.Seal {
	d := st.Active.Dataset
	if n := countThrough(st.Seals, height); n > 0 {
		return st.Seals[n-1]
	}
	if height >= d.Final.Height {
		return d.Final
	}
	return source.Seal{Height: max(height, d.Start-1)}
}

func (t *tx) rewind(ctx context.Context, st *State, to source.Seal) error {
	d := &st.Active.Dataset
	r := Heights(to.Height+1, d.Tip)
	t.lockRollups(st)
	removed, err := t.clear(ctx, st, r)
	if err != nil {
		return err
	}
	if removed > 0 {
		t.logRange(st, ChangeReplace, r)
	}
	t.queue(t.sql("DELETE FROM book.seals WHERE dataset = $1 AND height > $2"), d.ID, to.Height)
	st.Seals = st.Seals[:countThrough(st.Seals, to.Height)]
	if to.Height < d.Final.Height {
		d.Final = to
	}
	d.Checkpoint, d.Tip, st.Active.Height = to, to.Height, min(st.Active.Height, to.Height)
	if st.Rebuilding() && st.Serving.Dataset.ID == d.ID {
		return t.rewindServing(ctx, st, r)
	}
	return nil
}

// rewindServing takes the old table back with its dataset, while that is being rebuilt.
func (t *tx) rewindServing(ctx context.Context, st *State, r Range) error {
	old := *st
	old.Active = st.Serving
	t.lockRollups(&old)
	removed, err := t.clearRows(ctx, &old, r)
	if removed > 0 {
		t.logRange(&old, ChangeReplace, r)
	}
	st.sequence, st.Serving.Height = old.sequence, min(st.Serving.Height, r.From.Height-1)
	t.queue(t.sql("UPDATE book.builds SET height = $2 WHERE id = $1"), st.Serving.ID, st.Serving.Height)
	return err
}
