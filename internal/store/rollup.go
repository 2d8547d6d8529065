package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/table"
)

// A rollup is stored with its table, so that whoever writes one of its streams keeps it current, whatever their config.
type rollup struct {
	name string
	id   int64

	Columns []rollupColumn `json:"columns"`
	Inputs  []rollupInput  `json:"inputs"`
	// ByTime orders `first` and `last` by time, since the inputs are on several chains.
	ByTime bool `json:"by_time"`
}

type rollupColumn struct {
	Name string `json:"name"`
	// Func is the config's key for it: by, sum, count, min, max, first or last.
	Func string `json:"func"`
	Type string `json:"type"`
}

type rollupInput struct {
	Stream string `json:"stream"`
	Build  int64  `json:"build"`
	Table  string `json:"table"`
	Each   bool   `json:"each"`
	Where  string `json:"where"`
	// Values are the expressions for the columns that this input feeds.
	Values map[string]string `json:"values"`

	// from, if set, is where the rows are until their table takes its name.
	from string
}

// A stored is a table that a rollup can be built from.
type stored struct {
	Build
	// from is its qualified name.
	from string
}

func (r rollup) streams() []string {
	names := each(r.Inputs, func(in rollupInput) string { return in.Stream })
	slices.Sort(names)
	return slices.Compact(names)
}

// digest leaves out what does not change the rows: the order of columns, and the types, which follow from the rest.
func (r rollup) digest() string {
	funcs := map[string]string{}
	for _, c := range r.Columns {
		funcs[c.Name] = c.Func
	}
	return table.Digest(funcs) + table.Digest(r.Inputs) + fmt.Sprint(r.ByTime)
}

func (r rollup) columns(funcs ...string) []rollupColumn {
	return slices.DeleteFunc(slices.Clone(r.Columns), func(c rollupColumn) bool { return !slices.Contains(funcs, c.Func) })
}

// defineRollup binds a rollup to its streams' tables. It reports false if one has none yet.
func defineRollup(cfg *config.Config, wanted config.Rollup, tables map[string]stored) (rollup, bool) {
	r := rollup{name: wanted.Name}
	sources := map[string]bool{}
	for _, input := range wanted.Inputs {
		from, exists := tables[input.From]
		if !exists {
			return r, false
		}
		sources[streamNamed(cfg, input.From).Source] = true
		def := from.Definition
		in := rollupInput{Stream: input.From, Build: from.ID, Table: def.Table, Each: def.Each != "", Values: map[string]string{}, from: from.from}
		if input.Where != "" {
			in.Where = expression(input.Where, def.Names())
		}
		for _, group := range expressionsOf(input) {
			for _, e := range group.expressions {
				in.Values[e.Name] = expression(e.SQL, def.Names())
				if !slices.ContainsFunc(r.Columns, func(c rollupColumn) bool { return c.Name == e.Name }) {
					r.Columns = append(r.Columns, rollupColumn{Name: e.Name, Func: group.name})
				}
			}
		}
		r.Inputs = append(r.Inputs, in)
	}
	r.ByTime = len(sources) > 1
	return r, true
}

type expressionGroup struct {
	name        string
	expressions []config.Expression
}

func expressionsOf(in config.RollupInput) []expressionGroup {
	counts := each(in.Count, func(name string) config.Expression {
		return config.Expression{Entry: config.Entry{Name: name, At: in.At.Get("count")}, SQL: "1"}
	})
	return []expressionGroup{{"by", in.By}, {"sum", in.Sum}, {"count", counts}, {"min", in.Min}, {"max", in.Max}, {"first", in.First}, {"last", in.Last}}
}

func streamNamed(cfg *config.Config, name string) config.Stream {
	return cfg.Streams[slices.IndexFunc(cfg.Streams, func(s config.Stream) bool { return s.Name == name })]
}

// typeRollup has PostgreSQL check a rollup's expressions, and fills in its columns' types.
func (t *tx) typeRollup(ctx context.Context, r *rollup, wanted config.Rollup) error {
	values := map[string][]string{}
	for i, in := range r.Inputs {
		if err := t.checkInput(ctx, in, wanted.Inputs[i]); err != nil {
			return err
		}
		for name, sql := range in.Values {
			values[name] = append(values[name], t.valuesOf(in, sql))
		}
	}
	for i, c := range r.Columns {
		found, err := t.probe(ctx, typeQuery(c.Func, values[c.Name]))
		if err != nil {
			return misconfigured(wanted.At, fmt.Errorf("column %s: %w", c.Name, err))
		}
		r.Columns[i].Type = found.types[0]
	}
	return nil
}

