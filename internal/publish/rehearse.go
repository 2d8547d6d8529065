package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/value"
)

// NeedsRehearsal reports whether a config has SQL, which only PostgreSQL can check.
func NeedsRehearsal(cfg *config.Config, plans []*table.Plan) bool {
	return len(cfg.Rollups)+len(cfg.Projections)+len(cfg.Views) > 0 ||
		slices.ContainsFunc(plans, func(p *table.Plan) bool { return p.UsesSQL() }) ||
		slices.ContainsFunc(cfg.Webhooks, func(w config.Webhook) bool { return w.Where != "" })
}

// DDL returns the statements that make a stream's table, if it has no columns in SQL.
func DDL(schema string, plan *table.Plan) []string {
	return streamDDL(schema, plan, store.DeclaredTypes(plan.Definition))
}

func streamDDL(schema string, plan *table.Plan, types []string) []string {
	t := plannedTable(pg.Quote(schema, plan.Table), plan)
	return append([]string{store.CreateTable(t.Name, "", plan.Definition, types)}, t.indexDDL()...)
}

func (t Table) indexDDL() []string {
	return pg.Array(t.indexes(), func(i index) string { return fmt.Sprintf("CREATE INDEX ON %s (%s)", t.Name, i.keys) })
}

// Rehearse has PostgreSQL check the SQL of a config's streams, rollups and views against temporary tables of the
// planned shapes, and returns the DDL of the real ones. inspect sees the temporary tables under their plain names.
// Nothing is changed. What depends on a stream that has no plan is passed over.
func Rehearse(ctx context.Context, db *pg.DB, cfg *config.Config, plans []*table.Plan, inspect pg.Work) ([]string, error) {
	r := rehearsal{cfg: cfg, tables: map[string]string{}, ids: map[string]value.IDSpelling{}}
	err := db.DryRun(ctx, "checking the config's SQL", func(ctx context.Context, tx *pg.Tx) error {
		r.tx = tx
		if err := provideUnits(ctx, tx, allSQL(cfg)); err != nil {
			return err
		}
		for _, plan := range plans {
			if err := r.stream(ctx, plan); err != nil {
				return err
			}
		}
		for _, wanted := range cfg.Rollups {
			if err := r.rollup(ctx, wanted); err != nil {
				return err
			}
		}
		for _, wanted := range cfg.Projections {
			if err := r.projection(ctx, wanted, plans); err != nil {
				return err
			}
		}
		if err := r.views(ctx, len(plans) == len(cfg.Streams)); err != nil {
			return err
		}
		for _, webhook := range cfg.Webhooks {
			if err := r.webhook(ctx, webhook); err != nil {
				return err
			}
		}
		return inspect(ctx, tx)
	})
	return r.ddl, err
}

type rehearsal struct {
	tx  *pg.Tx
	cfg *config.Config
	// planned holds the streams that have a temporary table, and tables those tables' qualified names, by stream.
	planned []store.Input
	tables  map[string]string
	// ids holds how each temporary table spells addresses and hashes, by its plain name.
	ids map[string]value.IDSpelling
	ddl []string
}

func (r *rehearsal) stream(ctx context.Context, plan *table.Plan) error {
	managed := relations(r.cfg)
	types, err := store.ColumnTypes(ctx, r.tx, plan, managed)
	if lacksTable(err, managed) {
		return plan.Stream.At.Errorf("its SQL reads a table that indexerd fills, so the result would depend on which ran ahead; join the two in a view instead (%v)", err)
	}
	if err != nil {
		return err
	}
	if err := r.tx.Exec(ctx, streamDDL(pg.Temporary, plan, types)...); err != nil {
		return pg.Misconfigured(plan.Stream.At, err)
	}
	r.planned = append(r.planned, store.Input{Config: plan.Stream, State: store.State{Serving: store.Build{Definition: plan.Definition}}})
	r.tables[plan.Stream.Name] = pg.Quote(pg.Temporary, plan.Table)
	r.ids[plan.Table] = plan.IDs
	r.ddl = append(r.ddl, streamDDL(r.tx.Schema, plan, types)...)
	return nil
}

