package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/table"
)

// put commits the records of a state stream, together with the rest of a put.
func (a *attempt) put(ctx context.Context, records []source.Raw, put store.Put) error {
	put, err := a.feed.completePut(ctx, records, put)
	if err != nil {
		return err
	}
	return a.committed(len(put.Records), put.Skips, func() (store.Result, error) { return a.writer.Put(ctx, put) })
}

// completePut adds records and their rows to a put. Of several for one key, only the newest counts.
func (f *Feed) completePut(ctx context.Context, records []source.Raw, put store.Put) (_ store.Put, err error) {
	var unfit []table.Reject
	put.Records = slices.Grow(put.Records, len(records))
	for _, r := range records {
		switch {
		case len(r.Key) > store.MaxKeyBytes:
			unfit = append(unfit, table.Reject{Origin: table.Origin{Position: r.Position, Key: r.Key}, Reason: fmt.Sprintf("its key is longer than %d bytes", store.MaxKeyBytes)})
		case r.Pending:
			put.Pending = append(put.Pending, r)
		default:
			put.Records = append(put.Records, r)
		}
	}
	put.Records, put.Pending = newestByKey(put.Records), newestByKey(put.Pending)
	put.Output, err = f.Rows(ctx, put.Records)
	put.Rejects = append(put.Rejects, unfit...)
	return put, err
}

// newestByKey keeps each key's greatest version, and of equal ones the last, in the order of the keys.
func newestByKey(records []source.Raw) []source.Raw {
	slices.SortStableFunc(records, func(a, b source.Raw) int { return cmp.Or(cmp.Compare(a.Key, b.Key), a.Compare(b.Position)) })
	newest := records[:0]
	for i, r := range records {
		if i+1 == len(records) || records[i+1].Key != r.Key {
			newest = append(newest, r)
		}
	}
	return newest
}

// mirror lets a feed keep the table equal to the node's state, for as long as the node is on the stream's chain.
func (a *attempt) mirror(ctx context.Context, feed source.Mirror) error {
	if err := a.feed.mustNotBeForked(ctx, a.checkpoint()); err != nil {
		return err
	}
	a.explain("reading the node's state")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	group, inner := errgroup.WithContext(ctx)
	group.Go(supervisor.Guard(func() error {
		return cmp.Or(feed.Mirror(inner, &replica{attempt: a, stop: stop}), errors.New("the node's updates have ended"))
	}))
	group.Go(supervisor.Guard(func() error {
		for {
			select {
			case head := <-a.polls:
				if seal := a.checkpoint(); head.Latest < seal.Height {
					if err := a.feed.mustNotBeForked(inner, seal); err != nil {
						return err
					}
				}
			case <-inner.Done():
				return inner.Err()
			}
		}
	}))
	err := group.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

// A replica is the stream as a mirror sees it.
type replica struct {
	*attempt
	// stop ends the mirror when a write fails, which the feed could otherwise take for a fault of its node's, and retry.
	stop      context.CancelCauseFunc
	advancing sync.Mutex
}

func (r *replica) fatal(err error) error {
	if _, stored := errors.AsType[*store.Error](err); stored && errors.Is(err, context.Canceled) {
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
	return r.fatal(r.arrive())
}

func (r *replica) Get(ctx context.Context, keys []string) ([]source.Raw, error) {
	return r.db.Entries(ctx, r.writer.State().Active.Dataset.ID, keys)
}

func (r *replica) Versions(ctx context.Context, after string, limit int) ([]source.Raw, error) {
	return r.db.EntriesAfter(ctx, r.writer.State().Active.Dataset.ID, after, limit, false)
}
