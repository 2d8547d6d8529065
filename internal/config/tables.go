package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// maxTables keeps aliases from making a small file take much memory, since each table takes many times its lines.
const maxTables = 5000

// A table is what streams, rollups and views have in common.
type table struct {
	Entry
	sqlName   Entry
	relations []Relation
	// fields are the columns that the config names, and then the relations.
	fields namespace
	// columns lists every column, where the config alone tells them.
	columns []string
}

func (c *Config) tables() []table {
	var tables []table
	for _, s := range c.Streams {
		t := table{Entry: s.Entry, sqlName: s.Entry, relations: s.Relations, fields: namespace{}}
		if s.Table != s.Name {
			t.sqlName = Entry{Name: s.Table, At: s.At.Get("table")}
		}
		for _, column := range slices.Concat(s.Columns, s.ExtraColumns) {
			t.fields[column.Name] = column.At
		}
		tables = append(tables, t)
	}
	for _, r := range c.Rollups {
		fields := namespace{}
		for _, in := range r.Inputs {
			for _, column := range in.columns() {
				fields[column.Name] = column.At
			}
		}
		tables = append(tables, table{r.Entry, r.Entry, r.Relations, fields, slices.Sorted(maps.Keys(fields))})
	}
	for _, t := range c.ProjectionTables() {
		tables = append(tables, t.asTable())
	}
	for _, v := range c.Views {
		tables = append(tables, table{Entry: v.Entry, sqlName: v.Entry, relations: v.Relations, fields: namespace{}})
	}
	return tables
}

func (c *Config) checkTables() error {
	tables, names, sqlNames := c.tables(), namespace{}, namespace{}
	if len(tables) > maxTables {
		return tables[maxTables].At.Errorf("a config may have at most %d streams, rollups and views together", maxTables)
	}
	return each(tables, func(t *table) error {
		return cmp.Or(
			checkIdentifier(t.At, t.Name), names.claim(t.At, t.Name),
			checkIdentifier(t.sqlName.At, t.sqlName.Name), sqlNames.claim(t.sqlName.At, t.sqlName.Name),
			each(t.relations, func(r *Relation) error { return t.checkRelation(r, tables) }),
		)
	})
}

func (t *table) checkRelation(r *Relation, tables []table) error {
	references := r.At.Get("references")
	if len(r.Columns) == 0 || len(r.Columns) != len(r.References) {
		return references.Errorf("must name as many columns as `column` does, %d, but names %d", len(r.Columns), len(r.References))
	}
	target, err := findTarget(references, tables)
	if err != nil {
		return err
	}
	for i, at := range r.At.Get("column").Items() {
		_, referenced, _ := strings.Cut(r.References[i], ".")
		if err := cmp.Or(t.checkHas(at, at.Text()), target.checkHas(references.Index(i), referenced)); err != nil {
			return err
		}
	}
	if err := t.addField(r.Entry); err != nil || r.Reverse == "" {
		return err
	}
	return target.addField(Entry{Name: r.Reverse, At: r.At.Get("reverse")})
}

// findTarget returns the one table that references name.
func findTarget(references Section, tables []table) (*table, error) {
	first, _, _ := strings.Cut(references.Index(0).Text(), ".")
	for _, at := range references.Items() {
		switch name, column, _ := strings.Cut(at.Text(), "."); {
		case column == "":
			return nil, at.Errorf("must be a table's name and its column, such as accounts.address, not %q", at.Text())
		case name != first:
			return nil, at.Errorf("a relation leads to one table, but this names %s and %s", first, name)
		}
	}
	return find(tables, references.withText(first), "stream, rollup or view")
}

func (t *table) checkHas(at Section, column string) error {
	if t.columns != nil && !slices.Contains(t.columns, column) {
		return at.Errorf("%s has no column %q; %s", t.Name, column, Suggest(column, t.columns))
	}
	return nil
}

func (t *table) addField(e Entry) error {
	return cmp.Or(checkColumnName(e, streamColumns...), t.fields.claim(e.At, e.Name))
}
