package streams

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// pendingBatch is how many pending records are asked for at once.
const pendingBatch = 256

func (a *attempt) notePending() {
	if a.writer.State().Pending > 0 {
		select {
		case a.triggered <- struct{}{}:
		default:
		}
	}
}

// keepCompleting asks for pending records beside the stream, so that they never hold it up.
func (a *attempt) keepCompleting(ctx context.Context, feed source.Completer) error {
	for {
		if err := a.completeDue(ctx, feed); err != nil {
			return err
		}
		select {
		case <-a.triggered:
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// settlePending reports whether a stream that is at its target may count as caught up. A state
// table needs all its keys read. Events get one more try if the run is about to end, or the table to be swapped in.
func (a *attempt) settlePending(ctx context.Context) (bool, error) {
	feed, completes := a.feed.Feed.(source.Completer)
	st, state := a.writer.State(), a.feed.Plan.Key != ""
	if !completes || a.hasCaughtUp() || (!state && !a.deployment.options.Once && !st.Rebuilding()) {
		return true, nil
	}
	a.explain("reading pending records")
	err := a.completeDue(ctx, feed)
	a.explain("")
	return !state || a.writer.State().Pending == 0, err
}

// completeDue asks for every record whose turn has come. After a start, that is all of them.
func (a *attempt) completeDue(ctx context.Context, feed source.Completer) error {
	a.completing.Lock()
	defer a.completing.Unlock()
	if !a.madeDue && a.writer.State().Pending > 0 {
		if err := a.writer.MakeDue(ctx); err != nil {
			return err
		}
	}
	a.madeDue = true
	for turns := a.writer.State().Pending; turns > 0; turns -= pendingBatch {
		due, err := a.writer.TakeDue(ctx, pendingBatch)
		if err != nil || len(due) == 0 {
			return err
		}
		arrived, outage := feed.Complete(ctx, due)
		if err := a.land(ctx, due, arrived); err != nil {
			return err
		}
		// A state table is wrong without its values, while events only come late.
		if outage != nil && (a.feed.Plan.Key != "" || ctx.Err() != nil) {
			return outage
		}
		if outage != nil {
			// A refusal is of some records only, and the rest may have arrived.
			if a.warn(outage); !source.Classify(outage).Refused {
				return nil
			}
		}
	}
	return nil
}

func (a *attempt) warn(err error) {
	failure := supervisor.Describe(err, status.KindEvents)
	a.tracker.Update(func(st *status.Stream) { st.LastError = &failure })
	if a.lastWarning.allows() {
		a.log.Warn("pending records cannot be read now", "endpoint", failure.Endpoint, "error", failure.Message)
	}
}

// land commits records that have arrived. An event joins the table at its own position.
func (a *attempt) land(ctx context.Context, due, arrived []source.Raw) error {
	if len(arrived) == 0 {
		return nil
	}
	if a.feed.Plan.Key != "" {
		defer a.tracker.Advanced()
		return a.put(ctx, arrived, store.Put{Settled: arrived})
	}
	late, skips := make([]store.Late, len(arrived)), 0
	for i, record := range arrived {
		asked := slices.IndexFunc(due, func(r source.Raw) bool { return r.Position == record.Position })
		if asked < 0 || record.Pending {
			return fmt.Errorf("the source completed a record at height %d, index %d that it was not asked for", record.Height, record.Index)
		}
		out, err := a.feed.Rows(ctx, arrived[i:i+1])
		if err != nil {
			return err
		}
		write := store.Write{Range: &store.Range{From: record.Position, To: record.Position}, Raw: store.Pack(arrived[i : i+1]), Output: out}
		late[i], skips = store.Late{Write: write, Asked: due[asked]}, skips+out.Skips
	}
	return a.committed(0, skips, func() (store.Result, error) { return a.writer.Land(ctx, late) })
}
