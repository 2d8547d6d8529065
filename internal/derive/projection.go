package derive

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/table"
)

// turnWait is how long a replay waits for its turn before the serving tables get their next step.
const turnWait = 100 * time.Millisecond

// commitTime is long enough that a commit costs little beside its events. A longer one would cost more: every update of a row
// passes all the versions that its transaction has made, so a row that each event updates costs the square of their number.
const commitTime = 10 * time.Millisecond

// backfillStep is the length of a step in a first backfill. No older tables wait for a turn then, and the database is idle between steps.
const backfillStep = time.Second

// A Projection is one projection of a deployment.
type Projection struct {
	Config config.Projection
	// Streams are those that the projection reads, in the order of its rules. Orders tells how each numbers its rows.
	Streams   []config.Stream
	Orders    map[string]source.Order
	Publisher publish.Publisher
	// Finished, if set, ends the job once it reports that the streams have, and the projection has applied all their rows.
	Finished func() bool
}

// Job returns the projection as a job.
func (p Projection) Job() supervisor.Job {
	parts := pg.Array(p.Streams, func(s config.Stream) string { return s.At.Digest() + table.PlaceSQL(p.Orders[s.Name]) })
	return supervisor.Job{
		Name:        p.Config.Name,
		Kind:        status.KindProjection,
		Inputs:      pg.Array(p.Streams, func(s config.Stream) string { return s.Name }),
		Tables:      p.Config.TableNames(),
		Fingerprint: table.Digest(append(parts, p.Config.Digest())),
		Run: func(ctx context.Context, attempt *supervisor.Attempt) error {
			j := p.newJob(attempt.Tracker)
			j.retry = attempt.Retry
			defer j.endTurn()
			return run(ctx, j.job, j, p.Finished)
		},
		Watch: func(ctx context.Context, tracker *status.Tracker) error { return watch(ctx, p.newJob(tracker)) },
	}
}

// A projectionJob is one attempt of a projection.
type projectionJob struct {
	Projection
	job
	retry func(ctx context.Context, err error) error

	// runners holds one for each build, by id.
	runners map[int64]*runner
	// hasTurn says that the job holds the turn to replay, and awaitsTurn that it has asked in vain.
	hasTurn, awaitsTurn bool
}

type runner struct {
	projection.Runner
	pace pace
	// arrived says that the last step reached its goal after the streams' backfill, so that the build lacks only what has come since.
	arrived bool
}

func (p Projection) newJob(tracker *status.Tracker) *projectionJob {
	return &projectionJob{Projection: p, job: newJob(p.Config.Name, p.Publisher.Store, tracker), runners: map[int64]*runner{}}
}

func (j *projectionJob) runnerOf(b *surveyedBuild) *runner {
	if j.runners[b.ID] == nil {
		j.runners[b.ID] = &runner{Runner: projection.Runner{Leased: true}}
	}
	return j.runners[b.ID]
}

func (j *projectionJob) Act(ctx context.Context, s projectionSurvey, _ bool) (worked bool, err error) {
	var keptUp bool
	if !j.mayTakeOver(s) {
		keptUp, err = j.keepUp(ctx, s)
		if err != nil {
			return false, err
		}
	}
	if keptUp {
		s, err = j.Look(ctx)
		if err != nil {
			return false, err
		}
	}
	worked, err = j.build(ctx, s)
	if !worked || err != nil || s.wanted == nil || s.wanted.Serving {
		j.endTurn()
	}
	if err != nil && s.serving != nil && s.serving != s.wanted {
		return true, j.retryBeside(ctx, explain(ctx, j, s, err))
	}
	return worked || keptUp, err
}