func (s *Store) valuesOf(in rollupInput, sql string) string {
	return "SELECT " + sql + " AS v" + s.rowsOf(in, "true")
}

// checkInput makes sure that a row counts the same when it is subtracted as when it was added.
func (t *tx) checkInput(ctx context.Context, in rollupInput, wanted config.RollupInput) error {
	shape, err := t.probe(ctx, "SELECT *"+t.rowsOf(in, "true"))
	if err != nil {
		return misconfigured(wanted.At.Get("where"), err)
	}
	// Over a row that comes from no table, any table that is read is one too many.
	nulls := make([]string, len(shape.names))
	for i, name := range shape.names {
		nulls[i] = "NULL::" + shape.types[i] + " AS " + quote(name)
	}
	check := func(sql string, at config.Section) error {
		found, err := t.probeValue(ctx, sql, "SELECT "+strings.Join(nulls, ", "), in.Table, at)
		switch {
		case len(found.reads) > 0:
			return at.Errorf("a rollup may read only its own stream's row; filter by other tables in the stream's where, or join them in a view")
		case found.varies:
			return at.Errorf("a rollup cannot depend on the clock or on chance; group it by time, and pick the recent groups in a view. " +
				"A function of your own must be declared IMMUTABLE")
		}
		return err
	}
	if in.Where != "" {
		if err := check(in.Where, wanted.At.Get("where")); err != nil {
			return err
		}
	}
	for _, group := range expressionsOf(wanted) {
		for _, e := range group.expressions {
			if err := check(in.Values[e.Name], e.At); err != nil {
				return err
			}
			if _, err := t.probe(ctx, typeQuery(group.name, []string{t.valuesOf(in, in.Values[e.Name])})); err != nil {
				return misconfigured(e.At, err)
			}
		}
	}
	return nil
}

// typeQuery is a query that has a column's type, and that PostgreSQL accepts only if the values suit their aggregate.
func typeQuery(function string, values []string) string {
	from := " FROM (" + strings.Join(values, " UNION ALL ") + ") AS _rows"
	switch function {
	case "by":
		return "SELECT v" + from + " GROUP BY v ORDER BY v"
	case "sum":
		return "SELECT sum(v)::numeric" + from
	case "first", "last":
		return "SELECT v" + from
	}
	return "SELECT " + function + "(v)" + from
}

func (t *tx) rollupsFedBy(ctx context.Context, stream string) ([]rollup, error) {
	return collect(ctx, t, scanRollup, t.sql("SELECT name, id, definition FROM book.rollups WHERE $1 = ANY (streams) ORDER BY name"), stream)
}

func scanRollup(row pgx.CollectableRow) (rollup, error) {
	var (
		r    rollup
		name string
		id   int64
	)
	err := row.Scan(&name, &id, &r)
	r.name, r.id = name, id
	return r, err
}

// lockRollups comes before a write touches any row, and goes by name. Otherwise two streams
// could deadlock, or a rewind could recompute a group without another stream's update.
func (t *tx) lockRollups(st *State) {
	if fed := st.fed(); len(fed) > 0 {
		t.queue(t.sql("SELECT FROM book.rollups WHERE name = ANY ($1) ORDER BY name FOR UPDATE"), each(fed, func(r rollup) string { return r.name }))
	}
}

// addToRollups counts rows that have just been inserted.
func (t *tx) addToRollups(st *State, rows selection) {
	for _, r := range st.fed() {
		t.queue(t.addSQL(r, t.public(r.name), r.inputsFrom(st.Stream), rows.sql), rows.args...)
	}
}

// subtractFromRollups discounts rows that are about to be deleted.
func (t *tx) subtractFromRollups(st *State, rows selection) {
	for _, r := range st.fed() {
		for _, sql := range t.subtractSQL(r, st.Stream, rows.sql) {
			t.queue(sql, rows.args...)
		}
	}
}

func (r rollup) inputsFrom(stream string) []rollupInput {
	return slices.DeleteFunc(slices.Clone(r.Inputs), func(in rollupInput) bool { return in.Stream != stream })
}
