package streams

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// An ancestry is what a stream has from the factories above it.
type ancestry struct {
	// parents is nil for a stream without a factory.
	parents store.Parents
	// generation counts the factories above the stream.
	generation int
	// lineage changes when the stream's addresses may, so that they are fetched again beside the old table.
	lineage string
	// ancestors holds the digest of each stream above, by its name.
	ancestors map[string]string
}

// traceAncestry finds the streams that name this one's addresses, and theirs. descendants are those that wait for the answer.
func (s *Stream) traceAncestry(descendants []*Stream) error {
	if s.offline == nil || s.offline.Info.Factory == nil || s.parents != nil {
		return nil
	}
	if slices.Contains(descendants, s) {
		return s.Config.Selector().Errorf("the stream would take its addresses from itself")
	}
	found := ancestry{ancestors: map[string]string{}}
	var lineages []string
	streams := map[string]*Stream{}
	for _, column := range s.offline.Info.Factory {
		parent, err := s.findParent(column)
		if err != nil {
			return s.Config.Selector().Errorf("%v", err)
		}
		if err := parent.traceAncestry(append(descendants, s)); err != nil {
			return err
		}
		streams[parent.Config.Name] = parent
		found.parents = append(found.parents, store.Parent{Stream: parent.Config, Column: column.Column})
		found.generation = max(found.generation, parent.generation+1)
		lineages = append(lineages, parent.lineageOf(column.Column))
		found.ancestors[parent.Config.Name] = parent.digest()
		maps.Copy(found.ancestors, parent.ancestors)
	}
	slices.SortStableFunc(found.parents, func(a, b store.Parent) int { return lockOrder(streams[a.Stream.Name], streams[b.Stream.Name]) })
	found.lineage = strings.Join(lineages, " and ")
	s.ancestry = found
	return nil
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

// lockOrder puts factories before their children. A cohort's commit and a child that holds several parents both keep to it.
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
	f.FetchKey += " of " + a.lineage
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

// keepsUpWith reports whether each parent is in a cohort, or will name no more addresses.
func (f *factory) keepsUpWith(c *cohort) bool {
	for i, parent := range f.Parents {
		hasEnded := f.Reaches != nil && f.Reaches[i].Final.Height == math.MaxInt64
		if !hasEnded && !c.has(parent.Stream.Name) {
			return false
		}
	}
	return true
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
	const none = -2 // below every checkpoint
	rewound, err := f.child.events.FollowFactory(ctx, &f.Factory)
	if rewound {
		f.child.reportRewind("its factory changed")
	}
	if err != nil || f.Children == nil {
		return none, err
	}
	if f.Whole <= f.child.checkpoint().Height {
		return f.Whole, nil
	}
	var checked []source.Seal
	for _, parent := range f.Reaches {
		seal := parent.Whole
		if seal == parent.Final || seal.Hash == "" || slices.Contains(checked, seal) {
			continue
		}
		verdict, err := f.child.feed.Check(ctx, seal)
		if verdict != source.Stands || err != nil {
			return f.Final, err
		}
		checked = append(checked, seal)
	}
	return f.Whole, nil
}
