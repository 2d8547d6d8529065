package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/sqltext"
)

// expandStreams puts each union's members in its place, adds its view, and leads every relation to a table that exists.
func (all *unions) expandStreams(c *Config) error {
	for i := range c.Views {
		c.Views[i].Relations = all.toViews(c.Views[i].Relations)
	}
	for _, p := range c.Projections {
		for i := range p.Tables {
			p.Tables[i].Relations = all.toViews(p.Tables[i].Relations)
		}
	}
	var streams []Stream
	var views []View
	for _, s := range c.Streams {
		u := all.byName[s.Name]
		if u == nil {
			s.Relations = all.fromSource(s.At.Get("source").Text(), s.Relations)
			streams = append(streams, s)
			continue
		}
		view := u.view()
		var err error
		view.Relations, err = all.fromView(u)
		if err != nil {
			return err
		}
		views = append(views, view)
		for _, member := range u.members {
			member.Relations = all.fromMember(member)
			streams = append(streams, member)
		}
	}
	c.Streams = streams
	c.Views = append(views, c.Views...)
	return nil
}

// target returns the union that a relation leads to, or nil.
func (all *unions) target(r Relation) *union {
	if len(r.References) == 0 {
		return nil
	}
	name, _, _ := strings.Cut(r.References[0], ".")
	return all.byName[name]
}

// toViews leads the relations that name a union to its view.
func (all *unions) toViews(relations []Relation) []Relation {
	relations = slices.Clone(relations)
	for i, r := range relations {
		if target := all.target(r); target != nil {
			relations[i] = r.leadingTo(target, target.viewName())
		}
	}
	return relations
}

// fromSource keeps the relations of a stream on its own source, unless they choose one, or the union is not on that source.
func (all *unions) fromSource(source string, relations []Relation) []Relation {
	relations = slices.Clone(relations)
	for i, r := range relations {
		target := all.target(r)
		if target != nil && !r.choosesSource(target) && slices.Contains(target.written.Sources, source) {
			relations[i] = r.leadingTo(target, memberName(target.written.Name, source))
		}
	}
	return all.toViews(relations)
}

// fromMember leaves to the view the relations from SourceColumn, and the reverse fields on a table that all members lead to.
func (all *unions) fromMember(member Stream) []Relation {
	var relations []Relation
	for _, r := range member.Relations {
		if slices.Contains(r.Columns, SourceColumn) {
			continue
		}
		target := all.target(r)
		if target == nil || r.choosesSource(target) {
			r.Reverse = ""
		}
		relations = append(relations, r)
	}
	return all.fromSource(member.Source, relations)
}

// fromView has a relation between two unions compare their sources too, since one address is another contract on another chain.
func (all *unions) fromView(u *union) ([]Relation, error) {
	relations := slices.Clone(u.written.Relations)
	for i, r := range relations {
		target := all.target(r)
		if target == nil || r.choosesSource(target) || len(r.Columns) != len(r.References) {
			continue
		}
		for _, source := range u.written.Sources {
			if !slices.Contains(target.written.Sources, source) {
				return nil, r.At.Get("references").Errorf("%s is not on the source %s; add that to its list of sources, or say which is meant with %[1]s.%[3]s",
					target.written.Name, source, SourceColumn)
			}
		}
		relations[i] = r.comparing(slices.Concat(r.Columns, []string{SourceColumn}), slices.Concat(r.References, []string{target.sourceReference()}))
	}
	return all.toViews(relations), nil
}

func (u *union) sourceReference() string { return u.written.Name + "." + SourceColumn }

func (r Relation) choosesSource(target *union) bool {
	return slices.Contains(r.References, target.sourceReference())
}

// leadingTo returns the relation with the name of a table in place of a union's.
func (r Relation) leadingTo(target *union, name string) Relation {
	references := slices.Clone(r.References)
	for i, reference := range references {
		column, found := strings.CutPrefix(reference, target.written.Name+".")
		if found {
			references[i] = name + "." + column
		}
	}
	return r.comparing(r.Columns, references)
}

// comparing returns the relation as if the file gave other columns, at the same lines.
func (r Relation) comparing(columns, references []string) Relation {
	r.Columns = columns
	r.References = references
	for key, texts := range map[string][]string{"column": columns, "references": references} {
		at := r.At.Get(key)
		items := make([]Section, len(texts))
		for i, text := range texts {
			items[i] = at.Index(i).withText(text)
		}
		at.node = &node{kind: list, items: items}
		r.At = r.At.with(key, at)
	}
	return r
}

// expandRollups gives a rollup an input for each member of a union that it reads.
func (all *unions) expandRollups(c *Config) error {
	return each(c.Rollups, func(r *Rollup) error {
		var inputs []RollupInput
		for _, in := range r.Inputs {
			u := all.byName[in.From]
			if u == nil {
				inputs = append(inputs, in)
				continue
			}
			if err := all.countCopies(in.At, len(u.members)); err != nil {
				return err
			}
			for _, member := range u.members {
				inputs = append(inputs, in.reading(member))
			}
		}
		r.Inputs = inputs
		r.Relations = all.toViews(r.Relations)
		return nil
	})
}

func (in RollupInput) reading(member Stream) RollupInput {
	in.From = member.Name
	in.At = in.At.with("from", in.At.Get("from").withText(member.Name))
	in.Where = member.bindSource(in.Where)
	for _, group := range []*[]Expression{&in.By, &in.Sum, &in.Min, &in.Max, &in.First, &in.Last} {
		expressions := slices.Clone(*group)
		for i, e := range expressions {
			expressions[i].SQL = member.bindSource(e.SQL)
		}
		*group = expressions
	}
	return in
}

// expandWebhooks makes a webhook for each member of a union that one follows.
func (all *unions) expandWebhooks(c *Config) error {
	var webhooks []Webhook
	for _, w := range c.Webhooks {
		u := all.byName[w.Stream]
		if u == nil {
			webhooks = append(webhooks, w)
			continue
		}
		if err := all.countCopies(w.At, len(u.members)); err != nil {
			return err
		}
		for _, member := range u.members {
			own := w
			own.Name = memberName(w.Name, member.Source)
			own.Stream = member.Name
			own.Where = member.bindSource(w.Where)
			webhooks = append(webhooks, own)
		}
	}
	c.Webhooks = webhooks
	return nil
}

// bindSource lets an expression over a member's table use SourceColumn, which only the view has.
// A subquery leaves the scope of the name to PostgreSQL, so a table that the expression reads may have such a column too.
func (s Stream) bindSource(sql string) string {
	switch {
	case strings.TrimSpace(sql) == SourceColumn:
		return s.sourceLiteral()
	case sqltext.Mentions(sql, SourceColumn):
		return fmt.Sprintf("(SELECT (%s\n) FROM (SELECT %s AS %s) AS _member)", sql, s.sourceLiteral(), SourceColumn) // the line break ends a comment
	}
	return sql
}
