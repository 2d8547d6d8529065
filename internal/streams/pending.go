package streams

import (
	"context"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// pendingBatch is how many pending records are asked for at once.
const pendingBatch = 256

func (p *pipeline) notePending() {
	if p.dataset().Pending > 0 {
		select {
		case p.triggered <- struct{}{}:
		default:
		}
	}
}

// keepCompleting asks for pending records beside the stream, so that they never hold it up.
func (p *pipeline) keepCompleting(ctx context.Context, feed source.Completer) error {
	for {
		if err := p.completeDue(ctx, feed); err != nil {
			return err
		}
		select {
		case <-p.triggered:
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitPending reports whether a table that is at its target may count as caught up. A state
// table needs all its keys read. Events get one more try if the run is about to end, or the table to be swapped in.
func (p *pipeline) awaitPending(ctx context.Context) (bool, error) {
	feed, completes := p.feed.Feed.(source.Completer)
	lastChance := p.isSingleRun() || p.writer.Build().ID == p.claim.State().Next.ID
	if !completes || p.hasCaughtUp() || !(p.kind.needsPending() || lastChance) {
		return true, nil
	}
	p.explain("reading pending records")
	err := p.completeDue(ctx, feed)
	p.explain("")
	return !p.kind.needsPending() || p.dataset().Pending == 0, err
}

// completeDue asks for every record whose turn has come. After a start, that is all of them.
func (p *pipeline) completeDue(ctx context.Context, feed source.Completer) error {
	p.completing.Lock()
	defer p.completing.Unlock()
	if !p.madeDue && p.dataset().Pending > 0 {
		if err := p.writer.MakeDue(ctx); err != nil {
			return err
		}
	}
	p.madeDue = true
	for turns := p.dataset().Pending; turns > 0; turns -= pendingBatch {
		due, err := p.kind.takeDue(ctx, pendingBatch)
		if err != nil || len(due) == 0 {
			return err
		}
		arrived, outage := feed.Complete(ctx, due)
		if len(arrived) > 0 {
			if err := p.kind.commitArrived(ctx, due, arrived); err != nil {
				return err
			}
		}
		if outage == nil {
			continue
		}
		if p.kind.needsPending() || ctx.Err() != nil {
			return outage
		}
		p.warnOfOutage(outage)
		// A refusal is of some records only, and the rest may have arrived.
		if !source.Classify(outage).Refused {
			return nil
		}
	}
	return nil
}

func (p *pipeline) warnOfOutage(err error) {
	failure := supervisor.Describe(err, status.KindEvents)
	p.tracker.Update(func(st *status.Stream) { st.LastError = &failure })
	if p.lastWarning.allows() {
		p.log.Warn("pending records cannot be read now", "endpoint", failure.Endpoint, "error", failure.Message)
	}
}