// build does the next thing for the tables that the config asks for.
func (j *projectionJob) build(ctx context.Context, s projectionSurvey) (worked bool, err error) {
	b := s.wanted
	switch {
	case s.awaited() != "":
		return false, nil
	case len(s.obsolete) > 0:
		return true, j.change(ctx, s.obsolete[0], "dropping old tables of", s.obsolete[0].Drop)
	case b == nil:
		return true, j.create(ctx, s)
	case j.mayTakeOver(s):
		return true, j.Publisher.SwapProjection(ctx, b.Build)
	case !b.Backfilled && s.backfilled() && j.isCurrent(b):
		return true, j.change(ctx, b.Build, "completing", b.MarkBackfilled)
	case !b.lacksStep():
		j.runnerOf(b).arrived = s.backfilled()
		return false, nil
	case !b.Serving && !j.takeTurn(ctx):
		return true, nil
	}
	progress, err := j.advance(ctx, b)
	j.runnerOf(b).arrived = err == nil && progress.Arrived && s.backfilled()
	if progress.Commits > 0 {
		j.count(progress.Commits, progress.Events)
	}
	if progress.Undid {
		j.tracker.Update(func(st *status.Stream) { st.Counters.Rewinds++ })
	}
	return true, projection.Locate(err, j.asInForce())
}

// mayTakeOver reports whether the wanted build should get the names now. During a first
// backfill it serves at once, as its streams' tables do, so that its rows show as they come.
func (j *projectionJob) mayTakeOver(s projectionSurvey) bool {
	b := s.wanted
	if b == nil || b.Serving || s.awaited() != "" {
		return false
	}
	replacesWholeTables := s.serving != nil && s.serving.Backfilled
	return b.Backfilled && j.isCurrent(b) && !s.wouldGoBack() || !s.backfilled() && !replacesWholeTables
}

// isCurrent reports whether a build has all but what has come since its last step, so that a busy chain does not keep it behind for ever.
func (j *projectionJob) isCurrent(b *surveyedBuild) bool {
	if b.blocked || b.broken {
		return false
	}
	return b.IsAt(b.goal) || j.runnerOf(b).arrived && b.ValidThrough() == b.Height && b.Height < b.goal.Target
}

// asInForce returns the projection with the lines that it has now. An edit elsewhere in the file moves those, and restarts no job.
func (j *projectionJob) asInForce() config.Projection {
	all := j.Publisher.InForce().Projections
	i := slices.IndexFunc(all, func(p config.Projection) bool { return p.Digest() == j.Config.Digest() })
	if i < 0 {
		return j.Config
	}
	return all[i]
}

func (j *projectionJob) advance(ctx context.Context, b *surveyedBuild) (projection.Progress, error) {
	r := j.runnerOf(b)
	stride := projection.Stride{Events: r.pace.rows(shortStep), PerCommit: r.pace.rows(commitTime)}
	if b.Serving && !b.Backfilled {
		stride.Events = r.pace.rows(backfillStep)
	}
	began := time.Now()
	progress, err := r.Step(ctx, b.Build, b.goal, stride)
	if err == nil && progress.Events > 0 {
		r.pace.learn(progress.Events, time.Since(began))
	}
	return progress, err
}

// keepUp gives tables that serve by earlier rules their next step. If they cannot take it, they stand still.
func (j *projectionJob) keepUp(ctx context.Context, s projectionSurvey) (worked bool, err error) {
	b := s.serving
	if b == nil || b == s.wanted || b.StandingStill || !b.broken && !b.lacksStep() {
		return false, nil
	}
	if !b.broken {
		_, err := j.advance(ctx, b)
		_, ruleFailed := errors.AsType[*projection.Failure](err)
		if !ruleFailed && !pg.IsPermanent(err) {
			return true, err
		}
		if errors.Is(explain(ctx, j, s, err), store.ErrConflict) {
			return true, store.ErrConflict
		}
		slog.Warn("a projection's earlier rules cannot go on", "projection", j.name, "error", err)
	}
	slog.Info("a projection's tables stand still until a replay has replaced them", "projection", j.name, "height", b.Height)
	return true, j.change(ctx, b.Build, "stopping", b.StandStill)
}

