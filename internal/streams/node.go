package streams

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// sharedBytes is how much of the latest batches a source keeps for streams with the same fetch key.
const sharedBytes = 32 << 20

// A node is a source, and what its streams share.
type node struct {
	source.Source
	cfg          config.Source
	transport    *source.Transport
	pollInterval time.Duration
	users        atomic.Int32

	heads      shared[source.Head]
	firstHead  atomic.Pointer[source.Head]
	identities shared[string]
	batches    *source.Cache[batchKey, source.Batch]

	mu      sync.Mutex // guards cutters
	cutters map[string]*cutter
}

type batchKey struct {
	fetchKey string
	from, to int64
	first    bool
}

func newNode(cfg config.Source, options Options) (*node, error) {
	var types []string
	for _, driver := range options.Drivers {
		types = append(types, driver.Type)
	}
	i := slices.Index(types, cfg.Type)
	if i < 0 {
		return nil, cfg.At.Get("type").Errorf("there is no source of type %q; %s", cfg.Type, config.Suggest(cfg.Type, types))
	}
	transport, err := source.NewTransport(cfg, options.ObserveRequest)
	if err != nil {
		return nil, cfg.At.Get("url").Errorf("%v", err)
	}
	made, err := options.Drivers[i].New(cfg, transport)
	if err != nil {
		return nil, err
	}
	return &node{
		Source: made, cfg: cfg, transport: transport,
		pollInterval: cmp.Or(cfg.PollInterval, options.Drivers[i].PollInterval, time.Second),
		heads:        shared[source.Head]{turn: make(chan struct{}, 1)},
		identities:   shared[string]{turn: make(chan struct{}, 1)},
		batches:      source.NewCache[batchKey, source.Batch](sharedBytes),
		cutters:      map[string]*cutter{},
	}, nil
}

func (n *node) close() {
	_ = n.Close() // nothing is left to lose
	n.transport.Close()
}

// A poll is the head, and when it was asked for.
type poll struct {
	source.Head
	at time.Time
}

// head asks the node at most once a poll interval, however many streams it has.
func (n *node) head(ctx context.Context) (poll, error) {
	head, at, err := n.heads.get(ctx, n.pollInterval, n.Head)
	if err == nil {
		n.firstHead.CompareAndSwap(nil, &head)
	}
	return poll{head, at}, err
}

// ahead asks a shared question without waiting. Whoever needs the answer gets it sooner, and reports a failure.
func ahead[T any](ctx context.Context, ask func(context.Context) (T, error)) {
	go func() { _ = supervisor.Guard(func() error { _, err := ask(ctx); return err })() }()
}

func (n *node) identity(ctx context.Context) (string, error) {
	identity, _, err := n.identities.get(ctx, 0, n.Identity)
	return identity, err
}

// target is the highest height that a feed may fetch. Only a linked event stream can be taken back after a fork.
func (n *node) target(head source.Head, info source.Info) int64 {
	if n.cfg.Follow.Tip && info.Linked && info.Key == nil {
		return head.Latest - n.cfg.Follow.Confirmations
	}
	return head.Final
}

// cutterFor returns the cutter of all streams with a feed's fetch key, and a function to call when done with it.
func (n *node) cutterFor(feed *Feed) (*cutter, func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cutters[feed.FetchKey] == nil {
		n.cutters[feed.FetchKey] = n.cutterOf(feed.Info)
	}
	c := n.cutters[feed.FetchKey]
	c.users.Add(1)
	return c, func() { c.users.Add(-1) }
}

// shared is an answer of the node that serves every caller who was waiting for it.
type shared[T any] struct {
	turn         chan struct{} // guards the rest
	answer       T
	err          error
	began, ended time.Time
}

// get returns an answer that is under way or still kept. Failing that it asks. Later callers get the answer until it is as old as keep.
func (s *shared[T]) get(ctx context.Context, keep time.Duration, ask func(context.Context) (T, error)) (answer T, at time.Time, err error) {
	called := time.Now()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return answer, at, ctx.Err()
	}
	if s.ended.After(called) || (s.err == nil && time.Since(s.began) < keep) {
		return s.answer, s.began, s.err
	}
	at = time.Now()
	if answer, err = ask(ctx); ctx.Err() == nil {
		s.answer, s.err, s.began, s.ended = answer, err, at, time.Now()
	}
	return answer, at, err
}
