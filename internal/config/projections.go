package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A Projection owns some tables, and changes them by a rule for each row of its streams, in chain order.
type Projection struct {
	Entry
	Tables []ProjectionTable `yaml:"tables,required" doc:"The tables that the rules keep, by name."`
	// Rules are in the file's order, which is that of rows at one position.
	Rules []Rule `yaml:"apply,required" doc:"The PL/pgSQL statements to run for each row of a stream, by the stream's name."`
}

// A ProjectionTable is one of a projection's tables.
type ProjectionTable struct {
	Entry
	Description string             `yaml:"description" doc:"What the table holds."`
	GraphQL     bool               `yaml:"graphql" default:"true" doc:"Whether GraphQL serves the table."`
	Key         []string           `yaml:"key,required" doc:"The columns that identify a row."`
	Columns     []ProjectionColumn `yaml:"columns,required" doc:"The columns, in order, each with its type."`
	// Indexes include those that single columns ask for.
	Indexes   [][]string `yaml:"indexes" doc:"Indexes, each a list of columns."`
	Relations []Relation `yaml:"relations" doc:"GraphQL fields that lead to a row of another table, by name."`
}

// A ProjectionColumn is a column that rules fill.
type ProjectionColumn struct {
	Entry
	Type        string  `yaml:"type,required,short" enum:"text integer bigint numeric double boolean timestamp bytes json" doc:"The column's type."`
	Description string  `yaml:"description" doc:"What the column holds."`
	Index       bool    `yaml:"index" doc:"Whether to index the column."`
	Required    bool    `yaml:"required" doc:"Whether an event that would leave the column NULL is rejected."`
	Default     *string `yaml:"default" doc:"The value in a new row that is given none."`
}

// A Rule is what a projection does with each row of the stream Name.
type Rule struct {
	Entry
	// Written is the statements, or the path of their file. Body is what either comes to.
	Written string `yaml:"file,short" doc:"A file that holds the PL/pgSQL statements."`
	Body    Script
}

// Digest identifies the projection, with its files' contents and the order of its columns and rules.
func (p Projection) Digest() string {
	parts := []string{p.At.Digest()}
	for _, t := range p.Tables {
		parts = append(parts, namesOf(t.Columns)...)
	}
	for _, r := range p.Rules {
		parts = append(parts, r.Name, r.Body.SQL)
	}
	return p.At.withText(strings.Join(parts, "\x00")).Digest()
}

// TableNames returns the names of the projection's tables.
func (p Projection) TableNames() []string { return namesOf(p.Tables) }

// StreamsOf returns the streams that a projection reads, in the order of its rules.
func (c *Config) StreamsOf(p Projection) []Stream { return c.StreamsNamed(namesOf(p.Rules)) }

// StreamsNamed returns those of some streams that the config has, in the order of their names.
func (c *Config) StreamsNamed(names []string) []Stream {
	var streams []Stream
	for _, name := range names {
		i := slices.IndexFunc(c.Streams, func(s Stream) bool { return s.Name == name })
		if i >= 0 {
			streams = append(streams, c.Streams[i])
		}
	}
	return streams
}

// ProjectionTables returns the tables of all projections.
func (c *Config) ProjectionTables() []ProjectionTable {
	var tables []ProjectionTable
	for _, p := range c.Projections {
		tables = append(tables, p.Tables...)
	}
	return tables
}

// DerivedNames returns the names of the rollups and projections.
func (c *Config) DerivedNames() []string {
	return slices.Concat(namesOf(c.Rollups), namesOf(c.Projections))
}

func (c *Config) settleProjections() error {
	return each(c.Projections, func(p *Projection) error {
		switch {
		case len(p.Tables) == 0:
			return p.At.Get("tables").Errorf("needs a table, such as accounts: {key: holder, columns: {holder: text, balance: numeric}}")
		case len(p.Rules) == 0:
			return p.At.Get("apply").Errorf("needs a stream's name, and the statements to run for each of its rows")
		}
		if err := cmp.Or(c.checkProjectionName(p), each(p.Tables, (*ProjectionTable).settle), each(p.Rules, c.settleRule)); err != nil {
			return err
		}
		return c.checkOneSource(p)
	})
}

