// Package derive runs the jobs of derived tables: rollups and projections. A job fills its tables from its inputs in short
// transactions, beside the tables that serve, and has the new ones take over the names once they have caught up. It fails alone.
package derive

import (
	"context"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// A job that has nothing to do looks again after a tenth of the time since it last had, within these bounds.
const shortestRest, longestRest = 5 * time.Millisecond, 500 * time.Millisecond

// A job is what every attempt of a derived table has.
type job struct {
	name    string
	store   *store.Store
	db      *pg.DB
	tracker *status.Tracker
	pace    pace
}

func newJob(name string, s *store.Store, tracker *status.Tracker) job {
	return job{name: name, store: s, db: s.DB, tracker: tracker}
}

// A kind is one kind of derived table. It keeps nothing that matters between steps: each begins with a survey, of the type S, of what is stored.
type kind[S comparableSurvey[S]] interface {
	Look(ctx context.Context) (S, error)
	Report(s S)
	// Act does the next thing that is needed, and reports whether there was any. finished says that no more rows will come.
	Act(ctx context.Context, s S, finished bool) (worked bool, err error)
}

type comparableSurvey[S any] interface {
	// SameAs reports whether a later survey has the same tables under the same names.
	SameAs(later S) bool
}

// run takes steps until ctx ends. If inputsFinished is set, it returns once that reports true and nothing is left to do.
func run[S comparableSurvey[S]](ctx context.Context, j job, k kind[S], inputsFinished func() bool) error {
	if err := j.store.CutOffEarlierOwner(ctx, j.name); err != nil {
		return err
	}
	workedAt := time.Now()
	for {
		finished := inputsFinished != nil && inputsFinished()
		worked, err := step(ctx, k, finished)
		if err != nil || (finished && !worked) {
			return err
		}
		if worked {
			workedAt = time.Now()
			continue
		}
		j.tracker.Advanced()
		if err := source.Sleep(ctx, min(max(time.Since(workedAt)/10, shortestRest), longestRest)); err != nil {
			return err
		}
	}
}

func step[S comparableSurvey[S]](ctx context.Context, k kind[S], finished bool) (worked bool, err error) {
	s, err := k.Look(ctx)
	if err != nil {
		return false, err
	}
	k.Report(s)
	worked, err = k.Act(ctx, s, finished)
	if err == nil {
		return worked, nil
	}
	return false, explain(ctx, k, s, err)
}

// explain returns store.ErrConflict if a stream has swapped or dropped its table since a survey, which explains any error.
// If that cannot be told, the error is no verdict on the config, so the failure to look takes its place.
func explain[S comparableSurvey[S]](ctx context.Context, k kind[S], s S, err error) error {
	now, lookErr := k.Look(ctx)
	if lookErr != nil {
		return lookErr
	}
	if !s.SameAs(now) {
		return store.ErrConflict
	}
	return err
}

// watch keeps the status of a paused job true.
func watch[S comparableSurvey[S]](ctx context.Context, k kind[S]) error {
	for {
		s, err := k.Look(ctx)
		if err != nil {
			return err
		}
		k.Report(s)
		if err := source.Sleep(ctx, longestRest); err != nil {
			return err
		}
	}
}

// count notes the progress of a step.
func (j job) count(commits, rows int) {
	j.tracker.Advanced()
	j.tracker.Update(func(st *status.Stream) {
		st.Counters.Commits += int64(commits)
		st.Counters.Records += int64(rows)
	})
}

func sameInputs(before, after []store.Input) bool {
	return slices.EqualFunc(before, after, func(a, b store.Input) bool {
		return a.Active().ID == b.Active().ID && a.Serving.ID == b.Serving.ID && a.Started() == b.Started() && a.Serves() == b.Serves()
	})
}

// notStarted names an input that does not have the table of its config yet, or returns "".
func notStarted(inputs []store.Input) string {
	for _, in := range inputs {
		if !in.Started() {
			return in.Config.Name
		}
	}
	return ""
}

// backfilled reports whether every input has reached its target once.
func backfilled(inputs []store.Input) bool {
	return !slices.ContainsFunc(inputs, func(in store.Input) bool { return !in.Active().Backfilled })
}
