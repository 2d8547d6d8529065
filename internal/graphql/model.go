package graphql

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
)

// A table is a stream, rollup or view as the API shows it. Its name, like those of its parts, is the one in GraphQL.
type table struct {
	name        string
	declaredAs  string // its place in the config, such as streams.transfers
	description string
	sql         string
	columns     []*column
	key         []*column // empty if nothing tells rows apart
	indexes     [][]*column
	relations   []*relation
	streams     []string // whose commits change it; empty if it can change without one
	isUnion     bool     // it is a view of those streams
	fields      namespace
}

type column struct {
	name        string
	description string
	sqlName     string
	conversion  string // see scalarFor
	scalar      *scalar
	// nullable is PostgreSQL's word, which SQL goes by. filled says that no row is NULL here even so.
	nullable, filled bool
	// address says that the column holds addresses or hashes. With anyText it may hold other text too, as a projection's does.
	address, anyText bool
}

// A relation leads from a row to the rows of target whose columns `to` equal its columns `from`.
type relation struct {
	name     string
	target   *table
	from, to []*column
	many     bool
}

const (
	metaName        = "_meta"
	cursorName      = "_cursor"
	aggregateSuffix = "_aggregate"
	byKeySuffix     = "_by_pk"
)

// of returns the column's SQL in the row that has an alias.
func (c *column) of(alias string) string {
	return fmt.Sprintf(c.conversion, alias+"."+pgx.Identifier{c.sqlName}.Sanitize())
}

func (t *table) column(name string) *column {
	return find(t.columns, func(c *column) bool { return c.name == name })
}

