package streams

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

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
	const mostQueued = 1024
	queued := make(chan source.Batch, mostQueued)
	go func() {
		stop(source.Guard(func() error {
			return feed.Preview(ctx, func(batch source.Batch) error {
				select {
				case queued <- batch:
				default: // the database is far behind, and the follower will fetch these events anyway
				}
				return nil
			})
		}))
	}()
	for {
		select {
		case batch := <-queued:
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
	confirmations := t.node.cfg.Follow.Confirmations
	for confirmations > 0 && t.tracker.Snapshot().HeadHeight-confirmations < batch.Seal.Height {
		if err := source.Sleep(ctx, t.node.pollInterval/2); err != nil {
			return err
		}
	}
	t.tip.Lock()
	defer t.tip.Unlock()
	unconfirmed := store.Heights(max(batch.From, t.checkpoint().Height+1), min(batch.Seal.Height, t.stream.end()))
	if unconfirmed.From.Height > unconfirmed.To.Height {
		return nil
	}
	from, to := unconfirmed.Within(batch.Records)
	write, records, err := t.reconcile(ctx, unconfirmed, batch.Records[from:to], store.Progress{})
	if err != nil || write.Range == nil {
		return err
	}
	return t.write(ctx, write, records)
}

// reconcile returns the write that makes a range hold some events, and the number of records in the write.
// The write covers only the part of the range in which the stored events differ.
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
	if err != nil {
		return store.Write{}, 0, fmt.Errorf("decoding: %w", err)
	}
	return write, to - from, nil
}

func readEvents(ctx context.Context, db *store.Store, dataset int64, all span) (events []source.Raw, err error) {
	err = storedEvents(ctx, db, dataset, all, func(records []source.Raw) error {
		events = append(events, records...)
		return nil
	})
	return events, err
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
