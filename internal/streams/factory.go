package streams

import (
	"context"
	"fmt"
	"math"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// checkFactory finds the stream that names this one's addresses.
func (s *Stream) checkFactory() error {
	factory, at := s.offline.Info.Factory, s.Config.Selector()
	name, err := s.deployment.Config.StreamOn(s.Config.Source, factory.Stream)
	if err != nil {
		return at.Errorf("%v", err)
	}
	parent, err := s.deployment.Stream(name)
	if err != nil {
		return at.Errorf("%v", err)
	}
	for ancestor := parent; ancestor != nil; ancestor = ancestor.parent {
		if ancestor == s {
			return at.Errorf("the stream would take its addresses from itself")
		}
	}
	if parent.node != s.node || parent.Config.State.Present() || parent.offline == nil {
		return at.Errorf("the addresses must come from an event stream of the source %s, and %s is not one", s.Config.Source, factory.Stream)
	}
	plan := parent.offline.Plan
	_, exists := plan.Column(factory.Column)
	if !exists {
		return at.Errorf("%s has no column %q; %s", factory.Stream, factory.Column, config.Suggest(factory.Column, plan.Names()))
	}
	s.parent = parent
	return nil
}

// generation counts the factories above the stream.
func (s *Stream) generation() int {
	if s.parent == nil {
		return 0
	}
	return 1 + s.parent.generation()
}

// bindTo makes a feed the child of a stream.
func (f *Feed) bindTo(parent *Stream) {
	f.parent = parent
	f.FetchKey += " of " + parent.lineage(f.Info.Factory.Column)
}

// lineage changes when the addresses in a factory's column may, so that its children are fetched again beside their old tables.
func (s *Stream) lineage(column string) string {
	plan := s.offline.Plan
	named, _ := plan.Column(column)
	lineage := fmt.Sprint(s.offline.FetchKey, s.Config.Start, plan.Each, plan.Where, named.Path, named.SQL)
	if s.parent != nil {
		lineage += s.parent.lineage(s.offline.Info.Factory.Column)
	}
	return table.Digest(lineage)
}

// A factory keeps a child's addresses in line with its parent's table.
type factory struct {
	store.Factory
	child *eventTable
}

func (t *eventTable) newFactory() *factory {
	if t.feed.parent == nil {
		return nil
	}
	return &factory{Factory: store.Factory{Parent: t.feed.parent.Config, Column: t.feed.Info.Factory.Column}, child: t}
}

// hasEnded reports whether the parent will name no more addresses.
func (f *factory) hasEnded() bool { return f.Final.Height == math.MaxInt64 }

// followFactory is the factory's update, of which the pool learns too.
func (f *follower) followFactory(ctx context.Context) (known int64, err error) {
	known, err = f.factory.update(ctx)
	if err == nil && f.factory.Children != nil {
		f.pooled.setChildren(f.factory.Children, known)
	}
	return known, err
}

// update returns the height through which the parent's addresses are known, and on the node's fork.
func (f *factory) update(ctx context.Context) (int64, error) {
	const none = -2 // below every checkpoint
	rewound, err := f.child.events.FollowFactory(ctx, &f.Factory)
	if rewound {
		f.child.reportRewind("its factory changed")
	}
	if err != nil || f.Children == nil {
		return none, err
	}
	seal := f.Checkpoint
	if seal == f.Final || seal.Hash == "" || seal.Height <= f.child.checkpoint().Height {
		return seal.Height, nil
	}
	verdict, err := f.child.feed.Check(ctx, seal)
	if verdict != source.Stands || err != nil {
		return f.Final.Height, err
	}
	return seal.Height, nil
}
