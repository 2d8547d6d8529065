package derive

import (
	"context"
	"slices"

	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// A projectionSurvey is what is stored about a projection and its inputs, as of one moment.
type projectionSurvey struct {
	inputs     []store.Input
	definition projection.Definition
	// serving has the tables' names, and wanted is the build that the config asks for. Either may be nil, and they may be the same.
	serving, wanted *surveyedBuild
	// obsolete are the builds that neither serve nor are wanted.
	obsolete []*projection.Build
}

type surveyedBuild struct {
	*projection.Build
	// blocked says that one of its streams has no table for now. It then has no goal.
	blocked bool
	goal    projection.Goal
	// broken says that it can never go on: a table is gone, or its streams have changed in a way that it cannot undo.
	broken bool
}

func (j *projectionJob) Look(ctx context.Context) (s projectionSurvey, err error) {
	err = j.db.InSnapshot(ctx, "looking at the projection "+j.name, func(ctx context.Context, tx *pg.Tx) (err error) {
		s, err = j.survey(ctx, tx)
		return err
	})
	return s, err
}

func (j *projectionJob) survey(ctx context.Context, tx *pg.Tx) (s projectionSurvey, err error) {
	s.inputs, err = store.LoadInputs(ctx, tx, j.Streams)
	if err != nil {
		return s, err
	}
	builds, err := projection.Builds(ctx, tx, j.name)
	if err != nil {
		return s, err
	}
	s.definition = projection.Define(j.Config, s.inputs, j.Orders)
	digest := s.definition.Digest()
	for _, stored := range builds {
		b, err := j.examine(ctx, tx, stored, s.inputs)
		if err != nil {
			return s, err
		}
		if b.Serving {
			s.serving = b
		}
		if s.wanted == nil && !b.broken && !b.Outdated && b.Digest() == digest {
			b.Definition = s.definition // with the config's comments, so that an error has the config's line
			s.wanted = b
		}
		if b != s.serving && b != s.wanted {
			s.obsolete = append(s.obsolete, stored)
		}
	}
	return s, nil
}

// examine finds a build's goal. A build of earlier rules may read streams that are not among the config's inputs.
func (j *projectionJob) examine(ctx context.Context, tx *pg.Tx, stored *projection.Build, inputs []store.Input) (*surveyedBuild, error) {
	b := &surveyedBuild{Build: stored, broken: true}
	whole, err := b.IsWhole(ctx, tx)
	if err != nil || !whole || b.StandingStill {
		return b, err
	}
	if !slices.Equal(b.Streams(), pg.Array(inputs, func(in store.Input) string { return in.Config.Name })) {
		inputs, err = store.LoadInputs(ctx, tx, j.Publisher.InForce().StreamsNamed(b.Streams()))
		if err != nil || len(inputs) < len(b.Rules) {
			return b, err
		}
	}
	if !b.CanRead(inputs) {
		return &surveyedBuild{Build: stored, blocked: true}, nil
	}
	b.goal, err = b.GoalFor(ctx, tx, inputs)
	b.broken = !b.Suits(inputs) || !b.CanReach(b.goal)
	return b, err
}

func (s projectionSurvey) SameAs(later projectionSurvey) bool {
	return sameInputs(s.inputs, later.inputs) && s.wanted.id() == later.wanted.id() && s.serving.id() == later.serving.id()
}

func (b *surveyedBuild) id() int64 {
	if b == nil {
		return 0
	}
	return b.ID
}

// lacksStep reports whether a build, which may be nil, can and should take a step.
func (b *surveyedBuild) lacksStep() bool {
	return b != nil && !b.blocked && !b.broken && b.Lacks(b.goal)
}

// awaited names the input that has to get its table before the projection can go on, or returns "".
// A new build waits for a stream's rebuild, since its rules may use the new columns. It also waits
// while a stream derives its rows again, since each batch of those would start the replay anew.
func (s projectionSurvey) awaited() string {
	for _, in := range s.inputs {
		isChanging := !in.Started() || in.Rebuilding() || in.Serving.IsStale()
		if !in.Serves() || s.wanted == nil && isChanging {
			return in.Config.Name
		}
	}
	return ""
}

// backfilled goes by the serving tables, which are those that a projection reads.
func (s projectionSurvey) backfilled() bool {
	return !slices.ContainsFunc(s.inputs, func(in store.Input) bool { return !in.Serving.Backfilled })
}

// wouldGoBack reports whether the wanted build lacks blocks that readers already see in the serving one.
func (s projectionSurvey) wouldGoBack() bool {
	return s.serving != nil && !s.serving.broken && s.wanted.Height < min(s.serving.Height, s.wanted.goal.Target)
}
