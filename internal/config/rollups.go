package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// A rollupColumn is a column as one input fills it.
type rollupColumn struct {
	Entry
	role string // "by", or the aggregate
}

func (in *RollupInput) columns() []rollupColumn {
	var columns []rollupColumn
	for _, role := range []string{"by", "sum", "min", "max", "first", "last"} {
		for _, e := range in.At.Get(role).Entries() {
			columns = append(columns, rollupColumn{e, role})
		}
	}
	for _, at := range in.At.Get("count").Items() {
		columns = append(columns, rollupColumn{Entry{Name: at.Text(), At: at}, "count"})
	}
	return columns
}

func (c *Config) settleRollups() error {
	return each(c.Rollups, func(r *Rollup) error {
		if len(r.Inputs) == 0 {
			return r.At.Errorf("needs an input, such as {from: transfers, count: n}")
		}
		return cmp.Or(each(r.Inputs, c.checkInput), each(r.Inputs, r.alignKey), r.checkColumns())
	})
}

func (c *Config) checkInput(in *RollupInput) error {
	from := in.At.Get("from")
	if slices.Contains(slices.Concat(namesOf(c.Rollups), namesOf(c.ProjectionTables()), namesOf(c.Views)), in.From) {
		return from.Errorf("a rollup reads event streams only; to build on %s, write a view", in.From)
	}
	stream, err := find(c.Streams, from, "stream")
	if err != nil {
		return err
	}
	if stream.State.Present() {
		return from.Errorf("%s is a state stream, and a rollup reads event streams only; write a view with GROUP BY", in.From)
	}
	if len(in.columns()) == 0 {
		return in.At.Errorf("fills no column; add by, sum, count, min, max, first or last")
	}
	names := namespace{}
	return each(in.columns(), func(column *rollupColumn) error {
		if upkeepColumn.MatchString(column.Name) {
			return column.At.Errorf("a rollup needs the column %s for its upkeep; give this one another name", column.Name)
		}
		return cmp.Or(checkColumnName(column.Entry), names.claim(column.At, column.Name))
	})
}

// alignKey puts an input's key columns in the order of the first input's.
func (r *Rollup) alignKey(in *RollupInput) error {
	key := namesOf(r.Inputs[0].By)
	slices.SortFunc(in.By, func(a, b Expression) int { return slices.Index(key, a.Name) - slices.Index(key, b.Name) })
	if own := namesOf(in.By); !slices.Equal(own, key) {
		return in.At.Get("by").Errorf("names (%s), but the first input names (%s); every input must fill the same key columns",
			strings.Join(own, ", "), strings.Join(key, ", "))
	}
	return nil
}

func (r *Rollup) checkColumns() error {
	columns := map[string]rollupColumn{}
	for _, in := range r.Inputs {
		for _, column := range in.columns() {
			if other, seen := columns[column.Name]; seen && other.role != column.role {
				return column.At.Errorf("%s is a %s here and a %s on line %d; use one aggregate, or two names",
					column.Name, column.role, other.role, other.At.line)
			}
			columns[column.Name] = column
		}
	}
	indexes := r.At.Get("indexes")
	for _, index := range indexes.Items() {
		for _, at := range index.Items() {
			if _, known := columns[at.Text()]; !known {
				return at.Errorf("%s has no column %q; %s", r.Name, at.Text(), Suggest(at.Text(), slices.Sorted(maps.Keys(columns))))
			}
		}
	}
	return checkIndexes(indexes)
}
