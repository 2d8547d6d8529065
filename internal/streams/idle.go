package streams

import (
	"context"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
)

// idle looks after a table that has nothing to fetch.
func (f *follower) idle(ctx context.Context, head source.Head) error {
	if err := f.inspect(ctx, head, f.kind); err != nil {
		return err
	}
	return f.noteIdle(head)
}

// inspect looks for a fork below a head that brings no new height, and for seals that have become final.
func (f *follower) inspect(ctx context.Context, head source.Head, seals sealKeeper) error {
	d := f.dataset()
	atHead := head.Latest == d.Checkpoint.Height && head.Hash != ""
	stands := atHead && head.Hash == d.Checkpoint.Hash
	nodeIsBehind := f.isNodeBehind(head)
	becomesFinal := len(d.Seals) > 0 && d.Seals[0].Height <= head.Final
	isNews := head != f.seen || head.Hash == "" || becomesFinal

	if nodeIsBehind && head != f.seen {
		if err := f.identify(ctx); err != nil {
			return err
		}
	}
	if !stands && isNews && (len(d.Seals) > 0 || nodeIsBehind || atHead) {
		var err error
		stands, err = seals.audit(ctx, head)
		if err != nil {
			return err
		}
	}
	if stands && becomesFinal {
		return seals.finalize(ctx, head.Final)
	}
	return nil
}

func (f *follower) noteIdle(head source.Head) error {
	if err := f.checkNodeIsNotBehind(head); err != nil {
		return err
	}
	// A node that is behind the checkpoint gives the stream nothing, however fast it moves.
	if head.Latest > f.seen.Latest && !f.isNodeBehind(head) {
		f.tracker.Advanced()
	}
	f.tracker.Update(func(st *status.Stream) { st.State = status.Running })
	return nil
}