// relation looks up the relation behind a field, which may be the relation's aggregate.
func (t *table) relation(field string) (r *relation, aggregate bool) {
	r = find(t.relations, func(r *relation) bool { return r.name == field || r.many && r.name+aggregateSuffix == field })
	return r, r != nil && r.name != field
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

// unique reports whether a row has at most one row at the other end.
func (r *relation) unique() bool {
	return len(r.target.key) > 0 && includes(r.to, r.target.key)
}

var notInNames = regexp.MustCompile(`[^_0-9A-Za-z]`)

// graphqlName maps a name of PostgreSQL's to one that GraphQL allows.
func graphqlName(name string) string {
	name = notInNames.ReplaceAllString(name, "_")
	if strings.HasPrefix(name, "__") || name == "" || name[0] <= '9' {
		return "_" + strings.TrimLeft(name, "_")
	}
	return name
}

// A namespace knows who holds each name.
type namespace map[string]string

func reserved(names ...string) namespace {
	n := namespace{}
	for _, name := range names {
		n[name] = "the API itself"
	}
	return n
}

// claim takes all of the names or none.
func (n namespace) claim(owner string, names ...string) error {
	for _, name := range names {
		if holder, taken := n[name]; taken {
			return fmt.Errorf("%s needs the GraphQL name %s, which %s has: choose another name", owner, name, holder)
		}
	}
	for _, name := range names {
		n[name] = owner
	}
	return nil
}

func (n namespace) claimTable(d declaration) error {
	return n.claim(fmt.Sprintf("the table %q", d.table), typeNames(graphqlName(d.table))...)
}

// A modeler joins the config to the catalog. It leaves out what it cannot serve, and notes why.
type modeler struct {
	tables   []*table
	declared map[string]*table // by the name in the config
	types    namespace
	problems []error
}

func model(cfg *setup, shapes map[string]shape) ([]*table, []error) {
	m := modeler{declared: map[string]*table{}, types: reserved(builtinTypes()...)}
	m.tables = append(m.tables, metaTable(cfg.Config))
	all := declarations(cfg.Config)
	for _, d := range all {
		if s, exists := shapes[d.table]; exists {
			m.addTable(d, s.ofUnion(d.members, shapes), cfg.neverNull[d.Name])
		}
	}
	for _, d := range all {
		for _, r := range d.relations {
			if err := m.addRelation(m.declared[d.Name], r); err != nil {
				m.report(r.At, err)
			}
		}
	}
	return m.tables, m.problems
}

func (m *modeler) report(at config.Section, err error) {
	m.problems = append(m.problems, at.Errorf("%v", err))
}

func (m *modeler) addTable(d declaration, s shape, neverNull []string) {
	t := &table{
		name: graphqlName(d.table), description: d.description, sql: pgx.Identifier{s.Namespace, d.table}.Sanitize(),
		declaredAs: d.section + "." + d.Name, streams: d.streams, isUnion: len(d.members) > 0,
		fields: reserved("_and", "_or", "_not", cursorName),
	}
	if err := m.types.claimTable(d); err != nil {
		m.report(d.At, err)
		return
	}
	for _, c := range s.Columns {
		if d.section == "rollups" && strings.HasPrefix(c.Name, "_") && !slices.Contains(s.Key, c.Name) {
			continue
		}
		name := graphqlName(c.Name)
		if err := t.fields.claim(fmt.Sprintf("the column %q", c.Name), name); err != nil {
			m.report(d.At, err)
			continue
		}
		scalar, conversion := scalarFor(c.Type)
		t.columns = append(t.columns, &column{
			name: name, description: d.descriptions[c.Name], sqlName: c.Name, conversion: conversion,
			scalar: scalar, nullable: !c.NotNull, filled: slices.Contains(neverNull, c.Name), address: c.Address, anyText: d.anyText,
		})
	}
	var err error
	if t.key, err = t.columnsNamed(slices.Concat(d.key, s.Key)); err != nil {
		m.report(d.At.Get("key"), err)
	}
	for _, names := range s.Indexes {
		if index, err := t.columnsNamed(names); err == nil { // an index on a hidden column serves no query
			t.indexes = append(t.indexes, index)
		}
	}
	if len(t.columns) > 0 {
		m.tables, m.declared[d.Name] = append(m.tables, t), t
	}
}

// columnsNamed looks up columns by their names in SQL.
func (t *table) columnsNamed(names []string) ([]*column, error) {
	var known []string
	for _, c := range t.columns {
		known = append(known, c.sqlName)
	}
	var columns []*column
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("%s has no column %q; %s", t.name, name, config.Suggest(name, known))
		}
		columns = append(columns, t.columns[i])
	}
	return columns, nil
}

// addRelation does nothing while either end is hidden or does not exist yet.
func (m *modeler) addRelation(t *table, r config.Relation) error {
	var targetName string
	references := make([]string, len(r.References))
	for i, reference := range r.References {
		targetName, references[i], _ = strings.Cut(reference, ".")
	}
	target := m.declared[targetName]
	if t == nil || target == nil {
		return nil
	}
	from, err := t.columnsNamed(r.Columns)
	if err != nil {
		return err
	}
	to, err := target.columnsNamed(references)
	if err != nil {
		return err
	}
	for i, a := range from {
		if b := to[i]; a.scalar != b.scalar && (!a.scalar.isNumber() || !b.scalar.isNumber()) {
			return fmt.Errorf("%s is %s, and %s is %s: give both columns one type", a.sqlName, a.scalar.name, r.References[i], b.scalar.name)
		}
	}
	if err := t.relate(&relation{name: graphqlName(r.Name), target: target, from: from, to: to}); err != nil || r.Reverse == "" {
		return err
	}
	return target.relate(&relation{name: graphqlName(r.Reverse), target: t, from: to, to: from, many: true})
}

func (t *table) relate(r *relation) error {
	names := []string{r.name}
	if r.many {
		names = append(names, r.name+aggregateSuffix)
	}
	if err := t.fields.claim(fmt.Sprintf("the relation from %s to %s", t.name, r.target.name), names...); err != nil {
		return err
	}
	t.relations = append(t.relations, r)
	return nil
}
