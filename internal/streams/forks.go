package streams

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
)

// audit rewinds the table if the chain has forked.
func (t *eventTable) audit(ctx context.Context, head source.Head) (stands bool, err error) {
	d := t.dataset()
	// An admin call may have set the checkpoint between two seals, where a fork could hide.
	sealed := d.SealThrough(d.Checkpoint.Height)
	if sealed != d.Checkpoint {
		if err := t.events.Rewind(ctx, sealed); err != nil {
			return false, err
		}
	}
	stands, to, err := t.findFork(ctx, head)
	if to == nil {
		return stands, err
	}
	if err := t.events.Rewind(ctx, *to); err != nil {
		return false, err
	}
	t.reportRewind("the chain forked")
	return false, nil
}

// findFork checks the seals from the newest down. If one has forked, it returns the newest that stands.
// It also reports whether the checkpoint is known to stand.
func (t *eventTable) findFork(ctx context.Context, head source.Head) (stands bool, rewindTo *source.Seal, err error) {
	d := t.dataset()
	seals := slices.Concat([]source.Seal{d.Final}, d.Seals)
	forked := false
	for i, seal := range slices.Backward(seals) {
		if seal.Hash != "" && seal.Height > head.Latest && i > 0 {
			continue
		}
		verdict, err := t.feed.verdictOn(ctx, seal)
		switch {
		case err != nil:
			return false, nil, err
		case verdict == source.Forked && i == 0:
			return false, nil, finalForked(t.stream.Config.Name, seal)
		case verdict == source.Forked:
			forked = true
		case verdict == source.Stands && forked:
			return false, &seal, nil
		case verdict == source.Stands:
			return i == len(seals)-1, nil, nil
		}
	}
	return false, nil, nil
}

func (t *eventTable) reportRewind(why string) {
	t.report()
	t.tracker.Update(func(st *status.Stream) { st.Counters.Rewinds++ })
	t.log.Info("rewound", "height", t.checkpoint().Height, "why", why)
}

// verdictOn lets a seal without a hash stand, since it vouches for nothing that a fork could undo.
func (f *Feed) verdictOn(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	if seal.Hash == "" {
		return source.Stands, nil
	}
	return f.Check(ctx, seal)
}

// mustNotBeForked is for a final seal.
func (f *Feed) mustNotBeForked(ctx context.Context, seal source.Seal) error {
	verdict, err := f.verdictOn(ctx, seal)
	if err == nil && verdict == source.Forked {
		return finalForked(f.Plan.Stream.Name, seal)
	}
	return err
}

// A chainMark is shared by the followers whose checkpoints are known to be on one chain. It has a size so that each has its own address.
type chainMark struct{ _ byte }

// checkSameChain comes after a fetch of an unlinked feed. Without a parent's hash, only the checkpoint can show that the node
// has not been reset meanwhile. Followers on one chain need that shown only once for each seal.
func (f *follower) checkSameChain(ctx context.Context, fetched source.Seal) error {
	check := func() error { return f.feed.mustNotBeForked(ctx, f.checkpoint()) }
	if fetched.Hash == "" {
		return check()
	}
	own, checked := f.chain.Load(), false
	shown, err := f.node.chainOf.Get(ctx, fetched, func() (*chainMark, int, error) {
		checked = true
		return own, 0, check()
	})
	if checked || err == nil && shown == own {
		return err
	}
	if err := check(); err != nil {
		return err
	}
	if shown != nil {
		f.chain.Store(shown)
	}
	return nil
}

func finalForked(stream string, seal source.Seal) error {
	return source.Permanent(fmt.Errorf("the node's chain no longer has the final checkpoint, at height %d: it was reset, or it forked below its own finality. "+
		"Nothing was deleted. If the node is right, rewind to before the fork with `indexerd checkpoint set %s HEIGHT`, or start all streams afresh with `indexerd reset`",
		seal.Height, stream))
}

// A brokenLink is a batch that does not name the checkpoint as its parent.
type brokenLink struct {
	height int64
	final  bool
}

func (b *brokenLink) Error() string {
	return fmt.Sprintf("the link is broken: block %d does not name the stored hash of block %d as its parent", b.height, b.height-1)
}

// mend deals with a broken link: a fork, or an answer from a node that is on one.
func (f *follower) mend(ctx context.Context, head source.Head, broken *brokenLink) error {
	const tries = 3
	f.pooled.cancelAll()
	before := f.checkpoint()
	_, err := f.kind.audit(ctx, head)
	if err != nil || !broken.final || f.checkpoint() != before {
		return err
	}
	f.brokenLinks++
	if f.brokenLinks < tries {
		return nil
	}
	return source.Permanent(fmt.Errorf("%w, though both are final. Nothing was changed; check the node", broken))
}
