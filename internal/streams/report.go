package streams

import (
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// logInterval is the least pause between two lines about a backfill's progress.
const logInterval = 10 * time.Second

// report copies the stored state into the status.
func (p *pipeline) report() {
	b := p.writer.Build()
	p.reportWarnings()
	p.reportProblems()
	rebuilding := p.claim.State().Rebuilding()
	p.tracker.Update(func(s *status.Stream) {
		showBuild(s, b)
		s.Rebuilding = rebuilding
		if p.feed.Plan.HasLookups() && p.isLive.Load() {
			s.CaughtUp = p.isDerived()
		}
	})
}

func showBuild(s *status.Stream, b store.Build) {
	s.StartHeight = b.Definition.Start
	s.CheckpointHeight = b.Dataset.Checkpoint.Height
	if s.CheckpointHeight < b.Dataset.Start {
		s.CheckpointHeight = -1
	}
	s.LastProcessedHeight = b.Height
	s.LowestPendingHeight = b.Gaps.LowestPending
	s.Counters.Quarantined = b.Quarantined
	s.Counters.Pending = b.Dataset.Pending
	s.Counters.Untraced = b.Dataset.Untraced
	s.Counters.SkippedHeights = b.Gaps.Skipped
}

// reportProblems says why the table is not to be trusted, although the stream goes on.
func (p *pipeline) reportProblems() {
	p.warning.Lock()
	defer p.warning.Unlock()
	b := p.writer.Build()
	rowless := b.Rowless()
	_, completes := p.feed.Feed.(source.Completer)
	if completes && p.kind.needsPending() {
		rowless.Pending = 0 // every key of such a table is pending until it is first read
	}
	problem := rowless.Problem(p.stream.Config.Name)
	outage := p.outage.Load()
	if outage != nil && b.Dataset.Pending > 0 {
		problem = status.Problem{Cause: status.CausePending, Message: "pending records cannot be read: " + outage.Message}
	}
	p.stream.reportProblem(p.tracker, problem, status.CauseNoRows, status.CausePending)
}

// reportProblem is the tracker's SetProblem, with a line in the log for a problem that is new.
func (s *Stream) reportProblem(tracker *status.Tracker, problem status.Problem, replaced ...status.Cause) {
	if tracker.SetProblem(problem, replaced...) {
		slog.Warn("the stream is not healthy", "stream", s.Config.Name, "why", problem.Message)
	}
}

// reportWarnings shows the present warnings, and logs the new ones.
func (p *pipeline) reportWarnings() {
	p.warning.Lock()
	defer p.warning.Unlock()
	// A feed may learn of more as it reads, as when a program is upgraded.
	warnings := slices.Clip(p.feed.Feed.Info().Warnings)
	for _, warning := range []*string{p.unreadable.Load(), p.aboutHead.Load()} {
		if warning != nil && *warning != "" {
			warnings = append(warnings, *warning)
		}
	}
	logged := p.tracker.Snapshot().Warnings
	for _, warning := range warnings {
		if !slices.Contains(logged, warning) {
			p.log.Warn(warning)
		}
	}
	p.tracker.Update(func(s *status.Stream) { s.Warnings = warnings })
}

func (p *pipeline) explain(detail string) {
	p.tracker.Update(func(st *status.Stream) { st.Detail = detail })
}

// reportCommit times and counts a commit of some records, of which skips were not selected.
func (p *pipeline) reportCommit(began time.Time, records, skips int, result store.Result) {
	took := time.Since(began)
	observe := p.stream.deployment.options.ObserveCommit
	if observe != nil {
		observe(p.stream.Config.Name, took)
	}
	p.report()
	p.tracker.Update(func(st *status.Stream) {
		st.Counters.Commits++
		st.Counters.Records += int64(records)
		st.Counters.ParserSkips += int64(skips)
		st.Counters.ValidationFailures += result.Rejects
		if records > 0 {
			st.LastRecordAt = time.Now()
		}
	})
	st := p.tracker.Snapshot()
	p.log.Debug("committed", "height", st.LastProcessedHeight, "records", records, "rows", result.Rows, "took", took.String())
	if result.Rejects > 0 && p.lastWarning.allows() {
		p.log.Warn("records were quarantined; `indexerd quarantine` says why", "total", st.Counters.Quarantined)
	}
	if !p.hasCaughtUp() && p.lastProgress.allows() {
		p.log.Info("indexing", "height", st.LastProcessedHeight, "target", st.TargetHeight, "records", st.Counters.Records)
	}
}

// A throttle allows one line every logInterval.
type throttle struct{ next atomic.Int64 }

func (t *throttle) allows() bool {
	next, now := t.next.Load(), time.Now()
	return now.UnixNano() >= next && t.next.CompareAndSwap(next, now.Add(logInterval).UnixNano())
}
