package streams

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// mirror lets a feed keep the table equal to the node's state, for as long as the node is on the stream's chain.
func (t *stateTable) mirror(ctx context.Context, feed source.Mirror) error {
	if err := t.feed.mustNotBeForked(ctx, t.checkpoint()); err != nil {
		return err
	}
	if err := t.nameUnreadable(ctx); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	own := &replica{stateTable: t, stop: stop}
	var target source.Replica = own
	if t.feed.parents != nil {
		named, err := t.awaitFactory(ctx)
		if err != nil {
			return err
		}
		target = childReplica{own, named}
	}
	t.explain("reading the node's state")
	group, running := source.NewGroup(ctx)
	group.Go(func() error {
		return cmp.Or(feed.Mirror(running, target), errors.New("the node's updates have ended"))
	})
	group.Go(func() error { return t.watchForReset(running) })
	err := group.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// awaitFactory returns a child's addresses once its parent has caught up, so that the first listing is of the whole table.
func (t *stateTable) awaitFactory(ctx context.Context) (*store.Named, error) {
	head, err := t.node.head(ctx)
	if err != nil {
		return nil, err
	}
	target := t.target(head.Head)
	if t.isSingleRun() {
		target = t.target(*t.node.firstHead.Load())
	}
	t.explain("waiting for " + t.feed.parents.String())
	named := store.NewNamed(t.feed.parents)
	for {
		before := named.Through
		if err := named.Update(ctx, t.db); err != nil {
			return nil, asConflict(err)
		}
		if named.Ready && named.Through >= target {
			return named, nil
		}
		if named.Through > before {
			t.tracker.Advanced()
		}
		if err := source.Sleep(ctx, recheckAfter); err != nil {
			return nil, err
		}
	}
}

// asConflict starts the stream again if its factory has lost an address. The next listing removes that row.
func asConflict(err error) error {
	if errors.Is(err, store.ErrUnnamed) {
		return store.ErrConflict
	}
	return err
}

// nameUnreadable has status name the keys whose present values the node cannot give.
func (t *stateTable) nameUnreadable(ctx context.Context) error {
	const mostNamed = 10
	defer t.report()
	d := t.dataset()
	if d.Pending == 0 {
		t.unreadable.Store(nil)
		return nil
	}
	pending, err := t.db.PendingKeys(ctx, d.ID, mostNamed)
	if err != nil {
		return err
	}
	names := make([]string, len(pending))
	for i, r := range pending {
		names[i] = t.feed.Plan.KeyText(r.Key)
	}
	if d.Pending > mostNamed {
		names = append(names, "and more, which `indexerd verify` lists")
	}
	t.unreadable.Store(new("rows are out of date or missing, since the node cannot give the present value of " + strings.Join(names, ", ")))
	return nil
}

// watchForReset checks the checkpoint whenever the node's head has fallen below it.
// A subscription runs ahead of the polls, so a head that is merely old says nothing of a reset.
func (t *stateTable) watchForReset(ctx context.Context) error {
	highest := t.checkpoint().Height
	for {
		select {
		case head := <-t.polls:
			seal := t.checkpoint()
			highest = max(highest, head.Latest)
			if head.Latest >= min(seal.Height, highest) {
				continue
			}
			if err := t.feed.mustNotBeForked(ctx, seal); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A replica is the stream as a mirror sees it.
type replica struct {
	*stateTable
	// stop ends the mirror when a write fails, which the feed could otherwise take for a fault of its node's, and retry.
	stop      context.CancelCauseFunc
	advancing sync.Mutex
	// marking lets a put that changes the pending keys run alone, so that no key is marked after its value has come.
	marking sync.RWMutex
}

// A childReplica is the replica of a factory's child.
type childReplica struct {
	*replica
	named *store.Named
}

func (r childReplica) Children(ctx context.Context) ([]string, int64, error) {
	err := r.named.Update(ctx, r.db)
	return r.named.Addresses(math.MaxInt64), r.named.Through, r.fatal(asConflict(err))
}

// commitRecords stores records. A pending record marks its key as unreadable, and any other takes that mark away.
func (r *replica) commitRecords(ctx context.Context, records []source.Raw, put store.Put) error {
	isPending := func(r source.Raw) bool { return r.Pending }
	r.marking.RLock()
	if r.dataset().Pending == 0 && !slices.ContainsFunc(records, isPending) {
		defer r.marking.RUnlock()
		return r.put(ctx, records, put)
	}
	r.marking.RUnlock()

	r.marking.Lock()
	defer r.marking.Unlock()
	before := r.dataset().Pending
	var marked []string
	for _, record := range records {
		if record.Pending {
			marked = append(marked, record.Key)
		} else {
			put.Arrived = append(put.Arrived, record)
		}
	}
	stored, err := r.Get(ctx, marked)
	if err != nil {
		return err
	}
	versions := map[string]source.Position{}
	for _, record := range newestByKey(append(stored, put.Arrived...)) {
		versions[record.Key] = record.Position
	}
	outdone := func(r source.Raw) bool { return r.Pending && r.Compare(versions[r.Key]) < 0 }
	if err := r.put(ctx, slices.DeleteFunc(slices.Clone(records), outdone), put); err != nil {
		return err
	}
	if marked == nil && r.dataset().Pending == before {
		return nil
	}
	return r.nameUnreadable(ctx)
}

func (r *replica) fatal(err error) error {
	_, writing := errors.AsType[*pg.Error](err)
	if writing && errors.Is(err, context.Canceled) {
		// The feed gave up on its own write, whose outcome is now unknown.
		r.stop(store.ErrConflict)
	} else if err != nil {
		r.stop(err)
	}
	return err
}

func (r *replica) Put(ctx context.Context, records []source.Raw) error {
	if len(records) == 0 {
		return nil
	}
	err := r.commitRecords(ctx, records, store.Put{})
	if err == nil {
		r.tracker.Advanced()
	}
	return r.fatal(err)
}

func (r *replica) Advance(ctx context.Context, records []source.Raw, seal source.Seal) error {
	r.advancing.Lock()
	defer r.advancing.Unlock()
	var put store.Put
	if seal.Height > r.checkpoint().Height {
		put.Progress = store.Progress{Seals: []source.Seal{seal}, FinalThrough: &seal.Height}
	}
	if len(records)+len(put.Seals) > 0 {
		if err := r.commitRecords(ctx, records, put); err != nil {
			return r.fatal(err)
		}
		r.tracker.Advanced()
	}
	r.explain("")
	return r.fatal(r.reachedTarget())
}

func (r *replica) Get(ctx context.Context, keys []string) ([]source.Raw, error) {
	return r.db.Entries(ctx, r.dataset().ID, keys)
}

func (r *replica) Versions(ctx context.Context, after string, limit int) ([]source.Raw, error) {
	return r.db.EntriesAfter(ctx, r.dataset().ID, after, limit, false)
}
