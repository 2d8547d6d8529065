package config

import (
	"slices"
	"strings"
)

// LookupTarget returns the stream and the column that a lookup names.
func (c Column) LookupTarget() (stream, column string) {
	stream, column, _ = strings.Cut(c.Lookup, ".")
	return stream, column
}

// Lookups returns the columns that take their values from other streams.
func (s *Stream) Lookups() []Column {
	return slices.DeleteFunc(slices.Concat(s.Columns, s.ExtraColumns), func(c Column) bool { return c.Lookup == "" })
}

// LookupStreams returns the names of the streams that the stream's lookups read, each once.
func (s *Stream) LookupStreams() []string {
	var names []string
	for _, column := range s.Lookups() {
		name, _ := column.LookupTarget()
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// LookupKeys returns the lists of a stream's columns by which lookups find its rows.
func (c *Config) LookupKeys(stream string) [][]string {
	var keys [][]string
	for _, s := range c.Streams {
		for _, column := range s.Lookups() {
			name, _ := column.LookupTarget()
			if name == stream && len(column.Match) > 0 {
				keys = append(keys, namesOf(column.Match))
			}
		}
	}
	slices.SortFunc(keys, slices.Compare)
	return slices.CompactFunc(keys, slices.Equal)
}

// settleLookups leaves each lookup with the name of a single stream, and its match in the order of that stream's column names.
func (c *Config) settleLookups() error {
	err := each(c.Streams, func(s *Stream) error {
		// The members of a union share their columns until now.
		s.Columns = slices.Clone(s.Columns)
		s.ExtraColumns = slices.Clone(s.ExtraColumns)
		settle := func(column *Column) error { return c.settleLookup(s, column) }
		if err := each(s.Columns, settle); err != nil {
			return err
		}
		return each(s.ExtraColumns, settle)
	})
	if err != nil {
		return err
	}
	search := cycleSearch{streams: map[string]*Stream{}, cleared: map[string]bool{}}
	for i, s := range c.Streams {
		search.streams[s.Name] = &c.Streams[i]
	}
	return each(c.Streams, func(s *Stream) error { return search.from([]string{s.Name}) })
}

func (c *Config) settleLookup(s *Stream, column *Column) error {
	at := column.At.Get("lookup")
	name, theirs := column.LookupTarget()
	switch {
	case column.Lookup == "" && column.Match != nil:
		return column.At.Get("match").Errorf("needs a `lookup`, such as pairs.decimals0")
	case column.Lookup == "":
		return nil
	case name == "" || theirs == "":
		return at.Errorf("must be a stream's name and its column, such as pairs.decimals0, not %q", column.Lookup)
	case column.Match != nil && len(column.Match) == 0:
		return column.At.Get("match").Errorf("is empty; name a column of %s, or remove it to have every row match", name)
	case s.State.Present():
		return at.Errorf("a state stream's rows have no place in the chain's order, so nothing can be looked up as of them; join the two in a view instead")
	}
	input, err := c.lookupInput(s, at.withText(name))
	if err != nil {
		return err
	}
	column.Lookup = input.Name + "." + theirs
	column.Match = slices.SortedFunc(slices.Values(column.Match), func(a, b Expression) int { return strings.Compare(a.Name, b.Name) })
	return nil
}

// lookupInput returns the stream that a name means in a lookup of s.
func (c *Config) lookupInput(s *Stream, at Section) (*Stream, error) {
	name, err := c.StreamOn(s.Source, at.Text())
	if err != nil {
		return nil, at.Errorf("%w", err)
	}
	input, err := find(c.Streams, at.withText(name), "stream")
	switch {
	case err != nil && slices.Contains(namesOf(c.tables()), name):
		return nil, at.Errorf("%s is not a stream, and only an event stream has a value as of each row; join the two in a view instead", name)
	case err != nil:
		return nil, err
	case input.State.Present():
		return nil, at.Errorf("%s is a state stream, which holds only the present and no value as of an earlier row; "+
			"look up the events that set the value, or join the two in a view", name)
	case input.Source != s.Source:
		return nil, at.Errorf("%s is on the source %s and this stream on %s, and the heights of two sources do not compare; join the two in a view instead",
			name, input.Source, s.Source)
	}
	return input, nil
}

// A cycleSearch looks for streams that would wait for each other's rows.
type cycleSearch struct {
	streams map[string]*Stream
	// cleared holds the streams from which no lookup leads to a cycle.
	cleared map[string]bool
}

// from follows the lookups of the last stream on a path.
func (c cycleSearch) from(path []string) error {
	name := path[len(path)-1]
	if c.cleared[name] {
		return nil
	}
	for _, column := range c.streams[name].Lookups() {
		input, _ := column.LookupTarget()
		longer := append(slices.Clip(path), input)
		first := slices.Index(path, input)
		if first >= 0 {
			return column.At.Get("lookup").Errorf("the lookups form a cycle, %s, in which a stream would wait for its own rows; "+
				"look up a second stream with the same events instead", strings.Join(longer[first:], " to "))
		}
		if err := c.from(longer); err != nil {
			return err
		}
	}
	c.cleared[name] = true
	return nil
}
