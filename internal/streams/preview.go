package streams

import (
	"bytes"
	"cmp"
	"context"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// preview writes pushed events above the checkpoint, from when the stream has caught up.
func (t *eventTable) preview(ctx context.Context, feed source.Previewer) error {
	select {
	case <-t.caughtUp:
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	held := make(chan source.Batch, 1024)
	go func() {
		stop(source.Guard(func() error {
			return feed.Preview(ctx, func(batch source.Batch) error {
				select {
				case held <- batch:
				default: // the database is far behind, and the lists will bring it all
				}
				return nil
			})
		}))
	}()
	for {
		select {
		case batch := <-held:
			if err := t.writePreview(ctx, batch); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (t *eventTable) writePreview(ctx context.Context, batch source.Batch) error {
	if err := batch.Validate(source.Request{From: batch.From, To: batch.Seal.Height}, t.feed.Info); err != nil {
		return err
	}
	for wanted := t.node.cfg.Follow.Confirmations; wanted > 0 && t.tracker.Snapshot().HeadHeight-wanted < batch.Seal.Height; {
		if err := source.Sleep(ctx, t.node.pollInterval/2); err != nil {
			return err
		}
	}
	t.tip.Lock()
	defer t.tip.Unlock()
	open := store.Heights(max(batch.From, t.checkpoint().Height+1), min(batch.Seal.Height, t.stream.end()))
	if open.From.Height > open.To.Height {
		return nil
	}
	from, to := open.Within(batch.Records)
	write, records, err := t.reconcile(ctx, open, batch.Records[from:to], store.Progress{})
	if err != nil || write.Range == nil {
		return err
	}
	return t.write(ctx, write, records)
}

// reconcile returns the write that makes a range hold some events, and how many records that has.
// The write covers only the part in which the range does not hold them yet.
func (t *eventTable) reconcile(ctx context.Context, all store.Range, events []source.Raw, progress store.Progress) (store.Write, int, error) {
	dataset := t.dataset()
	stored, err := readEvents(ctx, t.db, dataset.ID, span{all.From.Height, min(all.To.Height, dataset.Tip)})
	if err != nil {
		return store.Write{}, 0, err
	}
	write := store.Write{Progress: progress}
	differing := differences(stored, events, sameEvent)
	if len(differing) == 0 {
		return write, 0, nil
	}
	write.Range = &store.Range{From: differing[0], To: differing[len(differing)-1]}
	from, to := write.Range.Within(stored)
	if from < to && progress.Seals != nil {
		t.tracker.Update(func(st *status.Stream) { st.Counters.Rewinds++ })
	}
	from, to = write.Range.Within(events)
	write.Raw = store.Pack(events[from:to])
	write.Output, err = t.feed.Rows(ctx, events[from:to])
	return write, to - from, err
}

func readEvents(ctx context.Context, db *store.Store, dataset int64, all span) (events []source.Raw, err error) {
	for all.length() > 0 {
		batch, err := db.Events(ctx, dataset, all.from, all.to)
		if err != nil {
			return nil, err
		}
		events = append(events, batch.Records...)
		all.from = batch.Seal.Height + 1
	}
	return events, nil
}

// differences returns the positions at which two ascending lists of events disagree.
func differences(a, b []source.Raw, same func(a, b source.Raw) bool) (positions []source.Position) {
	for len(a) > 0 || len(b) > 0 {
		if len(a) == 0 || (len(b) > 0 && b[0].Compare(a[0].Position) < 0) {
			a, b = b, a
		}
		paired := len(b) > 0 && b[0].Position == a[0].Position
		if !paired || !same(a[0], b[0]) {
			positions = append(positions, a[0].Position)
		}
		a = a[1:]
		if paired {
			b = b[1:]
		}
	}
	return positions
}

// sameEvent tells a pending event from any content, since a preview at its position may be from a block that was replaced.
func sameEvent(a, b source.Raw) bool {
	return a.Pending == b.Pending && a.Time.UnixMicro() == b.Time.UnixMicro() && bytes.Equal(a.Data, b.Data)
}
