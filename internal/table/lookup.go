package table

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// A Lookup takes a column's value from another event stream, its input, as of the row.
type Lookup struct {
	Stream string  `json:"stream"`
	Column string  `json:"column"`
	Match  []Match `json:"match,omitzero"`
	// Origin sums up how the input defines the columns that the lookup uses. So the table is built again when those change, and only then.
	Origin string `json:"origin"`
	// Through is SQL for the last _index, in the input and in the row's block, that is at or before the row.
	Through string `json:"through"`
}

// A Match is a column of a lookup's input, and the expression over the row that the column must equal.
type Match struct {
	Column string `json:"column"`
	SQL    string `json:"sql"`
}

func lookupOf(column config.Column) *Lookup {
	if column.Lookup == "" {
		return nil
	}
	var l Lookup
	l.Stream, l.Column = column.LookupTarget()
	for _, match := range column.Match {
		l.Match = append(l.Match, Match{Column: match.Name, SQL: match.SQL})
	}
	return &l
}

// restore gives a column of the config the keys that the lookup came from.
func (l *Lookup) restore(column *config.Column) {
	column.Lookup = l.Stream + "." + l.Column
	for _, match := range l.Match {
		column.Match = append(column.Match, config.Expression{Entry: config.Entry{Name: match.Column}, SQL: match.SQL})
	}
}

// Keys returns the input's columns by which the lookup finds rows.
func (l *Lookup) Keys() []string {
	keys := make([]string, len(l.Match))
	for i, match := range l.Match {
		keys[i] = match.Column
	}
	return keys
}

// CanRead reports whether a table of the input has the columns as the lookup means them.
func (l *Lookup) CanRead(input Definition) bool { return l.originIn(input) == l.Origin }

func (l *Lookup) originIn(input Definition) string {
	used := input.withUsed(append(l.Keys(), l.Column))
	slices.SortFunc(used, func(a, b Column) int { return strings.Compare(a.Name, b.Name) })
	return Digest(used)
}

// Lookups returns the lookups of the columns that have one.
func (d Definition) Lookups() []*Lookup {
	var lookups []*Lookup
	for _, c := range d.Columns {
		if c.Lookup != nil {
			lookups = append(lookups, c.Lookup)
		}
	}
	return lookups
}

// LookupsOf returns the lookups that read one stream.
func (d Definition) LookupsOf(stream string) []*Lookup {
	return slices.DeleteFunc(d.Lookups(), func(l *Lookup) bool { return l.Stream != stream })
}

// HasLookups reports whether the table's rows depend on those of other streams.
func (d Definition) HasLookups() bool { return slices.ContainsFunc(d.Columns, Column.isLookup) }

func (c Column) isLookup() bool { return c.Lookup != nil }

// Input returns the plan of a stream that a lookup reads.
func (p *Plan) Input(stream string) *Plan {
	return p.Inputs[slices.IndexFunc(p.Inputs, func(input *Plan) bool { return input.Stream.Name == stream })]
}

// BindLookups completes a new plan's lookups, given the plans of the streams that they read.
func (p *Plan) BindLookups(inputs []*Plan) error {
	p.Inputs = inputs
	for _, c := range p.Columns {
		if c.Lookup == nil {
			continue
		}
		input := p.Input(c.Lookup.Stream)
		if err := p.checkLookup(c, input); err != nil {
			return err
		}
		c.Lookup.Origin = c.Lookup.originIn(input.Definition)
		c.Lookup.Through = lastIndexSQL(p.Order, input.Order)
	}
	return nil
}

func (p *Plan) checkLookup(c Column, input *Plan) error {
	at := p.Place(c.Name)
	if err := CheckOrder(p, input); err != nil {
		return at.Get("lookup").Errorf("%v", err)
	}
	if err := input.checkHas(c.Lookup.Column, at.Get("lookup")); err != nil {
		return err
	}
	for _, key := range c.Lookup.Keys() {
		if err := input.checkHas(key, at.Get("match").Get(key)); err != nil {
			return err
		}
	}
	isItself := func(used Column) bool { return used.Name == c.Name }
	if slices.ContainsFunc(p.usedBy(c.Expressions()...), isItself) {
		return at.Get("match").Errorf("the columns form a cycle: the match needs the value of %s, which it is to find", c.Name)
	}
	return nil
}

func (p *Plan) checkHas(column string, at config.Section) error {
	_, exists := p.Column(column)
	if !exists {
		return at.Errorf("%s has no column %q; %s", p.Stream.Name, column, config.Suggest(column, p.Names()))
	}
	return nil
}

// lastIndexSQL returns a Lookup's Through.
func lastIndexSQL(own, input source.Order) string {
	switch {
	case own.WholeBlock:
		return strconv.FormatInt(math.MaxInt64, 10)
	case input.WholeBlock:
		return "-1"
	case own.Shift == input.Shift:
		return Index
	}
	return fmt.Sprintf("(%s >> %d)", PlaceSQL(own), input.Shift)
}

// IndexLookupKeys has the table indexed for other streams' lookups. A key that names no column is for its lookup to report.
func (p *Plan) IndexLookupKeys(keys [][]string) {
	isUnknown := func(name string) bool { return !slices.Contains(p.Names(), name) }
	for _, columns := range keys {
		if !slices.ContainsFunc(columns, isUnknown) {
			p.LookupIndexes = append(p.LookupIndexes, columns)
		}
	}
}
