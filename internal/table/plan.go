package table

import (
	"errors"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// itemName is the root under which paths see the element of `each`.
const itemName = "item"

// A Plan is a definition that is ready to make rows.
type Plan struct {
	Definition
	Stream  config.Stream
	Indexes [][]string
	// GroupIndexes are the columns by whose hash a rollup finds a group's rows again.
	GroupIndexes [][]string
	// LookupIndexes are the columns by whose hash other streams' lookups find rows.
	LookupIndexes [][]string
	// Inputs are the plans of the streams that the lookups read.
	Inputs []*Plan
	// IDs is how the chain spells addresses and hashes.
	IDs value.IDSpelling
	// Order says how the table's _index compares with those of the source's other streams.
	Order source.Order

	key   *source.Key
	each  value.Path
	shape value.Type
	// perItem are the paths at which a record has a list, with a value for each item.
	perItem  []value.Path
	alwaysTx bool
	picks    []pick
	width    int // of a tuple, in fields
	places   map[string]config.Section
}

// A pick fills one column from a record.
type pick struct {
	name     string
	kind     value.Kind
	path     value.Path
	fromItem bool
	// parallel says that the path has a value.ItemStep.
	parallel bool
	required bool
	fallback value.Value
}

// NewPlan checks a stream's columns against its feed's records. It leaves Start and BindLookups to the caller.
func NewPlan(stream config.Stream, info source.Info) (*Plan, error) {
	p := &Plan{
		Definition: Definition{Table: stream.Table, Decoder: info.DecodeKey, Where: stream.Where},
		Stream:     stream,
		IDs:        info.IDs,
		Order:      info.Order,
		key:        info.Key,
		shape:      info.Shape,
		alwaysTx:   info.AlwaysTx,
		places:     map[string]config.Section{},
	}
	if info.Inquiry != nil {
		p.perItem = info.Inquiry.PerItem()
	}
	if err := p.planEach(); err != nil {
		return nil, err
	}
	p.planSystemColumns()
	wanted := stream.Columns
	if len(wanted) == 0 {
		wanted = p.defaultColumns(info)
	}
	wanted = withExtras(wanted, stream.ExtraColumns)
	for _, column := range inDependencyOrder(wanted) {
		if err := p.planColumn(column); err != nil {
			return nil, err
		}
	}
	p.width = len(p.Sent())
	return p, p.planIndexes()
}

// RestorePlan makes the plan that a stored definition came from, for a feed that decodes as that one did. It leaves Inputs to the caller.
func RestorePlan(stream config.Stream, def Definition, info source.Info) (*Plan, error) {
	stream.Table = def.Table
	stream.Each = def.Each
	stream.Where = def.Where
	stream.Columns = nil
	stream.ExtraColumns = nil
	stream.Indexes = nil
	for _, c := range def.Columns {
		column := config.Column{Entry: config.Entry{Name: c.Name}, Path: c.Path, SQL: c.SQL, Type: c.Type, Required: c.Required, Default: c.Default}
		if c.Lookup != nil {
			c.Lookup.restore(&column)
		}
		if c.Path != "" || c.IsComputed() {
			stream.Columns = append(stream.Columns, column)
		}
	}
	plan, err := NewPlan(stream, info)
	if err != nil {
		return nil, err
	}
	plan.Start = def.Start
	for i, c := range plan.Columns {
		stored, _ := def.Column(c.Name)
		plan.Columns[i].Lookup = stored.Lookup
	}
	differences := plan.Differences(def)
	if len(differences) > 0 {
		return nil, errors.New(differences[0])
	}
	return plan, nil
}

// Place returns where the config defines a column.
func (p *Plan) Place(column string) config.Section {
	if place := p.places[column]; place.Present() {
		return place
	}
	return p.Stream.At
}

func (p *Plan) planEach() error {
	if p.Stream.Each == "" {
		return nil
	}
	at := p.Stream.At.Get("each")
	path, list, err := p.resolve(p.Stream.Each, at)
	if err != nil {
		return err
	}
	var item value.Type
	switch {
	case list.Elem != nil:
		item = *list.Elem
	case list.Kind != value.List && list.Kind != value.JSON && list.Kind != value.None:
		return at.Errorf("%s is a %s, not an array", path, list.Kind)
	}
	p.each, p.Each = path, path.String()
	p.shape.Fields = append([]value.Field{{Name: itemName, Type: item}}, p.shape.Fields...)
	return nil
}

func (p *Plan) resolve(text string, at config.Section) (value.Path, value.Type, error) {
	path, err := value.ParsePath(text)
	if err != nil {
		return nil, value.Type{}, at.Errorf("%v", err)
	}
	if p.Each == "" && slices.Contains(path, value.ItemStep) {
		return nil, value.Type{}, at.Errorf("[%s] is the position in `each`, so only the columns of a stream with `each` can use it", value.ItemStep)
	}
	found, err := p.shape.At(path)
	if missing, ok := errors.AsType[*value.MissingField](err); ok {
		return nil, found, at.Errorf("%v; %s", err, config.Suggest(missing.Name, missing.Known))
	}
	if err != nil {
		return nil, found, at.Errorf("%v", err)
	}
	return path, found, nil
}

func (p *Plan) planSystemColumns() {
	add := func(name string, kind value.Kind, required bool) {
		p.Columns = append(p.Columns, Column{Name: name, Type: kind.String(), Required: required})
	}
	if p.key != nil {
		p.Key = p.key.Name
		add(p.Key, columnKind(p.key.Kind), true)
		add(Height, value.Bigint, true)
	} else {
		add(Height, value.Bigint, true)
		add(Index, value.Bigint, true)
		add(Time, value.Timestamp, false)
		add(Tx, value.ID, false)
	}
	if p.Each != "" {
		add(Item, value.Integer, true)
	}
}

// defaultColumns are the feed's own, the fields of data, the fields of the element of `each`, and those of the feed's inquiry.
func (p *Plan) defaultColumns(info source.Info) []config.Column {
	var columns []config.Column
	taken := p.Names()
	add := func(name string, path value.Path) {
		// A column that holds the whole array would be repeated in each of its rows.
		if len(path) <= len(p.each) && slices.Equal(path, p.each[:len(path)]) {
			return
		}
		name = inferName(name, len(columns), taken)
		taken = append(taken, name)
		columns = append(columns, config.Column{Entry: config.Entry{Name: name}, Path: path.String()})
	}
	for _, column := range info.Columns {
		add(column.Name, column.Path)
	}
	for _, root := range []string{"data", itemName} {
		if !slices.Contains(p.shape.Names(), root) || root == "data" && info.OmitsData {
			continue
		}
		shape, _ := p.shape.At(value.Path{value.Step(root)})
		if shape.Kind != value.Struct || (shape.Open && len(shape.Fields) == 0) {
			add(root, value.Path{value.Step(root)})
			continue
		}
		for _, field := range shape.Fields {
			add(field.Name, value.Path{value.Step(root), value.Step(field.Name)})
		}
	}
	if info.Inquiry != nil {
		for _, column := range info.Inquiry.Columns() {
			add(column.Name, column.Path)
		}
	}
	return columns
}

// withExtras adds columns. One that has an earlier column's name takes its place.
func withExtras(columns, extras []config.Column) []config.Column {
	columns = slices.Clone(columns)
	for _, extra := range extras {
		if i := slices.IndexFunc(columns, func(c config.Column) bool { return c.Name == extra.Name }); i >= 0 {
			columns[i] = extra
		} else {
			columns = append(columns, extra)
		}
	}
	return columns
}

// inDependencyOrder puts the computed columns last, each after those it uses, so that the order of keys has no meaning.
func inDependencyOrder(columns []config.Column) []config.Column {
	ordered := slices.DeleteFunc(slices.Clone(columns), func(c config.Column) bool { return c.Path == "" })
	waiting := slices.DeleteFunc(slices.Clone(columns), func(c config.Column) bool { return c.Path != "" })
	uses := map[string][]string{}
	for _, c := range waiting {
		uses[c.Name] = namesIn(Column{SQL: c.SQL, Lookup: lookupOf(c)}.Expressions())
	}
	for len(waiting) > 0 {
		free := slices.IndexFunc(waiting, func(c config.Column) bool {
			return !slices.ContainsFunc(waiting, func(used config.Column) bool { return used.Name != c.Name && slices.Contains(uses[c.Name], used.Name) })
		})
		free = max(free, 0) // PostgreSQL reports a true cycle
		ordered = append(ordered, waiting[free])
		waiting = slices.Delete(waiting, free, free+1)
	}
	return ordered
}

func (p *Plan) planColumn(wanted config.Column) error {
	p.places[wanted.Name] = wanted.At
	at := p.Place(wanted.Name)
	if _, taken := p.Column(wanted.Name); taken || slices.Contains(reserved, wanted.Name) {
		return at.Errorf("the table already has a system column %q; give this one another name, such as %q",
			wanted.Name, inferName(wanted.Name, len(p.Columns), p.Names()))
	}
	if wanted.Index {
		p.Indexes = append(p.Indexes, []string{wanted.Name})
	}
	column := Column{Name: wanted.Name, Type: wanted.Type, SQL: wanted.SQL, Lookup: lookupOf(wanted), Required: wanted.Required, Default: wanted.Default}
	if !column.IsComputed() {
		path, found, err := p.resolve(wanted.Path, at)
		if err != nil {
			return err
		}
		kind, err := chooseKind(column.Kind(), found.Kind)
		if err != nil {
			return at.Errorf("%s %v", path, err)
		}
		column.Path, column.Type = path.String(), kind.String()
		if err := p.addPick(column, path); err != nil {
			return at.Get("default").Errorf("%v", err)
		}
	}
	p.Columns = append(p.Columns, column)
	return nil
}

func chooseKind(declared, found value.Kind) (value.Kind, error) {
	composite := found == value.Struct || found == value.List
	switch {
	case declared == value.None, declared == value.Text && found == value.ID:
		return columnKind(found), nil
	case composite && declared != value.JSON && declared != value.Text:
		return 0, errors.New("is a " + found.String() + ": give it the type json, or pick one of its parts")
	}
	return declared, nil
}

func columnKind(kind value.Kind) value.Kind {
	switch kind {
	case value.None:
		return value.Text
	case value.Struct, value.List:
		return value.JSON
	}
	return kind
}

func (p *Plan) addPick(column Column, path value.Path) error {
	for _, list := range p.perItem {
		if len(path) >= len(list) && slices.Equal(path[:len(list)], list) {
			path = slices.Concat(list, value.Path{value.ItemStep}, path[len(list):])
		}
	}
	pick := pick{name: column.Name, kind: column.Kind(), path: path, required: column.Required, parallel: slices.Contains(path, value.ItemStep)}
	if p.Each != "" && path[0] == itemName {
		pick.fromItem, pick.path = true, path[1:]
	}
	if column.Default != nil {
		pick.fallback = value.OfText(*column.Default)
		if document, err := value.ParseJSON([]byte(*column.Default)); err == nil && pick.kind == value.JSON {
			pick.fallback = document
		}
		if _, err := appendField(nil, pick.kind, pick.fallback); err != nil {
			return err
		}
	}
	p.picks = append(p.picks, pick)
	return nil
}

func (p *Plan) planIndexes() error {
	for i, index := range p.Stream.Indexes {
		for _, name := range index {
			if _, ok := p.Column(name); !ok {
				return p.Stream.At.Get("indexes").Index(i).Errorf("there is no column %q; %s", name, config.Suggest(name, p.Names()))
			}
		}
	}
	p.Indexes = append(p.Indexes, p.Stream.Indexes...)
	// GraphQL cannot use the key for _time, since a chain's times may be missing or go backwards.
	if p.key == nil && p.Stream.GraphQL {
		p.Indexes = append(p.Indexes, []string{Time, Height})
	}
	return nil
}
