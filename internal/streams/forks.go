package streams

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
)

// audit checks the seals from the newest down. If one has forked, it rewinds to the newest that stands.
func (t *eventTable) audit(ctx context.Context, head source.Head) (stands bool, err error) {
	d := t.dataset()
	// An admin call may have set the checkpoint between two seals, where a fork could hide.
	sealed := d.SealThrough(d.Checkpoint.Height)
	if sealed != d.Checkpoint {
		if err := t.events.Rewind(ctx, sealed); err != nil {
			return false, err
		}
	}
	seals := slices.Concat([]source.Seal{d.Final}, d.Seals)
	forked := false
	for i, seal := range slices.Backward(seals) {
		if seal.Hash != "" && seal.Height > head.Latest && i > 0 {
			continue
		}
		verdict, err := t.feed.verdictOn(ctx, seal)
		switch {
		case err != nil:
			return false, err
		case verdict == source.Forked && i == 0:
			return false, finalForked(t.stream.Config.Name, seal)
		case verdict == source.Forked:
			forked = true
		case verdict == source.Stands && forked:
			return false, t.rewind(ctx, seal)
		case verdict == source.Stands:
			return i == len(seals)-1, nil
		}
	}
	return false, nil
}

func (t *eventTable) rewind(ctx context.Context, to source.Seal) error {
	if err := t.events.Rewind(ctx, to); err != nil {
		return err
	}
	t.reportRewind("the chain forked")
	return nil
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

func finalForked(stream string, seal source.Seal) error {
	return source.Permanent(fmt.Errorf("the node's chain no longer has the final checkpoint, at height %d: it was reset, or it forked below its own finality. "+
		"Nothing was deleted. If the node is right, rewind to before the fork with `indexerd checkpoint set %s HEIGHT`, or start over with `indexerd checkpoint delete %[2]s`",
		seal.Height, stream))
}
