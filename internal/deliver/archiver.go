package deliver

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// AllHeights is the whole table.
var AllHeights = Heights{From: 0, To: math.MaxInt64}

// ArchiveJob returns the job of a sink that keeps an event stream's final rows.
func (h *Hub) ArchiveJob(f Follower, open func(context.Context) (Archive, error)) supervisor.Job {
	connect := func(ctx context.Context, d *delivery) (carrier, error) {
		archive, err := open(ctx)
		return &archiver{delivery: d, archive: archive}, err
	}
	return h.job(f, route{kind: status.KindSink, form: formHeights, history: true, connect: connect})
}

// An archiver tells an Archive which heights have changed.
type archiver struct {
	*delivery
	archive Archive
	// types are those of the columns of the table with the id build.
	build int64
	types []uint32
}

func (a *archiver) close() { _ = a.archive.Close() } // whatever counts has been written

func (a *archiver) advance(ctx context.Context, finishing bool) (caughtUp bool, err error) {
	r := a.reader
	before := r.cursor
	stale, err := a.readStale(ctx)
	if err != nil {
		return false, err
	}
	b := r.backlog
	if b.table == nil || b.table.keyed {
		r.cursor = before
		return true, nil // the stream's event table is yet to take over
	}
	a.beginWrite()
	p := &a.outbox.progress
	u := Update{Stale: stale, Finishing: finishing}
	if p.State != "" {
		u.State = []byte(p.State)
	}
	outcome, err := a.update(ctx, u)
	if errors.Is(err, ErrTableReplaced) {
		r.cursor = before
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if outcome.Rows > 0 {
		a.delivered(outcome.Rows)
	}
	a.due = outcome.Due
	a.tracker.Update(func(st *status.Stream) { st.Detail = outcome.Detail })
	caughtUp = !outcome.More && r.Sequence == b.latest
	if !caughtUp {
		a.due = time.Time{}
	}
	unmoved := len(stale) == 0 && before.Sequence == r.Sequence
	if unmoved && outcome.Rows == 0 && p.Delivered == outcome.Height && p.State == string(outcome.State) {
		a.unconfirmed = 0
		return caughtUp, nil
	}
	p.Delivered = outcome.Height
	p.State = string(outcome.State)
	return caughtUp, a.save(ctx)
}

func (a *archiver) update(ctx context.Context, u Update) (outcome Outcome, err error) {
	t := &eventTable{hub: a.hub, allowance: a.reader.allowance, stream: a.Stream, backlog: a.reader.backlog, types: a.types, advanced: a.tracker.Advanced}
	if a.build != t.backlog.build {
		if err := t.readTypes(ctx); err != nil {
			return outcome, err
		}
		a.build = t.backlog.build
		a.types = t.types
	}
	u.Table = t
	outcome, err = a.archive.Update(ctx, u)
	_, databaseIsBlamed := errors.AsType[*pg.Error](err)
	if err != nil && !databaseIsBlamed && !errors.Is(err, ErrTableReplaced) {
		return outcome, a.failed(ctx, err)
	}
	return outcome, err
}

// readStale moves the cursor to the end of the log, and returns the heights that the changes on the way have touched.
// An archive that has been down so learns of all its work at once, and writes each file once.
func (a *archiver) readStale(ctx context.Context) (stale []Heights, err error) {
	r := a.reader
	for more := true; more; {
		var newest stamp
		err := a.hub.read(ctx, "reading the changes of "+a.Stream, func(ctx context.Context, tx *pg.Tx) (err error) {
			r.backlog, err = readBacklog(ctx, tx, r.cursor)
			queueNewestStamp(tx, a.Stream, &newest)
			return err
		})
		if err != nil {
			return nil, err
		}
		if r.backlog.expired {
			if err := a.startOver(ctx); err != nil {
				return nil, err
			}
		}
		r.Seen = newest
		if r.Doubt != nil {
			r.Doubt = nil
			r.pass(r.backlog.latest)
			return []Heights{AllHeights}, nil
		}
		for _, c := range r.backlog.changes {
			stale = append(stale, c.heights())
			r.pass(c.Sequence)
		}
		stale = merge(stale)
		more = r.Sequence < r.backlog.latest
	}
	return stale, nil
}

// heights returns those in which an event table may differ after a change.
func (c change) heights() Heights {
	switch c.Kind {
	case store.ChangeInsert, store.ChangeReplace:
		return Heights{From: c.From.Height, To: c.To.Height}
	case store.ChangeSwap:
		return Heights{From: c.From.Height, To: math.MaxInt64}
	}
	return AllHeights
}

// merge sorts ranges, and joins those that overlap or touch.
func merge(ranges []Heights) (merged []Heights) {
	slices.SortFunc(ranges, func(a, b Heights) int { return cmp.Compare(a.From, b.From) })
	for _, next := range ranges {
		last := len(merged) - 1
		if last >= 0 && next.From-1 <= merged[last].To {
			merged[last].To = max(merged[last].To, next.To)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}
