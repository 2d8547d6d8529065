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
	"github.com/indexerd/indexerd/internal/derive/rollup"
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

	// parent is the stream that names the feed's addresses, or nil.
	parent *Stream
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
				content, err := db.Metadata(ctx, s.Config.Name, name)
				if content != nil || err != nil {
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
				content, known := s.fetched.LoadAndDelete(name)
				if known {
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
	_, mistake := errors.AsType[*config.Error](err)
	if mistake {
		refreshed, stillWrong := s.open(ctx, recall(true))
		if stillWrong == nil {
			feed, err = refreshed, nil
		}
	}
	if err != nil {
		return nil, err
	}
	own, plan := *feed, *feed.Plan
	own.Plan = &plan
	if s.parent != nil {
		own.bindTo(s.parent)
	}
	if s.Config.Start != startLatest {
		return &own, nil
	}
	pinned, err := recall(false)(ctx, "start: latest", func(ctx context.Context) ([]byte, error) {
		head, err := s.node.head(ctx)
		if err == nil && head.SyncingTo > 0 {
			return nil, fmt.Errorf("%s, and `start: latest` waits until it has caught up", syncingText(head.Head))
		}
		return strconv.AppendInt(nil, max(s.node.target(head.Head, own.Info), 0), 10), err
	})
	if err == nil {
		plan.Start, err = strconv.ParseInt(string(pinned), 10, 64)
	}
	return &own, err
}

func (s *Stream) open(ctx context.Context, recall source.Recall) (*Feed, error) {
	selector := source.Selector{State: s.Config.State.Present(), Section: s.Config.Selector(), Start: s.Config.Start, Recall: recall}
	start, err := strconv.ParseInt(s.Config.Start, 10, 64)
	startIsHeight := err == nil
	if startIsHeight || s.Config.Start == startLatest {
		selector.Start = ""
		selector.HasStart = true
	}
	feed, err := s.openSelector(ctx, selector)
	if err != nil {
		return nil, err
	}
	plan, err := table.NewPlan(s.Config, feed.Info)
	if err != nil {
		return nil, err
	}
	plan.Start = feed.Info.Start
	if startIsHeight {
		plan.Start = start
	}
	plan.GroupIndexes = rollup.GroupIndexes(s.deployment.Config, plan)
	feed.Plan = plan
	return feed, nil
}

func (s *Stream) openSelector(ctx context.Context, selector source.Selector) (*Feed, error) {
	opened, err := s.node.Open(ctx, selector)
	if err != nil {
		return nil, err
	}
	info := opened.Info()
	return &Feed{Feed: opened, Info: info, FetchKey: s.node.cfg.Type + " " + info.FetchKey}, nil
}

// end is the last height that the stream may index.
func (s *Stream) end() int64 {
	const none = math.MaxInt64 - 1
	if s.Config.End == nil {
		return none
	}
	return min(none, *s.Config.End)
}

// Rows decodes raw records into rows. Those that are pending or deleted, or outside the stream's heights, give none.
func (f *Feed) Rows(ctx context.Context, records []source.Raw) (table.Output, error) {
	// Few enough that decoded values die young, and more where each step is a request.
	const step, remoteStep = 256, 4096
	var out table.Output
	plan := f.Plan
	rowless := func(r source.Raw) bool {
		outside := r.Height < plan.Start || plan.Stream.End != nil && r.Height > *plan.Stream.End
		return r.Pending || r.Deleted || (outside && !plan.IsState())
	}
	wanted := records
	if slices.ContainsFunc(records, rowless) {
		wanted = slices.DeleteFunc(slices.Clone(records), rowless)
	}
	size := step
	_, remote := f.Feed.(source.BatchDecoder)
	if remote {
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
