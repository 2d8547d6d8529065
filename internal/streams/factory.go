package streams

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// An ancestry is what a stream has from the streams above it: its factories, the inputs of its lookups, and theirs.
type ancestry struct {
	// parents is nil for a stream without a factory.
	parents store.Parents
	// generation counts the streams in the longest line above the stream.
	generation int
	// lineage changes when the stream's addresses may, so that they are fetched again beside the old table.
	lineage string
	// ancestors holds the digest of each stream above, by its name. It is nil until they have been traced.
	ancestors map[string]string
}

// traceAncestry finds the streams that this one depends on, and theirs. descendants are those that wait for the answer.
func (s *Stream) traceAncestry(descendants []*Stream) error {
	if s.ancestors != nil {
		return nil
	}
	first := slices.Index(descendants, s)
	if first >= 0 {
		return cycleError(descendants[first:])
	}
	descendants = append(descendants, s)
	found := ancestry{ancestors: map[string]string{}}
	for _, input := range s.lookupInputs() {
		if err := found.inherit(input, descendants); err != nil {
			return err
		}
	}
	var lineages []string
	streams := map[string]*Stream{}
	for _, column := range s.factoryColumns() {
		parent, err := s.findParent(column)
		if err != nil {
			return s.Config.Selector().Errorf("%v", err)
		}
		if err := found.inherit(parent, descendants); err != nil {
			return err
		}
		streams[parent.Config.Name] = parent
		found.parents = append(found.parents, store.Parent{Stream: parent.Config, Column: column.Column})
		lineages = append(lineages, parent.lineageOf(column.Column))
	}
	slices.SortStableFunc(found.parents, func(a, b store.Parent) int { return lockOrder(streams[a.Stream.Name], streams[b.Stream.Name]) })
	found.lineage = strings.Join(lineages, " and ")
	s.ancestry = found
	return nil
}

func (a *ancestry) inherit(input *Stream, descendants []*Stream) error {
	if err := input.traceAncestry(descendants); err != nil {
		return err
	}
	a.generation = max(a.generation, input.generation+1)
	a.ancestors[input.Config.Name] = input.digest()
	maps.Copy(a.ancestors, input.ancestors)
	return nil
}

// cycleError is for streams of which each depends on the next, and the last on the first.
func cycleError(cycle []*Stream) error {
	for i, s := range cycle {
		next := cycle[(i+1)%len(cycle)]
		for _, column := range s.Config.Lookups() {
			name, _ := column.LookupTarget()
			if name == next.Config.Name {
				return column.At.Get("lookup").Errorf("this forms a cycle: %s would wait for %s, whose addresses depend on the rows of %[1]s", s.Config.Name, name)
			}
		}
	}
	return cycle[0].Config.Selector().Errorf("the stream would take its addresses from itself")
}

func (s *Stream) factoryColumns() source.Factory {
	if s.offline == nil {
		return nil
	}
	return s.offline.Info.Factory
}

func (s *Stream) findParent(column source.FactoryColumn) (*Stream, error) {
	name, err := s.deployment.Config.StreamOn(s.Config.Source, column.Stream)
	if err != nil {
		return nil, err
	}
	parent, err := s.deployment.Stream(name)
	if err != nil {
		return nil, err
	}
	if parent.node != s.node || parent.Config.State.Present() || parent.offline == nil {
		return nil, fmt.Errorf("the addresses must come from an event stream of the source %s, and %s is not one", s.Config.Source, column.Stream)
	}
	plan := parent.offline.Plan
	_, exists := plan.Column(column.Column)
	if !exists {
		return nil, fmt.Errorf("%s has no column %q; %s", column.Stream, column.Column, config.Suggest(column.Column, plan.Names()))
	}
	return parent, nil
}

// lockOrder puts inputs before their dependants. A cohort's commit and a child that holds several parents both keep to it.
func lockOrder(a, b *Stream) int {
	return cmp.Or(a.generation-b.generation, strings.Compare(a.Config.Name, b.Config.Name))
}

// lineageOf changes when the addresses in one of the stream's columns may.
func (s *Stream) lineageOf(column string) string {
	plan := s.offline.Plan
	named, _ := plan.Column(column)
	return table.Digest(fmt.Sprint(s.offline.FetchKey, s.Config.Start, plan.Each, plan.Where, named.Path, named.SQL) + s.lineage)
}

// bindTo makes a feed the child of some parents.
func (f *Feed) bindTo(a ancestry) {
	f.parents = a.parents
	f.lineage = a.lineage
	f.FetchKey += " of " + a.lineage
}

// asOutgoing returns a child's feed for its table in use, if that differs only in the config that its factories had. Otherwise it returns f.
// A child that mirrors state stores no addresses, and so cannot tell whether its factories still name the same.
func (f *Feed) asOutgoing(b store.Build) *Feed {
	selected, _ := strings.CutSuffix(f.FetchKey, f.lineage)
	if f.parents == nil || f.FetchKey == b.Dataset.FetchKey || b.Definition.IsState() || !strings.HasPrefix(b.Dataset.FetchKey, selected) {
		return f
	}
	outgoing := *f
	outgoing.FetchKey = b.Dataset.FetchKey
	outgoing.parents = f.parents.ForOutgoing()
	return &outgoing
}

// A factory keeps a child's addresses in line with its parents' tables.
type factory struct {
	store.Factory
	child *eventTable
}

func (t *eventTable) newFactory() *factory {
	if t.feed.parents == nil {
		return nil
	}
	return &factory{Factory: store.Factory{Parents: t.feed.parents}, child: t}
}

// followFactory is the factory's update, of which the pool learns too.
func (f *follower) followFactory(ctx context.Context) (known int64, err error) {
	known, err = f.factory.update(ctx)
	if err == nil && f.factory.Children != nil {
		f.pooled.setChildren(f.factory.Children, known)
	}
	return known, err
}

// update returns the height through which the parents' addresses are known, and on the node's fork.
func (f *factory) update(ctx context.Context) (int64, error) {
	rewound, err := f.child.events.FollowFactory(ctx, &f.Factory)
	if rewound {
		f.child.reportRewind("its factory changed")
	}
	if err != nil || f.Children == nil {
		return nowhere, err
	}
	return f.child.onNodesFork(ctx, f.Horizon)
}