// lacksTable reports whether an error is about one of some tables not existing yet.
func lacksTable(err error, tables []string) bool {
	return err != nil && slices.ContainsFunc(tables, func(name string) bool {
		return strings.Contains(err.Error(), `"`+name+`" does not exist`) && strings.Contains(err.Error(), "relation ")
	})
}

func (r *rehearsal) rollup(ctx context.Context, wanted config.Rollup) error {
	inputs := slices.DeleteFunc(slices.Clone(r.planned), func(in store.Input) bool { return !rollup.Reads(wanted, in.Config.Name) })
	if len(inputs) < len(rollup.Streams(r.cfg, wanted)) {
		return nil
	}
	def := rollup.Define(wanted, inputs)
	r.ids[wanted.Name] = def.SpellIDs(r.ids)
	if err := def.Check(ctx, r.tx, wanted, r.tables); err != nil {
		return err
	}
	ddl := func(schema string) []string {
		t := Table{Name: pg.Quote(schema, wanted.Name), Indexes: wanted.Indexes}
		return append(def.DDL(r.tx.DB, t.Name, ""), t.indexDDL()...)
	}
	r.ddl = append(r.ddl, ddl(r.tx.Schema)...)
	return pg.Misconfigured(wanted.At, r.tx.Exec(ctx, ddl(pg.Temporary)...))
}

// projection makes the tables. The rules are for package lint to check.
func (r *rehearsal) projection(ctx context.Context, wanted config.Projection, plans []*table.Plan) error {
	if err := projection.CheckOrder(wanted, plans); err != nil {
		return err
	}
	ids := value.NeverHex
	for _, stream := range r.cfg.StreamsOf(wanted) {
		ids = min(ids, r.ids[stream.Table])
	}
	for _, written := range wanted.Tables {
		t := projection.DefineTable(written)
		if err := r.tx.Exec(ctx, t.DDL(pg.Quote(pg.Temporary, t.Name), 0)...); err != nil {
			return pg.Misconfigured(written.At, err)
		}
		r.ids[t.Name] = ids
		r.ddl = append(r.ddl, t.DDL(r.tx.Public(t.Name), 0)...)
	}
	return nil
}

