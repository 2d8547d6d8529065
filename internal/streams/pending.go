package streams

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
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
	mustAsk := p.kind.needsPending() || lastChance
	if !completes || p.hasCaughtUp() || !mustAsk {
		return true, nil
	}
	p.explain("reading pending records")
	err := p.completeDue(ctx, feed)
	p.explain("")
	return !p.kind.needsPending() || p.dataset().Pending == 0, err
}

// completeDue asks for every record whose turn has come. After a start or an outage, that is all of them.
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
		arrived, failure := feed.Complete(ctx, due)
		if len(arrived) > 0 {
			if err := p.kind.commitArrived(ctx, due, arrived); err != nil {
				return err
			}
		}
		if failure != nil && (p.kind.needsPending() || ctx.Err() != nil) {
			return failure
		}
		if err := p.judgeRound(ctx, failure); err != nil {
			return err
		}
		// A refusal is of some records only, and the rest may have arrived.
		if failure != nil && !source.Classify(failure).Refused {
			return nil
		}
	}
	return nil
}

// judgeRound shows how a round of pending records has ended, and makes the stream unhealthy during an outage.
func (p *pipeline) judgeRound(ctx context.Context, failure error) error {
	defer p.reportProblems()
	isOutage, err := p.isOutage(ctx, failure)
	if err != nil {
		return err
	}
	if !isOutage && p.outage.Swap(nil) != nil {
		p.madeDue = false // the records' turns have grown far apart meanwhile
		p.tracker.Update((*status.Stream).Recover)
	}
	if failure == nil {
		return nil
	}
	described := supervisor.Describe(failure, status.KindEvents)
	described.Summary = "Pending records cannot be read"
	p.tracker.Update(func(st *status.Stream) { st.LastError = &described })
	if isOutage {
		p.outage.CompareAndSwap(nil, &described)
	} else if p.lastWarning.allows() {
		p.log.Warn("some pending records cannot be read", "endpoint", described.Endpoint, "error", described.Message)
	}
	return nil
}

// isOutage tells a service that is down or wrong from records that are junk.
func (p *pipeline) isOutage(ctx context.Context, failure error) (bool, error) {
	if !errors.Is(failure, source.ErrNothingArrived) {
		return failure != nil && !source.Classify(failure).Refused, nil
	}
	// After a restart, old junk alone is enough for that error. A later row shows that the service has worked since.
	unanswered, err := p.writer.PendingSinceLastRow(ctx)
	return unanswered >= status.RowlessLimit, err
}

// notePending keeps some of the records that the node has left pending, for verifyPending to ask for.
func (v *Verification) notePending(fresh []source.Raw) {
	for _, r := range fresh {
		if r.Pending && len(v.pending) < pendingBatch {
			v.pending = append(v.pending, r)
		}
	}
}

// verifyPending fails if the content of events cannot be had, since then only their positions were compared.
func (v *Verification) verifyPending(ctx context.Context) error {
	completer, completes := v.feed.Feed.(source.Completer)
	if !completes || v.feed.Plan.IsState() {
		return nil
	}
	if len(v.pending) > 0 {
		_, err := completer.Complete(ctx, v.pending)
		if err != nil && (!source.Classify(err).Refused || errors.Is(err, source.ErrNothingArrived)) {
			return fmt.Errorf("records could not be compared, since their content cannot be read: %w", err)
		}
	}
	served := v.state.Serving
	problem := served.Rowless().Problem(v.Config.Name)
	if problem.Cause == status.CausePending {
		return errors.New(problem.Message)
	}
	if served.Dataset.Pending > 0 {
		slog.Warn("pending records have no rows yet", "stream", v.Config.Name, "pending", served.Dataset.Pending, "lowest_height", served.Gaps.LowestPending)
	}
	return nil
}
