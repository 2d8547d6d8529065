package streams

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

const (
	// recheckAfter is how soon a follower looks again at an input or a cohort that it is waiting for, or at a link that was broken.
	recheckAfter = 100 * time.Millisecond
	// spareLoads is how many more ranges are loaded than the source takes requests, so that it is kept busy while some are decoded.
	spareLoads = 3
)

// A follower takes a table to the head by height, and keeps it there.
type follower struct {
	*pipeline
	// chain stands for the chain that an unlinked feed's checkpoint is on.
	chain atomic.Pointer[chainMark]
	// factory is nil unless the table follows the addresses that another stream names.
	factory *factory
	// lookups is nil unless the table has any.
	lookups *lookups
	// atGoal, unless nil, ends each step that has brought the table to its goal.
	atGoal func(context.Context) error
	// together, unless nil, hands the steps over to the table's cohort for as long as it can.
	together func(context.Context, *follower, source.Head) (joined bool, err error)

	// first is the head of the first step, and seen that of the step before.
	first, seen source.Head
	// brokenLinks counts the steps in a row in which a final batch did not join a checkpoint that stands.
	brokenLinks int
	// nodeWasAhead is when the head was last at or above the checkpoint, or zero.
	nodeWasAhead time.Time
}

// run takes one step for each head, and more while there is more to do.
func (f *follower) run(ctx context.Context) error {
	f.joinPool()
	defer f.pooled.leave()
	f.opened()
	head, err := f.nextHead(ctx, source.Head{}, nil)
	if err != nil {
		return err
	}
	f.first = head
	f.seen = head
	// Anything may have happened to the chain while the stream was stopped.
	if _, err := f.kind.audit(ctx, head); err != nil {
		return err
	}
	if f.target(head)-f.checkpoint().Height > firstSpan {
		if err := f.node.starts.await(ctx); err != nil {
			return err
		}
	}
	for {
		again, err := f.step(ctx, head)
		if err != nil {
			return err
		}
		f.seen = head
		head, err = f.awaitStep(ctx, head, again)
		if err != nil {
			return err
		}
	}
}

func (f *follower) joinPool() {
	f.pooled = &poolMember{
		feed:          f.feed,
		cutter:        f.node.cutterOf(f.feed.Info),
		start:         f.dataset().Start,
		end:           f.stream.end(),
		checkpoint:    f.checkpoint,
		isCaughtUp:    f.hasCaughtUp,
		copiesThrough: f.copier.lastHeight(),
	}
	f.node.pool.join(f.pooled)
	f.chain.Store(new(chainMark))
}

// awaitStep returns the head for the follower's next step of its own. A table that has caught up goes on with its cohort until then.
func (f *follower) awaitStep(ctx context.Context, last source.Head, again <-chan time.Time) (source.Head, error) {
	if again != nil || f.together == nil {
		return f.nextHead(ctx, last, again)
	}
	for {
		joined, err := f.together(ctx, f, last)
		if err != nil {
			return last, err
		}
		if joined {
			// The table has not acted on the cohort's last head.
			f.seen = last
			latest, err := f.node.head(ctx)
			return latest.Head, err
		}
		// The table may only be waiting for an input to join, or for its swap. It must not wait for the next block, which it would take alone.
		select {
		case next := <-f.polls:
			return next.Head, nil
		case <-time.After(recheckAfter):
		case <-ctx.Done():
			return last, ctx.Err()
		}
	}
}

func (f *follower) nextHead(ctx context.Context, last source.Head, again <-chan time.Time) (source.Head, error) {
	select {
	case next := <-f.polls:
		return next.Head, nil
	case <-again:
		return last, nil
	case <-ctx.Done():
		return last, ctx.Err()
	}
}

// step goes as far as one head allows. If the next step need not wait for a head, it returns when that step is due.
func (f *follower) step(ctx context.Context, head source.Head) (again <-chan time.Time, err error) {
	goal := f.goal(head)
	target := min(goal, f.target(head))
	reachable := target

	// A dependant goes no further than its inputs.
	recheck := min(recheckAfter, f.node.pollInterval)
	if f.isDependant() {
		inputs, err := f.followInputs(ctx, head)
		if err != nil {
			return nil, err
		}
		if inputs.whole < reachable && inputs.whole <= f.checkpoint().Height {
			f.explain("waiting for " + inputs.awaited)
			return time.After(recheck), nil
		}
		reachable = min(reachable, inputs.whole)
		head.Final = min(head.Final, inputs.final)
	}

	// Fetch and commit the new heights. Without any, look for a fork.
	missing := span{f.checkpoint().Height + 1, reachable}
	if err := f.renewDonors(ctx, missing); err != nil {
		return nil, err
	}
	if missing.length() > 0 {
		f.explain("")
		err = f.fetchRange(ctx, missing, head.Final, func(ctx context.Context, pieces []*piece) error { return f.commit(ctx, pieces, head.Final) })
	} else {
		err = f.idle(ctx, head)
	}
	broken, isBroken := errors.AsType[*brokenLink](err)
	if isBroken {
		return time.After(recheckAfter), f.mend(ctx, head, broken)
	}
	f.brokenLinks = 0
	if err != nil {
		return nil, err
	}

	height := f.checkpoint().Height
	switch {
	case height < target:
		return time.After(0), nil
	case height < goal:
		return nil, nil
	}
	f.explain(f.whyNotAtHead(head))
	if head.SyncingTo > 0 && f.checkpoint().Height < f.stream.end() {
		return nil, nil
	}
	if f.atGoal != nil {
		if err := f.atGoal(ctx); err != nil {
			return nil, err
		}
	}
	complete, err := f.awaitPending(ctx)
	if !complete || err != nil {
		return nil, err
	}
	if f.lookups != nil && !f.hasCaughtUp() && !f.lookups.isSettled() {
		return time.After(recheck), nil
	}
	return nil, f.reachedTarget()
}

