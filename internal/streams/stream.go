package streams

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/semaphore"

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
	ancestry
	// offline is nil if the feed needs its node to open. planned is nil until the feed has been opened, with or without the node.
	offline, planned *Feed
	// fetched holds what the node has told by name, so that a check and the run after it share one request.
	fetched sync.Map
}

// A Feed is an open feed, with the plan for its table.
type Feed struct {
	source.Feed
	Info source.Info
	Plan *table.Plan
	// FetchKey names the feed's raw records among those of all sources.
	FetchKey string

	// parents name the feed's addresses. They are nil without a factory.
	parents store.Parents
	// lineage is the end of FetchKey that stands for the parents' config.
	lineage string
	// answer answers the questions of the feed's inquiry. While it is nil, the node is asked and nothing is stored.
	answer answerer
	// chunksAtWork bounds the chunks of records that wait for answers.
	chunksAtWork *semaphore.Weighted
}

// Planned returns the feed as Compile or Resolve opened it, or nil. Its start is not pinned.
func (s *Stream) Planned() *Feed { return s.planned }

// Head asks the stream's node for its latest height.
func (s *Stream) Head(ctx context.Context) (int64, error) {
	head, err := s.node.head(ctx)
	return head.Latest, err
}

// Open opens the stream's feed, with the metadata that db has stored for the stream. db may be nil. Open stores nothing.
func (s *Stream) Open(ctx context.Context, db *store.Store) (*Feed, error) {
	return s.openWith(ctx, db, s.recalling(db))
}

// recalling reads the metadata that db, which may be nil, has stored, and asks the node for the rest.
func (s *Stream) recalling(db *store.Store) func(refresh bool) source.Recall {
	return func(refresh bool) source.Recall {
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
	}
}

// openStoring is Open for the stream's writer.
func (s *Stream) openStoring(ctx context.Context, db *store.Store) (*Feed, error) {
	return s.openWith(ctx, db, func(refresh bool) source.Recall {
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

func (s *Stream) openWith(ctx context.Context, db *store.Store, recall func(refresh bool) source.Recall) (*Feed, error) {
	shared, err := s.openShared(ctx, db, recall)
	if err != nil {
		return nil, err
	}
	feed := *shared
	feed.Plan = new(*shared.Plan)
	if s.parents != nil {
		feed.bindTo(s.ancestry)
	}
	if s.Config.Start == startLatest {
		feed.Plan.Start, err = s.pinnedStart(ctx, feed.Info, recall(false))
	}
	return &feed, err
}

// openShared returns a feed that the caller must not change.
func (s *Stream) openShared(ctx context.Context, db *store.Store, recall func(refresh bool) source.Recall) (*Feed, error) {
	if s.offline != nil {
		return s.offline, nil
	}
	feed, err := s.open(ctx, recall(false), plannerWith(ctx, db))
	_, mistake := errors.AsType[*config.Error](err)
	if !mistake {
		return feed, err
	}
	// What was stored may be too old, as when a program has gained the function that the config names.
	refreshed, refreshErr := s.open(ctx, recall(true), plannerWith(ctx, db))
	if refreshErr != nil {
		return nil, err
	}
	return refreshed, nil
}

// pinnedStart returns the height that `start: latest` meant when the stream first ran.
func (s *Stream) pinnedStart(ctx context.Context, info source.Info, recall source.Recall) (int64, error) {
	pinned, err := recall(ctx, "start: latest", func(ctx context.Context) ([]byte, error) {
		head, err := s.node.head(ctx)
		if err != nil {
			return nil, fmt.Errorf("finding the height of `start: latest`: %w", err)
		}
		if head.SyncingTo > 0 {
			return nil, fmt.Errorf("%s, and `start: latest` waits until it has caught up", syncingText(head.Head))
		}
		return strconv.AppendInt(nil, max(s.node.target(head.Head, info), 0), 10), nil
	})
	if err != nil {
		return 0, err
	}
	start, err := strconv.ParseInt(string(pinned), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("reading the stored height of `start: latest`: %w", err)
	}
	return start, nil
}

func (s *Stream) open(ctx context.Context, recall source.Recall, planInput planner) (*Feed, error) {
	selector := source.Selector{State: s.Config.State.Present(), Section: s.Config.Selector(), Start: s.Config.Start, Each: s.Config.Each, Recall: recall}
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
	plan.IndexLookupKeys(s.deployment.Config.LookupKeys(s.Config.Name))
	inputs, err := s.planInputs(plan.Definition, planInput)
	if err != nil {
		return nil, err
	}
	if err := plan.BindLookups(inputs); err != nil {
		return nil, err
	}
	feed.Plan = plan
	return feed, nil
}

func (s *Stream) openSelector(ctx context.Context, selector source.Selector) (*Feed, error) {
	opened, err := s.node.Open(ctx, selector)
	if err != nil {
		return nil, err
	}
	info := opened.Info()
	return &Feed{
		Feed:         opened,
		Info:         info,
		FetchKey:     s.node.cfg.Type + " " + info.FetchKey,
		chunksAtWork: semaphore.NewWeighted(int64(s.node.cfg.Concurrency)),
	}, nil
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
	// Small chunks let decoded values be collected early. Chunks are larger where each is a request.
	const (
		localChunk  = 256
		remoteChunk = 4096
	)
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
	if f.Info.Inquiry != nil {
		return f.extendedRows(ctx, wanted)
	}
	size := localChunk
	_, remote := f.Feed.(source.BatchDecoder)
	if remote {
		size = remoteChunk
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
