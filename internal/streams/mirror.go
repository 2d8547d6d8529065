package streams

import (
	"cmp"
	"context"
	"errors"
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
	t.explain("reading the node's state")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	group, running := source.NewGroup(ctx)
	group.Go(func() error {
		return cmp.Or(feed.Mirror(running, &replica{stateTable: t, stop: stop}), errors.New("the node's updates have ended"))
	})
	group.Go(func() error { return t.watchForReset(running) })
	err := group.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// watchForReset checks the checkpoint whenever the node's head is below it.
func (t *stateTable) watchForReset(ctx context.Context) error {
	for {
		select {
		case head := <-t.polls:
			seal := t.checkpoint()
			if head.Latest >= seal.Height {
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
	err := r.put(ctx, records, store.Put{})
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
		if err := r.put(ctx, records, put); err != nil {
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
