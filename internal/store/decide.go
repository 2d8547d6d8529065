package store

import (
	"context"
	"errors"
	"slices"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// An Action is what it takes to bring a stream's table in line with its config.
type Action string

// The actions, from the cheapest.
const (
	Unchanged Action = "unchanged"
	Reindexed Action = "reindexed"
	Restored  Action = "restored from retired data"
	Rebuilt   Action = "rebuilt from raw records"
	Refetched Action = "refetched"
	Created   Action = "created"
)

// A Decision is an action and its reasons.
type Decision struct {
	Action  Action
	Reasons []string
	// Build is the one to go on with. Its ID, and its dataset's, is 0 if it is yet to be made.
	Build Build

	// tableIsGone says that someone has dropped the serving table.
	tableIsGone bool
}

// Decide says what Claim would do, indexes aside, and changes nothing.
func Decide(ctx context.Context, tx *pg.Tx, plan *table.Plan, fetchKey string) (Decision, error) {
	st, builds, err := loadWithBuilds(ctx, tx, plan.Stream.Name)
	if errors.Is(err, ErrUnknownStream) {
		return Decision{Action: Created}, nil
	}
	if err != nil {
		return Decision{}, err
	}
	owned, err := Owns(ctx, tx, st.Serving.Definition.Table, st.Serving.ID)
	if err != nil {
		return Decision{}, err
	}
	decision := choose(st, builds, owned, plan, fetchKey)
	decision.tableIsGone = st.Serving.ID != 0 && !owned
	return decision, nil
}

// choose picks the dataset and the build for a plan. It prefers the serving table's dataset to any other.
func choose(st State, builds []Build, hasTable bool, plan *table.Plan, fetchKey string) Decision {
	serving := st.Serving
	builds = slices.DeleteFunc(builds, func(b Build) bool { return b.Dataset.shortcoming(plan, fetchKey) != "" })
	ofServingDataset := func(b Build) bool { return b.Dataset.ID == serving.Dataset.ID }
	if slices.ContainsFunc(builds, ofServingDataset) {
		builds = slices.DeleteFunc(builds, func(b Build) bool { return !ofServingDataset(b) })
	}
	match := slices.IndexFunc(builds, func(b Build) bool { return b.fits(plan) && (b.ID != serving.ID || hasTable) })

	reasons := plan.Differences(serving.Definition)
	if !hasTable {
		reasons = []string{"its table is gone"}
	}
	switch {
	case len(builds) == 0 && serving.ID == 0:
		return Decision{Action: Created}
	case len(builds) == 0:
		return Decision{Action: Refetched, Reasons: []string{serving.Dataset.shortcoming(plan, fetchKey)}}
	case match >= 0 && builds[match].ID == serving.ID:
		return Decision{Action: Unchanged, Build: builds[match]}
	case match >= 0 && ofServingDataset(builds[match]):
		return Decision{Action: Rebuilt, Reasons: append(reasons, "it is under way"), Build: builds[match]}
	case match >= 0 && builds[match].ID == st.Next.ID:
		return Decision{Action: Refetched, Reasons: []string{"it is under way"}, Build: builds[match]}
	case match >= 0:
		return Decision{Action: Restored, Reasons: []string{"an earlier config asked the node for the same"}, Build: builds[match]}
	case serving.Outdated != "":
		reasons = append(reasons, serving.Outdated)
	case plan.Stream.End != nil && *plan.Stream.End < serving.Height:
		reasons = append(reasons, "end was lowered")
	}
	return Decision{Action: Rebuilt, Reasons: reasons, Build: Build{Dataset: builds[0].Dataset}}
}

// shortcoming says why a plan cannot be served from a dataset, if it cannot.
func (d Dataset) shortcoming(plan *table.Plan, fetchKey string) string {
	switch {
	case d.Abandoned:
		return "its checkpoint was deleted"
	case d.FetchKey != fetchKey:
		return "it asks the node for something else"
	case plan.Start < d.Start:
		return "start is earlier"
	case plan.Start > d.Checkpoint.Height+1:
		return "start is beyond what was fetched"
	}
	return ""
}

func (b Build) fits(plan *table.Plan) bool {
	withinEnd := plan.Stream.End == nil || b.Height <= *plan.Stream.End
	return b.ID != 0 && b.Outdated == "" && withinEnd && len(plan.Differences(b.Definition)) == 0
}