// checkProjectionName lets a projection share its name only with a table of its own.
func (c *Config) checkProjectionName(p *Projection) error {
	if slices.Contains(p.TableNames(), p.Name) {
		return nil
	}
	for _, t := range c.tables() {
		if t.Name == p.Name {
			return namespace{t.Name: t.At}.claim(p.At, p.Name)
		}
	}
	return checkIdentifier(p.At, p.Name)
}

var clockTime = regexp.MustCompile(`(?i)now|today|tomorrow|yesterday`)

func (t *ProjectionTable) settle() error {
	if len(t.Key) == 0 {
		return t.At.Get("key").Errorf("is empty; a table of one row needs a key too, such as a column id that is always 1")
	}
	for _, column := range t.Columns {
		if err := checkColumnName(column.Entry); err != nil {
			return err
		}
		if column.Type == "timestamp" && column.Default != nil && clockTime.MatchString(*column.Default) {
			return column.At.Get("default").Errorf("is taken from the clock, so a replay would give other rows; set the column to event._time in the rule")
		}
		if column.Index {
			t.Indexes = append(t.Indexes, []string{column.Name})
		}
	}
	indexes := t.At.Get("indexes")
	return cmp.Or(t.checkColumnList(t.At.Get("key")), checkIndexes(indexes),
		each(indexes.Items(), func(index *Section) error { return t.checkColumnList(*index) }))
}

func (t *ProjectionTable) checkColumnList(list Section) error {
	listed := map[string]bool{}
	for _, at := range list.Items() {
		name := at.Text()
		switch {
		case !slices.Contains(namesOf(t.Columns), name):
			return at.Errorf("%s has no column %q; %s", t.Name, name, Suggest(name, namesOf(t.Columns)))
		case listed[name]:
			return at.Errorf("%s is in the list twice", name)
		}
		listed[name] = true
	}
	return nil
}

func (t *ProjectionTable) asTable() table {
	fields := namespace{}
	for _, column := range t.Columns {
		fields[column.Name] = column.At
	}
	return table{t.Entry, t.Entry, t.Relations, fields, namesOf(t.Columns)}
}

func (c *Config) settleRule(r *Rule) error {
	if err := c.checkRuleStream(r); err != nil {
		return err
	}
	var err error
	r.Body, err = ReadScript(r.At)
	if err == nil && strings.TrimSpace(r.Body.SQL) == "" {
		return r.At.Errorf("has no statements")
	}
	return err
}

func (c *Config) checkRuleStream(r *Rule) error {
	member := slices.IndexFunc(c.Streams, func(s Stream) bool { return s.Union == r.Name })
	if member >= 0 {
		return r.At.Errorf("%s is on several sources, which have no common order; name the stream of one, such as %s", r.Name, c.Streams[member].Name)
	}
	if slices.Contains(slices.Concat(namesOf(c.Rollups), namesOf(c.Views), namesOf(c.ProjectionTables())), r.Name) {
		return r.At.Errorf("a projection reads event streams only, and %s is none", r.Name)
	}
	stream, err := find(c.Streams, r.At.withText(r.Name), "stream")
	if err != nil {
		return err
	}
	if stream.State.Present() {
		return r.At.Errorf("%s is a state stream, which has no history to replay; a projection reads event streams only", r.Name)
	}
	return nil
}

func (c *Config) checkOneSource(p *Projection) error {
	streams := c.StreamsOf(*p)
	for i, s := range streams {
		if s.Source != streams[0].Source {
			return p.Rules[i].At.Errorf("%s is on the source %s and %s on %s, which have no common order; a projection's streams are of one source",
				s.Name, s.Source, streams[0].Name, streams[0].Source)
		}
	}
	return nil
}
