package streams

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// logInterval is the least pause between two lines about a backfill's progress.
const logInterval = 10 * time.Second

// report copies the stored state into the status.
func (a *attempt) report() {
	st := a.writer.State()
	shown := func(height, start int64) int64 {
		if height < start {
			return -1
		}
		return height
	}
	// A feed may learn of more as it reads, as when a program is upgraded.
	warnings, logged := a.feed.Feed.Info().Warnings, a.tracker.Snapshot().Warnings
	for _, warning := range warnings {
		if !slices.Contains(logged, warning) {
			a.log.Warn(warning)
		}
	}
	a.tracker.Update(func(s *status.Stream) {
		s.Warnings = warnings
		s.CheckpointHeight = shown(st.Active.Dataset.Checkpoint.Height, st.Active.Dataset.Start)
		s.LastProcessedHeight = st.Active.Height
		s.Rebuilding = st.Rebuilding()
		s.Counters.Quarantined, s.Counters.Pending = st.Quarantined, st.Pending
	})
}

func (a *attempt) explain(detail string) {
	a.tracker.Update(func(st *status.Stream) { st.Detail = detail })
}

// committed times and counts a commit of some records, of which skips were not selected.
func (a *attempt) committed(records, skips int, write func() (store.Result, error)) error {
	began := time.Now()
	result, err := write()
	if err != nil {
		return err
	}
	took := time.Since(began)
	if observe := a.deployment.options.ObserveCommit; observe != nil {
		observe(a.Config.Name, took)
	}
	a.report()
	a.tracker.Update(func(st *status.Stream) {
		st.Counters.Commits++
		st.Counters.Records += int64(records)
		st.Counters.ParserSkips += int64(skips)
		st.Counters.ValidationFailures += result.Rejects
		if records > 0 {
			st.LastRecordAt = time.Now()
		}
	})
	st := a.tracker.Snapshot()
	a.log.Debug("committed", "height", st.LastProcessedHeight, "records", records, "rows", result.Rows, "took", took.String())
	if result.Rejects > 0 && a.lastWarning.allows() {
		a.log.Warn("records were quarantined; `indexerd quarantine` says why", "total", st.Counters.Quarantined)
	}
	if !a.hasCaughtUp() && a.lastProgress.allows() {
		a.log.Info("indexing", "height", st.LastProcessedHeight, "target", st.TargetHeight, "records", st.Counters.Records)
	}
	return nil
}

// A throttle allows one line every logInterval.
type throttle struct{ next atomic.Int64 }

func (t *throttle) allows() bool {
	next, now := t.next.Load(), time.Now()
	return now.UnixNano() >= next && t.next.CompareAndSwap(next, now.Add(logInterval).UnixNano())
}