// retryBeside shows the error of a replay and waits out its backoff, while the serving tables go on.
func (j *projectionJob) retryBeside(ctx context.Context, failure error) error {
	if supervisor.IsConflict(failure) || ctx.Err() != nil {
		return failure
	}
	waiting, stop := context.WithCancel(ctx)
	var keeping sync.WaitGroup
	defer keeping.Wait()
	defer stop()
	keeping.Go(func() {
		for waiting.Err() == nil {
			s, err := j.Look(waiting)
			worked := false
			if err == nil {
				worked, err = j.keepUp(waiting, s)
			}
			// An error that lasts is shown by the next try.
			if err != nil || !worked {
				_ = source.Sleep(waiting, turnWait)
			}
		}
	})
	return j.retry(ctx, failure)
}

func (j *projectionJob) create(ctx context.Context, s projectionSurvey) error {
	return j.db.InJobTx(ctx, j.name, "preparing the projection "+j.name, func(ctx context.Context, tx *pg.Tx) error {
		if err := store.HoldLease(ctx, tx, j.name); err != nil {
			return err
		}
		if err := store.ClaimNames(ctx, tx, status.KindProjection, j.name, append(j.Config.TableNames(), j.name)); err != nil {
			return err
		}
		_, err := projection.Create(ctx, tx, j.name, s.definition)
		return err
	})
}

// change runs work on a locked build. It commits only while this replica runs the projection.
func (j *projectionJob) change(ctx context.Context, b *projection.Build, step string, work pg.Work) error {
	return j.db.InJobTx(ctx, j.name, step+" the projection "+j.name, func(ctx context.Context, tx *pg.Tx) error {
		if err := store.HoldLease(ctx, tx, j.name); err != nil {
			return err
		}
		if err := b.Lock(ctx, tx); err != nil {
			return err
		}
		return work(ctx, tx)
	})
}

// takeTurn reports whether the job may replay. Each replay keeps one of the database's cores busy, so they go one after another.
func (j *projectionJob) takeTurn(ctx context.Context) bool {
	if !j.hasTurn {
		waiting, cancel := context.WithTimeout(ctx, turnWait)
		defer cancel()
		j.hasTurn = j.db.ReplayTurn.Acquire(waiting, 1) == nil
	}
	j.awaitsTurn = !j.hasTurn
	if j.awaitsTurn {
		j.tracker.Advanced() // waiting is not being stale
	}
	return j.hasTurn
}

func (j *projectionJob) endTurn() {
	if j.hasTurn {
		j.db.ReplayTurn.Release(1)
	}
	j.hasTurn = false
	j.awaitsTurn = false
}

// Report shows the heights of the wanted build, or of the serving one while there is no other.
func (j *projectionJob) Report(s projectionSurvey) {
	b := s.wanted
	if b == nil {
		b = s.serving
	}
	caughtUp := b != nil && b == s.wanted && b.Serving && b.Backfilled && j.isCurrent(b)
	j.tracker.Update(func(st *status.Stream) {
		st.CaughtUp = caughtUp
		st.StandingStill = s.serving != nil && s.serving.broken
		st.Rebuilding = s.serving != nil && s.serving != s.wanted
		switch {
		case s.awaited() != "":
			st.Detail = "waiting for the stream " + s.awaited()
		case j.awaitsTurn:
			st.Detail = "waiting for the replay of another projection"
		default:
			st.Detail = ""
		}
		if b == nil {
			return
		}
		st.StartHeight = slices.Min(pg.Array(s.inputs, func(in store.Input) int64 { return in.Serving.Definition.Start }))
		st.LastProcessedHeight = b.Height
		st.CheckpointHeight = b.ValidThrough()
		if st.CheckpointHeight < st.StartHeight {
			st.CheckpointHeight = -1
		}
		if !b.blocked && !b.StandingStill {
			st.TargetHeight = b.goal.Target
		}
		st.Counters.Quarantined = b.Quarantined
	})
}
