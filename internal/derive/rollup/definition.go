// Package rollup keeps tables of aggregates equal to the GROUP BY over their event tables.
// A build of a rollup holds each input's rows through some height. Its job raises that height, and once
// the input is live, the input's own commits carry the rollup along.
package rollup

import (
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/value"
)

// A Definition is stored with its table, so that whoever writes one of its streams keeps it current, whatever their config.
type Definition struct {
	Columns []column `json:"columns"`
	Inputs  []input  `json:"inputs"`
	// ByTime orders `first` and `last` by time, since the inputs are on several chains.
	ByTime bool `json:"by_time"`
	// Indexes are those of the config. They decide no row, except by refusing one that is too long.
	Indexes [][]string `json:"indexes,omitzero"`
}

type column struct {
	Name string `json:"name"`
	// Func is the config's key for the column: by, sum, count, min, max, first or last.
	Func string `json:"func"`
	Type string `json:"type"`
}

// An input is one entry of a rollup in the config, bound to a build of its stream.
type input struct {
	selection
	// Stop says that a row which the rollup cannot take stops it, as the stream's on_invalid asks.
	Stop bool `json:"stop,omitzero"`
	// Widened holds the expressions of those sums that could overflow as they are written.
	Widened map[string]string `json:"widened,omitzero"`
	// Hashed holds the keys whose hash the stream's table has an index on, in that index's order.
	Hashed []hashedKey `json:"hashed,omitzero"`

	// ids is how the stream spells addresses and hashes, where Check is told.
	ids value.IDSpelling
}

// A selection is the part of an input that decides the rollup's rows.
type selection struct {
	Stream string `json:"stream"`
	Build  int64  `json:"build"`
	Table  string `json:"table"`
	Each   bool   `json:"each"`
	Where  string `json:"where"`
	// Values are the expressions for the columns that this input feeds.
	Values map[string]string `json:"values"`
}

// Streams returns the streams that a rollup reads, each once.
func Streams(cfg *config.Config, wanted config.Rollup) []config.Stream {
	return slices.DeleteFunc(slices.Clone(cfg.Streams), func(s config.Stream) bool { return !Reads(wanted, s.Name) })
}

// Reads reports whether a stream is among a rollup's inputs.
func Reads(wanted config.Rollup, stream string) bool {
	return slices.ContainsFunc(wanted.Inputs, func(in config.RollupInput) bool { return in.From == stream })
}

// Define binds a rollup to the active builds of all its streams. Check completes the definition.
func Define(wanted config.Rollup, streams []store.Input) Definition {
	d := Definition{Indexes: wanted.Indexes}
	for _, entry := range wanted.Inputs {
		stream := streams[slices.IndexFunc(streams, func(s store.Input) bool { return s.Config.Name == entry.From })]
		build := stream.Active()
		def := build.Definition
		in := input{
			selection: selection{Stream: entry.From, Build: build.ID, Table: def.Table, Each: def.Each != "", Values: map[string]string{}},
			Stop:      stream.Config.OnInvalid == "stop",
		}
		if entry.Where != "" {
			in.Where = pg.Expression(entry.Where, def.Names())
		}
		for _, group := range expressionsOf(entry) {
			for _, e := range group.expressions {
				in.Values[e.Name] = pg.Expression(e.SQL, def.Names())
				if !slices.ContainsFunc(d.Columns, func(c column) bool { return c.Name == e.Name }) {
					d.Columns = append(d.Columns, column{Name: e.Name, Func: group.function})
				}
			}
		}
		d.Inputs = append(d.Inputs, in)
		d.ByTime = d.ByTime || stream.Config.Source != streams[0].Config.Source
	}
	return d
}

// SpellIDs tells Check how each stream spells addresses and hashes, and returns how the rollup does.
func (d *Definition) SpellIDs(byTable map[string]value.IDSpelling) value.IDSpelling {
	common := value.NeverHex
	for i := range d.Inputs {
		in := &d.Inputs[i]
		in.ids = byTable[in.Table]
		common = min(common, in.ids)
	}
	return common
}

type expressionGroup struct {
	function    string
	expressions []config.Expression
}

func expressionsOf(in config.RollupInput) []expressionGroup {
	counts := pg.Array(in.Count, func(name string) config.Expression {
		return config.Expression{Entry: config.Entry{Name: name, At: in.At.Get("count")}, SQL: "1"}
	})
	return []expressionGroup{{"by", in.By}, {"sum", in.Sum}, {"count", counts}, {"min", in.Min}, {"max", in.Max}, {"first", in.First}, {"last", in.Last}}
}

// Digest leaves out what does not change the rows: the order of columns, and all that Check works out.
func (d Definition) Digest() string {
	funcs := map[string]string{}
	for _, c := range d.Columns {
		funcs[c.Name] = c.Func
	}
	selections := pg.Array(d.Inputs, func(in input) selection { return in.selection })
	return table.Digest(funcs) + table.Digest(selections) + fmt.Sprint(d.ByTime)
}

// KeepsIndexesOf reports whether the definition has every index of another.
func (d Definition) KeepsIndexesOf(other Definition) bool {
	isGone := func(index []string) bool {
		return !slices.ContainsFunc(d.Indexes, func(own []string) bool { return slices.Equal(own, index) })
	}
	return !slices.ContainsFunc(other.Indexes, isGone)
}

// Keys returns the names of the columns that identify a row.
func (d Definition) Keys() []string {
	return pg.Array(d.columns("by"), func(c column) string { return c.Name })
}

func (d Definition) columns(funcs ...string) []column {
	return slices.DeleteFunc(slices.Clone(d.Columns), func(c column) bool { return !slices.Contains(funcs, c.Func) })
}

// extremeColumns are those that a removal cannot subtract from.
func (d Definition) extremeColumns() []column { return d.columns("min", "max", "first", "last") }

func (d Definition) streams() []string {
	names := pg.Array(d.Inputs, func(in input) string { return in.Stream })
	slices.Sort(names)
	return slices.Compact(names)
}

func (d Definition) inputsFrom(stream string) []input {
	return slices.DeleteFunc(slices.Clone(d.Inputs), func(in input) bool { return in.Stream != stream })
}
