package projection

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A Rejection is a row of a stream whose rule has refused it.
type Rejection struct {
	Stream        string
	Height, Index int64
	Item          int32
	Tx, Reason    string
}

// Try applies the rows of some heights in a transaction that is to be rolled back, and needs nothing stored.
// The projection's tables, and those of the plans of its streams, must exist as temporary tables under their plain names.
func Try(ctx context.Context, tx *pg.Tx, wanted config.Projection, plans []*table.Plan, from, through int64) ([]Rejection, error) {
	p := program{schema: pg.Temporary, tables: map[string]string{}, streams: map[string]streamTable{}}
	var inputs []store.Input
	for _, plan := range plans {
		inputs = append(inputs, store.Input{Config: plan.Stream, State: store.State{Serving: store.Build{Definition: plan.Definition}}})
		p.streams[plan.Stream.Name] = streamTable{pg.Quote(pg.Temporary, plan.Table), plan.Definition}
	}
	p.Definition = Define(wanted, inputs, Orders(plans))
	for _, t := range p.Tables {
		p.tables[t.Name] = pg.Quote(pg.Temporary, t.Name)
	}
	if err := tx.Exec(ctx, p.ddl()...); err != nil {
		return nil, pg.Misconfigured(wanted.At, err)
	}
	tx.Set("statement_timeout", fmt.Sprint(tx.Timeout.Milliseconds()))
	rejections, err := pg.Collect(ctx, tx, pgx.RowToStructByPos[Rejection], "SELECT * FROM "+p.loopName()+"($1, $2)", from-1, through)
	failure := failureOf(err)
	if failure != nil {
		return nil, Locate(failure, wanted)
	}
	tx.Set("statement_timeout", "0")
	return rejections, err
}

// Orders returns how each of some streams numbers its rows, by name.
func Orders(plans []*table.Plan) map[string]source.Order {
	orders := map[string]source.Order{}
	for _, plan := range plans {
		orders[plan.Stream.Name] = plan.Order
	}
	return orders
}

// CheckOrder refuses a projection whose streams' rows have no order among each other. It passes over a stream that has no plan.
func CheckOrder(wanted config.Projection, plans []*table.Plan) error {
	var earlier []*table.Plan
	for _, r := range wanted.Rules {
		for _, plan := range plans {
			if plan.Stream.Name == r.Name {
				earlier = append(earlier, plan)
			}
		}
		if err := table.CheckOrder(earlier...); err != nil {
			return r.At.Errorf("%w", err)
		}
	}
	return nil
}
