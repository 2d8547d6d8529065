package streams

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

const startLatest = "latest"

// A Stream is one stream of a deployment.
type Stream struct {
	Config config.Stream

	deployment *Deployment
	node       *node
	parent     *Stream
	// offline is nil if the feed needs its node to open, and planned until it has been asked.
	offline, planned *Feed
	// fetched holds what the node has told by name, so that checking and then running asks it once.
	fetched sync.Map
}

// A Feed is an open feed, with the plan for its table.
type Feed struct {
	source.Feed
	Info source.Info
	Plan *table.Plan
	// FetchKey names the feed's raw records among those of all sources.
	FetchKey string
}

// Planned returns the feed as Compile or Resolve opened it, or nil. Its start is not pinned.
func (s *Stream) Planned() *Feed { return s.planned }

// Head asks the stream's node for its latest height.
func (s *Stream) Head(ctx context.Context) (int64, error) {
	head, err := s.node.head(ctx)
	return head.Latest, err
}

// Open opens the stream's feed, with what db, which may be nil, has stored for it. It stores nothing.
func (s *Stream) Open(ctx context.Context, db *store.Store) (*Feed, error) {
	return s.openWith(ctx, func(refresh bool) source.Recall {
		return func(ctx context.Context, name string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
			if db != nil && !refresh {
				if content, err := db.Metadata(ctx, s.Config.Name, name); content != nil || err != nil {
					return content, err
				}
			}
			content, err := fetch(ctx)
			if err == nil {
				s.fetched.Store(name, content)
			}
			return content, err
		}
	})
}

// openStoring is Open for the stream's writer.
func (s *Stream) openStoring(ctx context.Context, db *store.Store) (*Feed, error) {
	return s.openWith(ctx, func(refresh bool) source.Recall {
		return func(ctx context.Context, name string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
			return db.Recall(s.Config.Name, refresh)(ctx, name, func(ctx context.Context) ([]byte, error) {
				if content, ok := s.fetched.LoadAndDelete(name); ok {
					return content.([]byte), nil
				}
				return fetch(ctx)
			})
		}
	})
}

func (s *Stream) openWith(ctx context.Context, recall func(refresh bool) source.Recall) (*Feed, error) {
	feed, err := s.offline, error(nil)
	if feed == nil {
		feed, err = s.open(ctx, recall(false))
	}
	// What was stored may be too old, as when a program has gained the function that the config names.
	if _, mistake := errors.AsType[*config.Error](err); mistake {
		if refreshed, again := s.open(ctx, recall(true)); again == nil {
			feed, err = refreshed, nil
		}
	}
	if err != nil {
		return nil, err
	}
	own, plan := *feed, *feed.Plan
	own.Plan = &plan
	if s.parent != nil {
		own.FetchKey += " of " + s.parent.lineage(feed.Info.Factory.Column)
	}
	if s.Config.Start != startLatest {
		return &own, nil
	}
	pinned, err := recall(false)(ctx, "start: latest", func(ctx context.Context) ([]byte, error) {
		head, err := s.node.head(ctx)
		return strconv.AppendInt(nil, max(s.node.target(head.Head, own.Info), 0), 10), err
	})
	if err == nil {
		plan.Start, err = strconv.ParseInt(string(pinned), 10, 64)
	}
	return &own, err
}

func (s *Stream) open(ctx context.Context, recall source.Recall) (*Feed, error) {
	selector := source.Selector{Section: s.Config.Events, Start: s.Config.Start, Recall: recall}
	if s.Config.State.Present() {
		selector.State, selector.Section = true, s.Config.State
	}
	start, notHeight := strconv.ParseInt(s.Config.Start, 10, 64)
	if notHeight == nil || s.Config.Start == startLatest {
		selector.Start, selector.HasStart = "", true
	}
	opened, err := s.node.Open(ctx, selector)
	if err != nil {
		return nil, err
	}
	feed := &Feed{Feed: opened, Info: opened.Info()}
	feed.FetchKey = s.node.cfg.Type + " " + feed.Info.FetchKey
	if feed.Plan, err = table.NewPlan(s.Config, feed.Info); err != nil {
		return nil, err
	}
	if feed.Plan.Start = feed.Info.Start; notHeight == nil {
		feed.Plan.Start = start
	}
	for _, input := range s.rollupInputs() {
		feed.Plan.IndexFor(input)
	}
	return feed, nil
}

func (s *Stream) rollupInputs() (inputs []config.RollupInput) {
	for _, rollup := range s.deployment.Config.Rollups {
		for _, input := range rollup.Inputs {
			if input.From == s.Config.Name {
				inputs = append(inputs, input)
			}
		}
	}
	return inputs
}

// end is the last height that the stream may index. A factory's child ends with its parent.
func (s *Stream) end() int64 {
	end := int64(math.MaxInt64 - 1)
	if s.Config.End != nil {
		end = min(end, *s.Config.End)
	}
	if s.parent != nil {
		end = min(end, s.parent.end())
	}
	return end
}

func (s *Stream) checkFactory() error {
	factory, at := s.offline.Info.Factory, s.Config.Events
	parent, err := s.deployment.Stream(factory.Stream)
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
	if _, exists := plan.Column(factory.Column); !exists {
		return at.Errorf("%s has no column %q; %s", factory.Stream, factory.Column, config.Suggest(factory.Column, plan.Names()))
	}
	s.parent = parent
	return nil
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

// Rows decodes raw records into rows. Those that are pending or deleted, or outside the stream's heights, give none.
func (f *Feed) Rows(ctx context.Context, records []source.Raw) (table.Output, error) {
	// Few enough that decoded values die young, and more where each step is a request.
	const step, remoteStep = 256, 4096
	var out table.Output
	plan := f.Plan
	rowless := func(r source.Raw) bool {
		outside := r.Height < plan.Start || plan.Stream.End != nil && r.Height > *plan.Stream.End
		return r.Pending || r.Deleted || (outside && plan.Key == "")
	}
	wanted := records
	if slices.ContainsFunc(records, rowless) {
		wanted = slices.DeleteFunc(slices.Clone(records), rowless)
	}
	size := step
	if _, remote := f.Feed.(source.BatchDecoder); remote {
		size = remoteStep
	}
	out.Rows = make([]table.Row, 0, len(wanted))
	for chunk := range slices.Chunk(wanted, size) {
		decoded, err := source.DecodeAll(ctx, f.Feed, chunk)
		if err != nil {
			return out, err
		}
		for i, d := range decoded {
			plan.Add(&out, chunk[i], d.Record, d.Err)
		}
	}
	return out, nil
}
