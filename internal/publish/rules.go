package publish

import (
	"context"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/projection/lint"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// CheckRules returns the first mistake in the rules of a config's projections, or else what is doubtful in them.
// Nothing is changed. The rule for a stream that has no plan is passed over.
func CheckRules(ctx context.Context, db *pg.DB, cfg *config.Config, plans []*table.Plan) (warnings []error, err error) {
	for _, wanted := range cfg.Projections {
		events, err := eventsOf(ctx, db, cfg, plansRead(wanted, plans))
		if err != nil {
			return nil, err
		}
		err = db.DryRun(ctx, "checking the rules of "+wanted.Name, func(ctx context.Context, tx *pg.Tx) error {
			if err := provideUnits(ctx, tx, allSQL(cfg)); err != nil {
				return err
			}
			found, err := lint.Check(ctx, tx, wanted, events)
			warnings = append(warnings, found...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return warnings, nil
}

// plansRead returns those of some plans whose streams a projection reads.
func plansRead(wanted config.Projection, plans []*table.Plan) []*table.Plan {
	return slices.DeleteFunc(slices.Clone(plans), func(plan *table.Plan) bool {
		return !slices.ContainsFunc(wanted.Rules, func(r config.Rule) bool { return r.Name == plan.Stream.Name })
	})
}

// eventsOf has a transaction of its own, since a stream's SQL may use the users' tables, and lint's transaction must have used none.
func eventsOf(ctx context.Context, db *pg.DB, cfg *config.Config, plans []*table.Plan) (map[string]lint.Event, error) {
	events := map[string]lint.Event{}
	err := db.DryRun(ctx, "finding the types of the streams' columns", func(ctx context.Context, tx *pg.Tx) error {
		if err := provideUnits(ctx, tx, allSQL(cfg)); err != nil {
			return err
		}
		for _, plan := range plans {
			types, err := store.ColumnTypes(ctx, tx, plan, nil)
			if err != nil {
				return err
			}
			events[plan.Stream.Name] = lint.Event{Names: plan.Names(), Types: types, IDs: plan.IDs}
		}
		return nil
	})
	return events, err
}