// views tries each view until no more can be made, since one may read another.
func (r *rehearsal) views(ctx context.Context, complete bool) error {
	for waiting := r.cfg.Views; len(waiting) > 0; {
		var (
			failed []config.View
			errs   []error
		)
		for _, view := range waiting {
			statement, hasMembers, err := selectOf(ctx, r.tx, pg.Temporary, view)
			if err != nil {
				return err
			}
			if !hasMembers {
				continue // one of the union's streams has no plan
			}
			err = r.tx.Savepoint(ctx, func() error { return r.tx.Exec(ctx, "CREATE VIEW "+pg.Quote(pg.Temporary, view.Name)+" AS "+statement) })
			switch {
			case err == nil:
				if err := r.refuseTraps(ctx, view.At, statement, statement); err != nil {
					return err
				}
				r.ddl = append(r.ddl, "CREATE VIEW "+r.tx.Public(view.Name)+" AS\n"+strings.TrimRight(statement, "; \r\n"))
			case pg.HasCode(err, pg.CodeUndefinedTable):
				failed = append(failed, view)
				errs = append(errs, missingTable(view, r.tx.Schema, err))
			default:
				return pg.Misconfigured(view.At, err)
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

// webhook passes over a webhook whose table the rehearsal could not make.
func (r *rehearsal) webhook(ctx context.Context, webhook config.Webhook) error {
	name := webhook.Stream
	for _, stream := range r.cfg.Streams {
		if stream.Name == webhook.Stream {
			name = stream.Table
		}
	}
	_, made := r.ids[name]
	if webhook.Where == "" || !made {
		return nil
	}
	query := "SELECT FROM " + pg.Quote(pg.Temporary, name) + " WHERE " + pg.Expression(webhook.Where, nil)
	return r.refuseTraps(ctx, webhook.At.Get("where"), webhook.Where, query)
}

// refuseTraps checks the user's SQL within a query over the temporary tables.
func (r *rehearsal) refuseTraps(ctx context.Context, at config.Section, sql, query string) error {
	shape, err := r.tx.Probe(ctx, query)
	if err != nil {
		return pg.Misconfigured(at, err)
	}
	ids := value.NeverHex
	for _, name := range shape.Reads {
		spelling, ours := r.ids[name]
		if ours {
			ids = min(ids, spelling)
		}
	}
	return r.tx.RefuseTraps(ctx, pg.UserSQL{At: at, Text: sql, Query: query, Columns: shape.ReadColumns, IDs: ids})
}

// provideUnits lets a dry run call units() in a database that no daemon has prepared. Other SQL needs no right to create anything.
func provideUnits(ctx context.Context, tx *pg.Tx, texts []string) error {
	if !slices.ContainsFunc(texts, func(sql string) bool { return sqltext.Mentions(sql, store.Units) }) {
		return nil
	}
	return store.PrepareSchemas(ctx, tx)
}

// allSQL returns the expressions and statements of a config.
func allSQL(cfg *config.Config) []string {
	var texts []string
	for _, stream := range cfg.Streams {
		texts = append(texts, streamSQL(stream)...)
	}
	for _, wanted := range cfg.Rollups {
		for _, in := range wanted.Inputs {
			texts = append(texts, in.Where)
			for _, e := range slices.Concat(in.By, in.Sum, in.Min, in.Max, in.First, in.Last) {
				texts = append(texts, e.SQL)
			}
		}
	}
	for _, wanted := range cfg.Projections {
		texts = append(texts, pg.Array(wanted.Rules, func(r config.Rule) string { return r.Body.SQL })...)
	}
	return slices.Concat(texts,
		pg.Array(cfg.Views, func(v config.View) string { return v.SQL }),
		pg.Array(cfg.Webhooks, func(w config.Webhook) string { return w.Where }))
}

func streamSQL(stream config.Stream) []string {
	texts := []string{stream.Where}
	for _, c := range slices.Concat(stream.Columns, stream.ExtraColumns) {
		texts = append(texts, c.SQL)
		texts = append(texts, pg.Array(c.Match, func(match config.Expression) string { return match.SQL })...)
	}
	return texts
}

// planSQL adds the expressions of the streams that a plan's lookups lead to, which are examined with it.
func planSQL(plan *table.Plan) []string {
	texts := streamSQL(plan.Stream)
	for _, input := range plan.Inputs {
		texts = append(texts, planSQL(input)...)
	}
	return texts
}

// Warnings returns what is doubtful, but allowed, in a plan's SQL. Nothing is changed.
func Warnings(ctx context.Context, db *pg.DB, plan *table.Plan) (warnings []string, err error) {
	err = db.DryRun(ctx, "checking the SQL of "+plan.Stream.Name, func(ctx context.Context, tx *pg.Tx) error {
		if err := provideUnits(ctx, tx, planSQL(plan)); err != nil {
			return err
		}
		found, err := store.Examine(ctx, tx, plan, nil)
		for _, name := range found.Unrepeatable {
			warnings = append(warnings, "the column "+name+" depends on the clock or on chance, so a rebuild gives it other values, "+
				"and `verify` leaves it out; the block's time is _time")
		}
		return err
	})
	return warnings, err
}

func missingTable(view config.View, schema string, err error) error {
	message := pg.ServerError(err).Message
	if strings.Contains(message, `"`+schema+".") {
		return view.At.Errorf("%s. Name streams, rollups and views without their schema.", message)
	}
	return pg.Misconfigured(view.At, err)
}
