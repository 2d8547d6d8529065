package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// SourceColumn is the column of a union's view that names each row's source.
const SourceColumn = "_source"

// maxCopiedValues keeps lists of sources from making a small file stand for a huge one.
const maxCopiedValues = 1_000_000

// A union is a stream with a list of sources. It stands for a stream on each source, its members, and a view of them all.
type union struct {
	written Stream
	members []Stream
}

// unions are those of one config, while they are put in the place of what the file says.
type unions struct {
	byName map[string]*union
	copied int
}

// expandUnions leaves a config in which each stream has one source, and nothing names a union but its view's readers.
func (c *Config) expandUnions() error {
	all := unions{byName: map[string]*union{}}
	if err := each(c.Streams, func(s *Stream) error { return all.add(c, *s) }); err != nil {
		return err
	}
	if len(all.byName) == 0 {
		return nil
	}
	for _, expand := range []func(*Config) error{all.expandStreams, all.expandRollups, all.expandWebhooks} {
		if err := expand(c); err != nil {
			return err
		}
	}
	return nil
}

// add makes the members of a stream, if it has a list of sources.
func (all *unions) add(c *Config, s Stream) error {
	sources := s.At.Get("source")
	if sources.kind() != list {
		if s.PerSource != nil {
			return s.At.Get("per_source").Errorf("needs a list of sources, as in `source: [%s, other]`", sources.Text())
		}
		return nil
	}
	if err := cmp.Or(c.checkUnion(s), all.countCopies(s.At.without("per_source"), len(s.Sources))); err != nil {
		return err
	}
	u := &union{written: s}
	for _, source := range sources.Items() {
		member, err := s.on(source)
		if err != nil {
			return err
		}
		u.members = append(u.members, member)
	}
	all.byName[s.Name] = u
	return nil
}

func (all *unions) countCopies(at Section, copies int) error {
	all.copied += at.size() * copies
	if all.copied > maxCopiedValues {
		return at.Errorf("with a copy for each source, the config has more than the limit of %d values", maxCopiedValues)
	}
	return nil
}

func (c *Config) checkUnion(s Stream) error {
	sources := s.At.Get("source")
	if len(s.Sources) == 0 {
		return sources.Errorf("is empty; name a source")
	}
	for i, at := range sources.Items() {
		if _, err := find(c.Sources, at, "source"); err != nil {
			return err
		}
		if slices.Index(s.Sources, at.Text()) < i {
			return at.Errorf("%s is in the list twice", at.Text())
		}
	}
	for _, override := range s.PerSource {
		if !slices.Contains(s.Sources, override.Name) {
			return override.At.Errorf("%q is not among the stream's sources; %s", override.Name, Suggest(override.Name, s.Sources))
		}
	}
	for _, column := range slices.Concat(s.Columns, s.ExtraColumns) {
		if err := checkColumnName(column.Entry, SourceColumn); err != nil {
			return err
		}
	}
	// With `table`, no table has the stream's name, and so nothing else would see that name taken twice.
	names := namespace{s.Name: s.At}
	for _, other := range []Section{c.At.Get("rollups").Get(s.Name), c.At.Get("projections").Get(s.Name), c.At.Get("views").Get(s.Name)} {
		if other.Present() {
			return names.claim(other, s.Name)
		}
	}
	return checkIdentifier(s.At, s.Name)
}

// on returns the member of a union for one of its sources.
func (s Stream) on(source Section) (Stream, error) {
	s.Union = s.Name
	s.Source = source.Text()
	s.Name = memberName(s.Name, s.Source)
	if len(s.Name) > maxNameBytes {
		return s, source.Errorf("the stream's name on this source, %s, has %d bytes; shorten it to %d", s.Name, len(s.Name), maxNameBytes)
	}
	s.At = s.At.without("per_source").with("source", source)
	if s.Table != "" {
		s.Table = memberName(s.Table, s.Source)
	}
	i := slices.IndexFunc(s.PerSource, func(o Override) bool { return o.Name == s.Source })
	if i < 0 {
		return s, nil
	}
	return s.overridden(s.PerSource[i])
}

// memberName respells what a source's name may hold and a table's may not.
func memberName(union, source string) string {
	return union + "_" + strings.NewReplacer("-", "_", ".", "_").Replace(source)
}

func (s Stream) overridden(o Override) (Stream, error) {
	for _, e := range o.At.Entries() {
		value := e.At
		if !value.Present() {
			continue
		}
		if e.Name == "events" || e.Name == "state" {
			shared := s.At.Get(e.Name)
			if err := cmp.Or(shared.expect(mapping), value.expect(mapping)); err != nil {
				return s, err
			}
			value = mergeSelectors(shared, value)
		}
		s.At = s.At.with(e.Name, value)
	}
	s.End = cmp.Or(o.End, s.End)
	s.Events = s.At.Get("events")
	s.State = s.At.Get("state")
	return s, nil
}

// mergeSelectors lets a blank key replace nothing. Where there is nothing to replace, the key stays, for the source to judge.
func mergeSelectors(shared, own Section) Section {
	if !shared.Present() {
		return own
	}
	entries := slices.Clone(shared.Entries())
	positions := map[string]int{}
	for i, e := range entries {
		positions[e.Name] = i
	}
	for _, e := range own.Entries() {
		i, isShared := positions[e.Name]
		if !isShared {
			entries = append(entries, e)
		} else if e.At.Present() {
			entries[i] = e
		}
	}
	shared.node = &node{kind: mapping, entries: entries}
	return shared
}

// viewName is the name in SQL that the stream would have with one source.
func (u *union) viewName() string { return cmp.Or(u.written.Table, u.written.Name) }

func (u *union) view() View {
	v := View{
		Entry:       Entry{Name: u.viewName(), At: u.written.At},
		Description: u.written.Description,
		GraphQL:     u.written.GraphQL,
		Members:     u.members,
	}
	for i := range v.Members {
		v.Members[i].Table = cmp.Or(v.Members[i].Table, v.Members[i].Name)
	}
	v.SQL = v.UnionOf("*")
	return v
}

// UnionOf returns the SELECT of a view with Members, given the SQL for their columns.
// SourceColumn comes first, so that a new column extends the view and need not replace it.
func (v View) UnionOf(columns string) string {
	selects := make([]string, len(v.Members))
	for i, member := range v.Members {
		selects[i] = fmt.Sprintf(`SELECT %s AS %s, %s FROM "%s"`, member.sourceLiteral(), SourceColumn, columns, member.Table)
	}
	return strings.Join(selects, "\nUNION ALL ")
}

// sourceLiteral needs no escapes, since checkLabel has passed the source's name.
func (s Stream) sourceLiteral() string { return "'" + s.Source + "'::text" }

// StreamOn returns the stream that a name means to a stream of some source. Only a union's name means another.
func (c *Config) StreamOn(source, name string) (string, error) {
	members := slices.DeleteFunc(slices.Clone(c.Streams), func(s Stream) bool { return s.Union != name })
	if len(members) == 0 {
		return name, nil
	}
	if !slices.Contains(members[0].Sources, source) {
		return "", fmt.Errorf("%s is not on the source %s; add that to its list of sources", name, source)
	}
	return memberName(name, source), nil
}
