package streams

import (
	"context"
	"errors"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// factoryPoll is how often a child looks for a parent that it is waiting for.
const factoryPoll = 100 * time.Millisecond

// spareLoads is how many more ranges are loaded than the source takes requests, so that it is kept busy while some are decoded.
const spareLoads = 3

// A follower takes a stream to the head by height, and keeps it there.
type follower struct {
	*attempt
	fetcher source.Fetcher
	cutter  *cutter
	factory *store.Factory

	// seen is the head of the round before.
	seen source.Head
	// brokenLinks counts the rounds in a row in which a final batch did not join a checkpoint that stands.
	brokenLinks int
}

func (f *follower) follow(ctx context.Context) error {
	cutter, release := f.node.cutterFor(f.feed)
	defer release()
	f.cutter = cutter
	if f.parent != nil {
		f.factory = &store.Factory{Parent: f.parent.Config, Column: f.feed.Info.Factory.Column}
	}
	head, err := f.nextHead(ctx, source.Head{}, nil)
	if err == nil {
		err = f.resume(ctx, head)
	}
	first := head
	for f.seen = head; err == nil; {
		var again <-chan time.Time
		if again, err = f.round(ctx, head, f.aim(first, head)); err == nil {
			f.seen = head
			head, err = f.nextHead(ctx, head, again)
		}
	}
	return err
}

// aim returns a round's target. A single run keeps to the head that its source saw first, so that a factory and its
// child end together. A child keeps to its own first head until it has caught up, since its factory may never be at the newest.
func (f *follower) aim(first, head source.Head) int64 {
	switch {
	case f.deployment.options.Once:
		first = *f.node.firstHead.Load()
	case f.factory == nil || f.hasCaughtUp():
		return f.target(head)
	}
	return max(f.target(first), min(f.target(head), f.swapHeight()))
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

func (a *attempt) checkpoint() source.Seal { return a.writer.State().Active.Dataset.Checkpoint }

// round goes as far towards a target as one head allows. If the next round need not wait for a head, it returns when that is due.
func (f *follower) round(ctx context.Context, head source.Head, target int64) (<-chan time.Time, error) {
	reachable := min(target, f.target(head))
	if f.factory != nil {
		parent, err := f.followFactory(ctx)
		if err != nil {
			return nil, err
		}
		head.Final = min(head.Final, f.factory.Final.Height)
		if parent < reachable && parent <= f.checkpoint().Height {
			f.explain("waiting for the stream " + f.parent.Config.Name)
			return time.After(min(factoryPoll, f.node.pollInterval)), nil
		}
		reachable = min(reachable, parent)
	}

	var err error
	if from := f.checkpoint().Height + 1; from <= reachable {
		f.explain("")
		err = f.fetchRange(ctx, span{from, reachable}, head.Final)
	} else {
		err = f.idle(ctx, head)
	}
	if broken, ok := errors.AsType[*brokenLink](err); ok {
		return time.After(factoryPoll), f.mend(ctx, head, broken)
	}
	if f.brokenLinks = 0; err != nil {
		return nil, err
	}
	if at := f.checkpoint().Height; at < min(target, f.target(head)) {
		return time.After(0), nil
	} else if at < target {
		return nil, nil
	}
	f.explain(f.standing(head))
	if ready, err := f.settlePending(ctx); !ready || err != nil {
		return nil, err
	}
	return nil, f.arrive()
}

// standing says why a stream that is at its target is not at the head.
func (f *follower) standing(head source.Head) string {
	st := f.writer.State()
	switch d := st.Active.Dataset; {
	case head.Latest < d.Checkpoint.Height && d.Checkpoint.Height >= d.Start:
		return "the node is behind the checkpoint"
	case d.Checkpoint.Height >= f.end() && st.Pending > 0:
		return "waiting for pending records"
	case d.Checkpoint.Height >= f.end() && len(st.Seals) == 0:
		return ""
	case d.Checkpoint.Height >= f.end(), !f.node.cfg.Follow.Tip && head.Latest > d.Checkpoint.Height:
		return "waiting for finality"
	}
	return ""
}

// fetchRange indexes a range. No request spans the final height, since final data needs no seals and can be shared.
func (f *follower) fetchRange(ctx context.Context, all span, final int64) error {
	commit := f.commitEvents
	if f.feed.Plan.Key != "" {
		commit = f.commitState
	}
	w := f.newWritingWalk(f.cutter, f.node.cfg.Concurrency+spareLoads)
	w.load = func(ctx context.Context, asked span) (*piece, error) {
		if asked.from <= final {
			asked.to = min(asked.to, final)
		}
		return f.load(ctx, source.Request{From: asked.from, To: asked.to, Final: asked.to <= final})
	}
	w.commit = func(ctx context.Context, pieces []*piece) error {
		joined, broken := f.joined(pieces, final)
		if len(joined) == 0 {
			return broken
		}
		progress := store.Progress{FinalThrough: &final}
		for _, p := range joined {
			progress.Seals = append(progress.Seals, p.seal)
		}
		if err := commit(ctx, joined, progress); err != nil {
			return err
		}
		f.tracker.Advanced()
		return broken
	}
	return w.run(ctx, all)
}

func (f *follower) load(ctx context.Context, request source.Request) (*piece, error) {
	request.First = request.From == f.writer.State().Active.Dataset.Start
	if f.factory != nil {
		request.Children = f.factory.Children
	}
	batch, err := f.fetch(ctx, request)
	if err != nil {
		return nil, err
	}
	p := newPiece(batch)
	if f.feed.Plan.Key != "" {
		p.records = batch.Records
		return p, nil
	}
	p.raw = store.Pack(batch.Records)
	p.out, err = f.feed.Rows(ctx, batch.Records)
	return p, err
}

func (f *follower) fetch(ctx context.Context, request source.Request) (source.Batch, error) {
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

func (f *follower) commitEvents(ctx context.Context, pieces []*piece, progress store.Progress) error {
	f.tip.Lock()
	defer f.tip.Unlock()
	all := store.Heights(pieces[0].from, pieces[len(pieces)-1].to)
	write := store.Write{Range: &all, Progress: progress}
	for _, p := range pieces {
		write.Raw.Add(p.raw)
	}
	if all.From.Height <= f.writer.State().Active.Dataset.Tip {
		records, err := write.Raw.Unpack()
		if err != nil {
			return err
		}
		return f.reconcile(ctx, all, records, progress)
	}
	var records int
	write.Output, records = merge(pieces)
	defer f.notePending()
	return f.committed(records, write.Skips, func() (store.Result, error) { return f.writer.Write(ctx, write) })
}

func (f *follower) commitState(ctx context.Context, pieces []*piece, progress store.Progress) error {
	var records []source.Raw
	for _, p := range pieces {
		records = append(records, p.records...)
	}
	defer f.notePending()
	return f.put(ctx, records, store.Put{Progress: progress})
}

// followFactory returns the height through which the parent's addresses are known, and on the node's fork.
func (f *follower) followFactory(ctx context.Context) (int64, error) {
	const none = -2 // below every checkpoint
	rewound, err := f.writer.FollowFactory(ctx, f.factory)
	if rewound {
		f.rewound("its factory changed")
	}
	if err != nil || f.factory.Children == nil {
		return none, err
	}
	seal := f.factory.Checkpoint
	if seal == f.factory.Final || seal.Hash == "" || seal.Height <= f.checkpoint().Height {
		return seal.Height, nil
	}
	if verdict, err := f.feed.Check(ctx, seal); verdict != source.Stands || err != nil {
		return f.factory.Final.Height, err
	}
	return seal.Height, nil
}

func (a *attempt) rewound(why string) {
	a.report()
	a.tracker.Update(func(st *status.Stream) { st.Counters.Rewinds++ })
	a.log.Info("rewound", "height", a.checkpoint().Height, "why", why)
}
