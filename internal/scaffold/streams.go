package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/value"
)

// A streamWriter adds the proposals for one source to a document.
type streamWriter struct {
	Request
	document *document
	// config is the document before any stream was added.
	config *config.Config
	source string
	chain  source.Source

	// names holds the stream of each proposal so far, whether it was added or found.
	names []string
	// columns holds those that have been looked up.
	columns map[source.ProposedParent]source.FactoryColumn
}

// A draft is a proposal with the columns that its parents have in this config.
type draft struct {
	source.Proposal
	factory source.Factory
}

// addAll returns the names of the streams that the document lacked.
func (w *streamWriter) addAll(ctx context.Context, proposals []source.Proposal) ([]string, error) {
	taken, err := tablesOf(w.config)
	if err != nil {
		return nil, err
	}
	w.columns = map[source.ProposedParent]source.FactoryColumn{}
	var added []string
	for _, proposal := range proposals {
		p := draft{Proposal: proposal}
		for _, parent := range p.Parents {
			column, err := w.columnOf(ctx, parent)
			if err != nil {
				return nil, err
			}
			p.factory = append(p.factory, column)
		}
		i := slices.IndexFunc(w.config.Streams, func(s config.Stream) bool { return s.Source == w.source && p.isLike(s) })
		if i >= 0 {
			w.names = append(w.names, w.config.Streams[i].Name)
			continue
		}
		p.Name = taken.unique(streamName(w.Prefix, p.Name))
		p.Start = cmp.Or(w.Start, p.Start)
		if err := w.document.add("streams", streamLines(w.source, p)); err != nil {
			return nil, err
		}
		w.names = append(w.names, p.Name)
		added = append(added, p.Name)
	}
	return added, nil
}

// columnOf plans the parent's table, since only the plan knows a default column's name, and the user may have chosen another.
func (w *streamWriter) columnOf(ctx context.Context, parent source.ProposedParent) (source.FactoryColumn, error) {
	column, known := w.columns[parent]
	if known {
		return column, nil
	}
	c, err := w.document.parse()
	if err != nil {
		return column, fmt.Errorf("nothing was written, since the config would be invalid: %w", err)
	}
	stream := c.Streams[slices.IndexFunc(c.Streams, func(s config.Stream) bool { return s.Name == w.names[parent.Stream] })]
	offline := func(context.Context, string, func(context.Context) ([]byte, error)) ([]byte, error) {
		return nil, source.ErrOffline
	}
	feed, err := w.chain.Open(ctx, source.Selector{Section: stream.Events, HasStart: true, Recall: offline})
	if err != nil {
		return column, err
	}
	plan, err := table.NewPlan(stream, feed.Info())
	if err != nil {
		return column, err
	}
	path := value.Path{"data", value.Step(parent.Field)}.String()
	i := slices.IndexFunc(plan.Columns, func(c table.Column) bool { return c.Path == path })
	if i < 0 {
		return column, stream.At.Errorf("has no column for %s, which names the children; add one", path)
	}
	w.columns[parent] = source.FactoryColumn{Stream: stream.Name, Column: plan.Columns[i].Name}
	return w.columns[parent], nil
}

// isLike reports whether a stream has the draft's selector.
func (p draft) isLike(s config.Stream) bool {
	selector := s.Events
	if p.State {
		selector = s.State
	}
	keys := len(p.Selector)
	if len(p.Addresses)+len(p.factory) > 0 {
		keys++
		if !p.hasAddresses(selector.Get("address")) {
			return false
		}
	}
	differs := func(pair [2]string) bool { return selector.Get(pair[0]).Text() != pair[1] }
	return selector.Present() && len(selector.Entries()) == keys && !slices.ContainsFunc(p.Selector, differs)
}

// hasAddresses disregards order, and the letter case of addresses.
func (p draft) hasAddresses(at config.Section) bool {
	if source.NamesFactory(at) {
		factory, err := source.DecodeFactory(at)
		return err == nil && slices.Equal(setOf(factory, source.FactoryColumn.String), setOf(p.factory, source.FactoryColumn.String))
	}
	written := setOf(at.Items(), func(item config.Section) string { return strings.ToLower(item.Text()) })
	return len(written) > 0 && slices.Equal(written, setOf(p.Addresses, strings.ToLower))
}

func setOf[T any](items []T, spell func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = spell(item)
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