// goal is the height at which the table counts as caught up. A single run keeps to the head that its source saw first, so that a
// dependant ends with its inputs. A dependant keeps to its own first head until it has caught up, since its inputs may never be at the newest.
func (f *follower) goal(head source.Head) int64 {
	first := f.first
	switch {
	case f.isSingleRun():
		first = *f.node.firstHead.Load()
	case !f.isDependant() || f.hasCaughtUp():
		return f.target(head)
	}
	return max(f.target(first), min(f.target(head), f.swapHeight()))
}

// whyNotAtHead explains a table that is at its target.
func (f *follower) whyNotAtHead(head source.Head) string {
	d := f.dataset()
	atEnd := d.Checkpoint.Height >= f.stream.end()
	switch {
	case head.SyncingTo > 0 && !atEnd:
		return syncingText(head)
	case f.writer.Build().IsStale():
		return derivingAgain
	case f.isNodeBehind(head):
		return "the node is behind the checkpoint"
	case atEnd && d.Pending > 0:
		return "waiting for pending records"
	case atEnd && len(d.Seals) == 0:
		return ""
	case atEnd, !f.node.cfg.Follow.Tip && head.Latest > d.Checkpoint.Height:
		return "waiting for finality"
	}
	return ""
}

// fetchRange hands the pieces of a range to commit, in order.
func (f *follower) fetchRange(ctx context.Context, all span, final int64, commit func(context.Context, []*piece) error) error {
	w := f.stream.newWalk(f.pooled.cutter, f.node.cfg.Concurrency+spareLoads)
	w.cut = func(gap span) span { return f.pooled.cut(gap, final) }
	w.load = func(ctx context.Context, asked span) (*piece, error) {
		defer f.pooled.release(asked.from)
		batch, err := f.fetch(ctx, source.Request{From: asked.from, To: asked.to, Final: asked.to <= final})
		if err != nil {
			return nil, err
		}
		return f.kind.prepare(ctx, batch)
	}
	w.commit = commit
	return w.run(ctx, all)
}

func (f *follower) fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	request.First = request.From == f.dataset().Start
	if f.factory != nil {
		request.Children = f.factory.Children
	}
	return f.copier.fetch(ctx, request, f.askNode)
}

func (f *follower) askNode(ctx context.Context, request source.Request) (source.Batch, error) {
	batch, err := f.pooled.fetch(ctx, request)
	if err != nil {
		return batch, err
	}
	if err := batch.Validate(request, f.feed.Info); err != nil {
		return batch, err
	}
	if f.feed.Info.Linked {
		return batch, nil
	}
	return batch, f.checkSameChain(ctx, batch.Seal)
}

// commit commits the pieces that are linked to the checkpoint, and returns a *brokenLink if those are not all.
func (f *follower) commit(ctx context.Context, pieces []*piece, final int64) error {
	progress, broken := f.link(pieces, final)
	if len(progress.Seals) == 0 {
		return broken
	}
	if err := f.kind.commit(ctx, pieces[:len(progress.Seals)], progress); err != nil {
		return err
	}
	f.noteProgress()
	return broken
}

// link returns the seals of the pieces that are linked to the checkpoint, and a *brokenLink if those are not all.
func (f *follower) link(pieces []*piece, final int64) (store.Progress, error) {
	progress := store.Progress{FinalThrough: &final}
	last := f.checkpoint()
	for _, p := range pieces {
		// A piece that was copied names no parent.
		if f.feed.Info.Linked && last.Hash != "" && p.parent != "" && p.parent != last.Hash {
			return progress, &brokenLink{height: p.from, final: p.from <= final}
		}
		last = p.seal
		progress.Seals = append(progress.Seals, last)
	}
	return progress, nil
}

func (f *follower) noteProgress() {
	f.pooled.cancelThrough(f.checkpoint().Height)
	f.nodeWasAhead = time.Now()
	f.notePending()
	f.tracker.Advanced()
}
