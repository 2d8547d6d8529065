package streams

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// A brokenLink is a batch that does not name the checkpoint as its parent.
type brokenLink struct {
	height int64
	final  bool
}

func (b *brokenLink) Error() string {
	return fmt.Sprintf("the link is broken: block %d does not name the stored hash of block %d as its parent", b.height, b.height-1)
}

// joined returns the pieces that are linked to the checkpoint, and a *brokenLink if those are not all.
func (f *follower) joined(pieces []*piece, final int64) ([]*piece, error) {
	last := f.checkpoint()
	for i, p := range pieces {
		if f.feed.Info.Linked && last.Hash != "" && p.parent != last.Hash {
			return pieces[:i], &brokenLink{height: p.from, final: p.from <= final}
		}
		last = p.seal
	}
	return pieces, nil
}

// mend deals with a broken link: a fork, or an answer from a node that is on one.
func (f *follower) mend(ctx context.Context, head source.Head, broken *brokenLink) error {
	const patience = 3
	f.node.batches.Clear()
	before := f.checkpoint()
	if _, err := f.audit(ctx, head); err != nil || !broken.final || f.checkpoint() != before {
		return err
	}
	if f.brokenLinks++; f.brokenLinks < patience {
		return nil
	}
	return source.Permanent(fmt.Errorf("%w, though both are final. Nothing was changed; check the node", broken))
}

// resume makes sure that the checkpoint is on the node's chain, whatever happened while the stream was stopped.
func (f *follower) resume(ctx context.Context, head source.Head) error {
	// An admin call may have set it between two seals, where a fork could hide.
	st := f.writer.State()
	if sealed := st.SealThrough(f.checkpoint().Height); sealed != f.checkpoint() {
		if err := f.writer.Rewind(ctx, sealed); err != nil {
			return err
		}
	}
	_, err := f.audit(ctx, head)
	return err
}

// idle looks after a stream that has nothing to fetch.
func (f *follower) idle(ctx context.Context, head source.Head) error {
	st, checkpoint := f.writer.State(), f.checkpoint()
	stands := head.Latest == checkpoint.Height && head.Hash != "" && head.Hash == checkpoint.Hash
	behind := head.Latest < checkpoint.Height && checkpoint.Height >= st.Active.Dataset.Start
	differs := head.Latest == checkpoint.Height && head.Hash != ""
	news := head != f.seen || head.Hash == "" || len(st.Seals) > 0 && st.Seals[0].Height <= head.Final
	var err error
	if behind && head != f.seen {
		err = f.identify(ctx)
	}
	if err == nil && !stands && news && (len(st.Seals) > 0 || behind || differs) {
		stands, err = f.audit(ctx, head)
	}
	if err == nil && stands && len(st.Seals) > 0 && st.Seals[0].Height <= head.Final {
		_, err = f.writer.Write(ctx, store.Write{Progress: store.Progress{FinalThrough: &head.Final}})
	}
	if err != nil {
		return err
	}
	// A node that is behind the checkpoint gives the stream nothing, however fast it moves.
	if head.Latest > f.seen.Latest && !behind {
		f.tracker.Advanced()
	}
	f.tracker.Update(func(st *status.Stream) { st.State = status.Running })
	return nil
}

// audit checks the seals from the newest down. If one has forked, it rewinds to the newest that
// stands. It reports whether the checkpoint is known to stand as it was.
func (f *follower) audit(ctx context.Context, head source.Head) (stands bool, err error) {
	st := f.writer.State()
	seals := slices.Concat([]source.Seal{st.Active.Dataset.Final}, st.Seals)
	forked := false
	for i, seal := range slices.Backward(seals) {
		verdict := source.Stands // a seal without a hash vouches for nothing that a fork could undo
		if seal.Hash != "" && seal.Height > head.Latest && i > 0 {
			continue
		}
		if seal.Hash != "" {
			if verdict, err = f.feed.Check(ctx, seal); err != nil {
				return false, err
			}
		}
		switch {
		case verdict == source.Forked && i == 0:
			return false, finalForked(f.Config.Name, seal)
		case verdict == source.Forked:
			forked = true
		case verdict == source.Stands && forked:
			if err = f.writer.Rewind(ctx, seal); err == nil {
				f.rewound("the chain forked")
			}
			return false, err
		case verdict == source.Stands:
			return i == len(seals)-1, nil
		}
	}
	return false, nil
}

func (f *Feed) mustNotBeForked(ctx context.Context, seal source.Seal) error {
	if seal.Hash == "" {
		return nil
	}
	verdict, err := f.Check(ctx, seal)
	if err == nil && verdict == source.Forked {
		return finalForked(f.Plan.Stream.Name, seal)
	}
	return err
}

func finalForked(stream string, seal source.Seal) error {
	return source.Permanent(fmt.Errorf("the node's chain no longer has the final checkpoint, at height %d: it was reset, or it forked below its own finality. "+
		"Nothing was deleted. If the node is right, rewind to before the fork with `indexerd checkpoint set %s HEIGHT`, or start over with `indexerd checkpoint delete %[2]s`",
		seal.Height, stream))
}
