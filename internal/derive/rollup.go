package derive

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/table"
)

// While its streams are in their backfill, a rollup lets rows pile up for as long as it has run, up to this.
// A group is written once in each step, so steps that grow with the table keep the cost in proportion to the rows.
const longestPileUp = 10 * time.Second

// A Rollup is one rollup of a deployment.
type Rollup struct {
	Config config.Rollup
	// Streams are those that the rollup reads.
	Streams   []config.Stream
	Publisher publish.Publisher
	// Finished, if set, ends the job once it reports that the streams have, and the rollup has all their rows.
	Finished func() bool
}

// Job returns the rollup as a job.
func (r Rollup) Job() supervisor.Job {
	parts := pg.Array(r.Streams, func(s config.Stream) string { return s.At.Digest() })
	return supervisor.Job{
		Name:        r.Config.Name,
		Kind:        status.KindRollup,
		Inputs:      pg.Array(r.Streams, func(s config.Stream) string { return s.Name }),
		Fingerprint: table.Digest(append(parts, r.Config.At.Digest())),
		Run: func(ctx context.Context, attempt *supervisor.Attempt) error {
			j := r.newJob(attempt.Tracker)
			return run(ctx, j.job, j, r.Finished)
		},
		Watch: func(ctx context.Context, tracker *status.Tracker) error { return watch(ctx, r.newJob(tracker)) },
	}
}

// A rollupJob is one attempt of a rollup.
type rollupJob struct {
	Rollup
	job

	began, filledAt time.Time
	// checked and indexed are the builds whose definition this attempt has checked, and whose indexes it has built.
	checked, indexed int64
}

func (r Rollup) newJob(tracker *status.Tracker) *rollupJob {
	return &rollupJob{Rollup: r, job: newJob(r.Config.Name, r.Publisher.Store, tracker), began: time.Now()}
}

func (j *rollupJob) Look(ctx context.Context) (survey, error) {
	return pg.Read(ctx, j.db, "looking at the rollup "+j.name, j.survey)
}

func (j *rollupJob) Act(ctx context.Context, s survey, finished bool) (worked bool, err error) {
	build := s.wanted
	switch {
	case notStarted(s.inputs) != "":
		return false, nil
	case build == nil || build.ID != j.checked || len(s.obsolete) > 0:
		return true, j.prepare(ctx, s)
	case s.mayTakeOver():
		return true, j.Publisher.SwapRollup(ctx, build.Name, build.ID)
	case !build.Live() && len(s.lacking()) > 0 && !backfilled(s.inputs):
		if !finished && time.Since(j.filledAt) < min(j.filledAt.Sub(j.began), longestPileUp) {
			return false, nil
		}
		return true, j.fill(ctx, s)
	case !backfilled(s.inputs):
		return false, nil
	case !build.Live():
		return true, j.catchUp(ctx, s)
	case build.ID != j.indexed:
		return true, j.buildIndexes(ctx, build)
	}
	return false, nil
}

// prepare drops the builds that are of no more use, and checks or creates the one that the config asks for.
func (j *rollupJob) prepare(ctx context.Context, s survey) error {
	name := j.name
	def := rollup.Define(j.Config, s.inputs)
	// The check locks the inputs' tables, which a stream may drop while it holds the builds. So those locks end before the builds are locked.
	err := j.db.InJobTx(ctx, name, "checking the rollup "+name, func(ctx context.Context, tx *pg.Tx) error {
		return def.Check(ctx, tx, j.Config, s.tables)
	})
	if err != nil {
		return err
	}
	return j.db.InJobTx(ctx, name, "preparing the rollup "+name, func(ctx context.Context, tx *pg.Tx) error {
		builds, err := rollup.LockBuilds(ctx, tx, name)
		if err != nil {
			return err
		}
		// A stream's swap may have changed the builds before they were locked.
		now, err := j.survey(ctx, tx)
		if err != nil {
			return err
		}
		if !s.SameAs(now) {
			return store.ErrConflict
		}
		for _, b := range builds {
			if slices.Contains(now.obsolete, b.ID) {
				if err := b.Drop(ctx, tx); err != nil {
					return err
				}
			}
		}
		if err := store.HoldLease(ctx, tx, j.name); err != nil {
			return err
		}
		if s.wanted == nil {
			j.checked, err = rollup.Create(ctx, tx, name, def)
			return err
		}
		s.wanted.Adopt(tx, def)
		j.checked = s.wanted.ID
		return nil
	})
}

// change runs work on a locked build. It commits only while this replica runs the rollup.
func (j *rollupJob) change(ctx context.Context, id int64, step string, holdInput string, work func(context.Context, *pg.Tx, *rollup.Build) error) error {
	return j.db.InJobTx(ctx, j.name, step+" the rollup "+j.name, func(ctx context.Context, tx *pg.Tx) error {
		if holdInput != "" {
			store.HoldInput(tx, holdInput)
		}
		build, err := rollup.Lock(ctx, tx, id)
		if err != nil {
			return err
		}
		if err := work(ctx, tx, build); err != nil {
			return err
		}
		return store.HoldLease(ctx, tx, j.name)
	})
}

func (j *rollupJob) buildIndexes(ctx context.Context, build *rollup.Build) error {
	defer j.tracker.Busy("building indexes")()
	t := publish.Table{Job: build.Name, Name: build.Table(), ID: build.ID, Indexes: j.Config.Indexes}
	streamsHaveFinished := j.Finished != nil && j.Finished()
	if err := j.Publisher.BuildIndexes(ctx, t, !streamsHaveFinished); err != nil {
		return err
	}
	j.indexed = build.ID
	if build.Backfilled {
		return nil
	}
	return j.change(ctx, build.ID, "completing", "", func(_ context.Context, tx *pg.Tx, b *rollup.Build) error {
		b.MarkBackfilled(tx)
		return nil
	})
}

// Report shows the input in which the rollup is furthest behind, or else the lowest.
func (j *rollupJob) Report(s survey) {
	j.tracker.SetProblem(s.rowless.Problem(j.name), status.CauseNoRows)
	j.tracker.Update(func(st *status.Stream) {
		st.Detail = ""
		st.CaughtUp = false
		st.Warnings = nil
		st.StandingStill = s.serving != nil && s.serving.StandingStill
		st.Rebuilding = s.serving != nil && s.serving != s.wanted
		if notStarted(s.inputs) != "" {
			st.Detail = "waiting for the stream " + notStarted(s.inputs)
		}
		if s.wanted == nil {
			return
		}
		in := s.furthestBehind()
		st.StartHeight = in.Active().Definition.Start
		st.LastProcessedHeight = s.held(in)
		st.CheckpointHeight = min(s.held(in), in.Active().Dataset.Checkpoint.Height)
		if st.CheckpointHeight < st.StartHeight {
			st.CheckpointHeight = -1
		}
		st.FinalHeight = in.Active().Dataset.Final.Height
		st.HeadHeight = in.Active().Height
		st.TargetHeight = in.Active().Height
		st.CaughtUp = s.wanted.Serving && s.wanted.Live() && s.wanted.ID == j.indexed
		st.Counters.Quarantined = s.wanted.Quarantined
		if s.wanted.Quarantined > 0 {
			st.Warnings = []string{fmt.Sprintf("it leaves out rows that it cannot take; `indexerd quarantine %s` says which, and why", j.name)}
		}
	})
}
