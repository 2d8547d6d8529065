package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/table"
)

// NeedsRehearsal reports whether a config has SQL, which only PostgreSQL can check.
func NeedsRehearsal(cfg *config.Config, plans []*table.Plan) bool {
	return len(cfg.Rollups)+len(cfg.Views) > 0 ||
		slices.ContainsFunc(plans, func(p *table.Plan) bool { return p.UsesSQL() }) ||
		slices.ContainsFunc(cfg.Webhooks, func(w config.Webhook) bool { return w.Where != "" })
}

// DDL returns the statements that make a stream's table, if it has no columns in SQL.
func DDL(schema string, plan *table.Plan) []string {
	return streamDDL(schema, plan, declaredTypes(plan.Definition))
}

func streamDDL(schema string, plan *table.Plan, types []string) []string {
	name := quote(schema, plan.Table)
	return append([]string{createTable(name, "", plan.Definition, types)}, indexDDL(name, plan.Indexes)...)
}

func indexDDL(name string, wanted [][]string) []string {
	return each(nameIndexes(0, wanted), func(i index) string { return fmt.Sprintf("CREATE INDEX ON %s (%s)", name, quoteAll(i.columns)) })
}

// Rehearse has PostgreSQL check all SQL in a config against temporary tables of the planned shapes, and returns the DDL of
// the real ones. inspect, if set, sees the temporary tables under their plain names. Nothing is changed.
// What depends on a stream that has no plan is passed over.
func (s *Store) Rehearse(ctx context.Context, cfg *config.Config, plans []*table.Plan, inspect func(context.Context, *pgx.Conn) error) ([]string, error) {
	r := rehearsal{cfg: cfg, tables: map[string]stored{}}
	err := s.inVain(ctx, func(ctx context.Context, t *tx) (err error) {
		r.tx = t
		if err = r.perform(ctx, plans); err == nil {
			err = t.flush(ctx)
		}
		if err == nil && inspect != nil {
			err = inspect(ctx, t.conn)
		}
		return err
	})
	return r.ddl, err
}

type rehearsal struct {
	*tx
	cfg    *config.Config
	tables map[string]stored
	ddl    []string
}

const temporary = "pg_temp"

// Relations returns the names of all tables and views that a config asks for.
func Relations(cfg *config.Config) []string {
	return slices.Concat(
		each(cfg.Streams, func(s config.Stream) string { return s.Table }),
		each(cfg.Rollups, func(r config.Rollup) string { return r.Name }),
		each(cfg.Views, func(v config.View) string { return v.Name }))
}

func (r *rehearsal) perform(ctx context.Context, plans []*table.Plan) error {
	managed := Relations(r.cfg)
	for _, plan := range plans {
		types, err := r.columnTypes(ctx, plan, managed)
		if pointsAt(err, managed) {
			return plan.Stream.At.Errorf("its SQL reads a table that indexerd fills, so the result would depend on which ran ahead; join the two in a view instead (%v)", err)
		}
		if err != nil {
			return err
		}
		if err := r.run(ctx, streamDDL(temporary, plan, types)...); err != nil {
			return misconfigured(plan.Stream.At, err)
		}
		r.tables[plan.Stream.Name] = stored{Build{Definition: plan.Definition}, quote(temporary, plan.Table)}
		r.ddl = append(r.ddl, streamDDL(r.schema, plan, types)...)
	}
	for _, webhook := range r.cfg.Webhooks {
		if stream, planned := r.tables[webhook.Stream]; planned && webhook.Where != "" {
			sql := "SELECT FROM " + quote(temporary, stream.Definition.Table) + " WHERE " + RowQuery{Where: webhook.Where}.wanted()
			if err := r.run(ctx, sql); err != nil {
				return misconfigured(webhook.At.Get("where"), err)
			}
		}
	}
	for _, wanted := range r.cfg.Rollups {
		if err := r.rollup(ctx, wanted); err != nil {
			return err
		}
	}
	return r.views(ctx, len(plans) == len(r.cfg.Streams))
}

// Sample returns as JSON the rows that a plan's table would get, and those that the database would refuse. Nothing is changed.
func (s *Store) Sample(ctx context.Context, plan *table.Plan, rows []table.Row) (objects []string, refused []table.Reject, err error) {
	err = s.inVain(ctx, func(ctx context.Context, t *tx) error {
		name := quote(temporary, plan.Table)
		types, err := t.columnTypes(ctx, plan, nil)
		if err == nil {
			err = t.run(ctx, streamDDL(temporary, plan, types)...)
		}
		if err == nil {
			refused, err = t.insertScratch(ctx, name, plan.Definition, rows)
		}
		if err == nil {
			objects, err = collect(ctx, t, pgx.RowTo[string], "SELECT to_json(_row.*)::text FROM "+name+" AS _row ORDER BY "+quoteAll(plan.PrimaryKey()))
		}
		return err
	})
	return objects, refused, err
}

// insertScratch sends rows the way that real ones go, into a table that is not a build.
func (t *tx) insertScratch(ctx context.Context, name string, def table.Definition, rows []table.Row) ([]table.Reject, error) {
	return sift(ctx, t, rows, func(rows []table.Row) error {
		_, err := t.insertRows(ctx, name, def, rows)
		return err
	})
}

// pointsAt reports whether an error is about one of some tables not existing yet.
func pointsAt(err error, tables []string) bool {
	return err != nil && slices.ContainsFunc(tables, func(name string) bool {
		return strings.Contains(err.Error(), `"`+name+`" does not exist`) && strings.Contains(err.Error(), "relation ")
	})
}

func (r *rehearsal) rollup(ctx context.Context, wanted config.Rollup) error {
	planned, ready := defineRollup(r.cfg, wanted, r.tables)
	if !ready {
		return nil
	}
	if err := r.typeRollup(ctx, &planned, wanted); err != nil {
		return err
	}
	ddl := func(schema string) []string {
		name := quote(schema, wanted.Name)
		return append(r.createRollup(planned, name, ""), indexDDL(name, wanted.Indexes)...)
	}
	r.ddl = append(r.ddl, ddl(r.schema)...)
	return misconfigured(wanted.At, r.run(ctx, ddl(temporary)...))
}

// views tries each view until no more can be made, since one may read another.
func (r *rehearsal) views(ctx context.Context, complete bool) error {
	for waiting := r.cfg.Views; len(waiting) > 0; {
		var (
			failed []config.View
			errs   []error
		)
		for _, view := range waiting {
			err := r.try(ctx, func() error { return r.run(ctx, "CREATE VIEW "+quote(temporary, view.Name)+" AS "+view.SQL) })
			switch {
			case err == nil:
				r.ddl = append(r.ddl, "CREATE VIEW "+r.public(view.Name)+" AS\n"+strings.TrimRight(view.SQL, "; \r\n"))
			case hasCode(err, codeUndefinedTable):
				failed, errs = append(failed, view), append(errs, missingTable(view, r.schema, err))
			default:
				return misconfigured(view.At, err)
			}
		}
		if len(failed) == len(waiting) && complete {
			return errors.Join(errs...)
		}
		if len(failed) == len(waiting) {
			return nil
		}
		waiting = failed
	}
	return nil
}

func missingTable(view config.View, schema string, err error) error {
	if message := pgError(err).Message; strings.Contains(message, `"`+schema+".") {
		return view.At.Errorf("%s. Name streams, rollups and views without their schema.", message)
	}
	return misconfigured(view.At, err)
}
