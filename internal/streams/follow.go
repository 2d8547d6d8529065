package streams

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

const (
	// recheckAfter is how soon a follower looks again at a factory that it is waiting for, or at a link that was broken.
	recheckAfter = 100 * time.Millisecond
	// spareLoads is how many more ranges are loaded than the source takes requests, so that it is kept busy while some are decoded.
	spareLoads = 3
)

// A follower takes a table to the head by height, and keeps it there.
type follower struct {
	*pipeline
	fetcher source.Fetcher
	cutter  *cutter
	// factory is nil unless the table follows the addresses that another stream names.
	factory *factory
	// atGoal, unless nil, ends each step that has brought the table to its goal.
	atGoal func(context.Context) error

	// first is the head of the first step, and seen that of the step before.
	first, seen source.Head
	// brokenLinks counts the steps in a row in which a final batch did not join a checkpoint that stands.
	brokenLinks int
	// nodeWasAhead is when the head was last at or above the checkpoint, or zero.
	nodeWasAhead time.Time
}

// run takes one step for each head, and more while there is more to do.
func (f *follower) run(ctx context.Context) error {
	cutter, release := f.node.cutterFor(f.feed)
	defer release()
	f.cutter = cutter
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
	for {
		again, err := f.step(ctx, head)
		if err != nil {
			return err
		}
		f.seen = head
		head, err = f.nextHead(ctx, head, again)
		if err != nil {
			return err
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
	reachable := min(goal, f.target(head))

	// A child goes no further than its factory.
	if f.factory != nil {
		known, err := f.factory.update(ctx)
		if err != nil {
			return nil, err
		}
		if known < reachable && known <= f.checkpoint().Height {
			f.explain("waiting for the stream " + f.factory.Parent.Name)
			return time.After(min(recheckAfter, f.node.pollInterval)), nil
		}
		reachable = min(reachable, known)
		head.Final = min(head.Final, f.factory.Final.Height)
	}

	// Fetch and commit the new heights. Without any, look for a fork.
	missing := span{f.checkpoint().Height + 1, reachable}
	if missing.length() > 0 {
		f.explain("")
		err = f.fetchRange(ctx, missing, head.Final)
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
	if missing.length() > 0 {
		f.nodeWasAhead = time.Now()
	}

	switch height := f.checkpoint().Height; {
	case height < min(goal, f.target(head)):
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
	return nil, f.reachedTarget()
}

// goal is the height at which the table counts as caught up. A single run keeps to the head that its source saw first, so that a
// factory and its child end together. A child keeps to its own first head until it has caught up, since its factory may never be at the newest.
func (f *follower) goal(head source.Head) int64 {
	first := f.first
	switch {
	case f.isSingleRun():
		first = *f.node.firstHead.Load()
	case f.factory == nil || f.hasCaughtUp():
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

// fetchRange indexes a range. No request spans the final height, since final data needs no seals and can be shared.
func (f *follower) fetchRange(ctx context.Context, all span, final int64) error {
	w := f.stream.newWalk(f.cutter, f.node.cfg.Concurrency+spareLoads)
	w.load = func(ctx context.Context, asked span) (*piece, error) {
		if asked.from <= final {
			asked.to = min(asked.to, final)
		}
		batch, err := f.fetch(ctx, source.Request{From: asked.from, To: asked.to, Final: asked.to <= final})
		if err != nil {
			return nil, err
		}
		return f.kind.prepare(ctx, batch)
	}
	w.commit = func(ctx context.Context, pieces []*piece) error { return f.commitJoined(ctx, pieces, final) }
	return w.run(ctx, all)
}

func (f *follower) fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	request.First = request.From == f.dataset().Start
	if f.factory != nil {
		request.Children = f.factory.Children
	}
	fetch := func() (source.Batch, int, error) {
		batch, err := f.fetcher.Fetch(ctx, request)
		if err == nil {
			err = batch.Validate(request, f.feed.Info)
		}
		// Without a parent's hash, only the checkpoint can show that the node has not been reset meanwhile.
		if err == nil && !f.feed.Info.Linked {
			err = f.feed.mustNotBeForked(ctx, f.checkpoint())
		}
		return batch, sizeOf(batch.Records), err
	}
	if request.Final && request.Children == nil && f.cutter.users.Load() > 1 {
		return f.node.batches.Get(ctx, batchKey{f.feed.FetchKey, request.From, request.To, request.First}, fetch)
	}
	batch, _, err := fetch()
	return batch, err
}

// commitJoined commits the pieces that are linked to the checkpoint, and returns a *brokenLink if those are not all.
func (f *follower) commitJoined(ctx context.Context, pieces []*piece, final int64) error {
	var broken error
	progress := store.Progress{FinalThrough: &final}
	last := f.checkpoint()
	for _, p := range pieces {
		if f.feed.Info.Linked && last.Hash != "" && p.parent != last.Hash {
			broken = &brokenLink{height: p.from, final: p.from <= final}
			break
		}
		last = p.seal
		progress.Seals = append(progress.Seals, last)
	}
	if len(progress.Seals) == 0 {
		return broken
	}
	if err := f.kind.commit(ctx, pieces[:len(progress.Seals)], progress); err != nil {
		return err
	}
	f.notePending()
	f.tracker.Advanced()
	return broken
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
	f.node.batches.Clear()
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

// idle looks after a table that has nothing to fetch.
func (f *follower) idle(ctx context.Context, head source.Head) error {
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
		stands, err = f.kind.audit(ctx, head)
		if err != nil {
			return err
		}
	}
	if stands && becomesFinal {
		if err := f.writer.Finalize(ctx, head.Final); err != nil {
			return err
		}
	}
	if err := f.checkNodeIsNotBehind(head); err != nil {
		return err
	}
	// A node that is behind the checkpoint gives the stream nothing, however fast it moves.
	if head.Latest > f.seen.Latest && !nodeIsBehind {
		f.tracker.Advanced()
	}
	f.tracker.Update(func(st *status.Stream) { st.State = status.Running })
	return nil
}
