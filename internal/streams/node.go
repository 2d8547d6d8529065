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
	"github.com/indexerd/indexerd/internal/status"
)

// A node is a source, and what its streams share.
type node struct {
	source.Source
	cfg            config.Source
	transport      *source.Transport
	pollInterval   time.Duration
	finalityAdvice string
	users          atomic.Int32
	timeouts       *timeouts

	poller     *poller
	firstHead  atomic.Pointer[source.Head]
	identities source.Flights[struct{}, string]
	// batches are the latest of each fetch key, for the other streams with that key.
	batches *source.Cache[batchKey, source.Batch]

	mu      sync.Mutex // guards the maps
	cohorts map[string]*cohort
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
	timeouts := &timeouts{}
	transport, err := source.NewTransport(cfg, timeouts.observing(options.ObserveRequest))
	if err != nil {
		return nil, cfg.At.Get("url").Errorf("%v", err)
	}
	made, err := options.Drivers[i].New(cfg, transport)
	if err != nil {
		return nil, err
	}
	interval := cmp.Or(cfg.PollInterval, options.Drivers[i].PollInterval, time.Second)
	return &node{
		Source:         made,
		cfg:            cfg,
		transport:      transport,
		timeouts:       timeouts,
		pollInterval:   interval,
		finalityAdvice: options.Drivers[i].FinalityAdvice,
		poller:         &poller{ask: made.Head, transport: transport, cfg: cfg, interval: interval},
		batches:        source.NewCache[batchKey, source.Batch](cfg.CacheBytes() / 2),
		cohorts:        map[string]*cohort{},
		cutters:        map[string]*cutter{},
	}, nil
}

func (n *node) close() {
	_ = n.Close() // nothing is left to lose
	n.transport.Close()
}

// head asks the node only when a poll is due, however many streams it has.
func (n *node) head(ctx context.Context) (poll, error) {
	current, err := n.poller.head(ctx)
	if err == nil {
		n.firstHead.CompareAndSwap(nil, &current.Head)
	}
	return current, err
}

// ahead asks a shared question without waiting. Whoever needs the answer gets it sooner, and reports a failure.
func ahead[T any](ctx context.Context, ask func(context.Context) (T, error)) {
	var background source.Group
	background.Go(func() error {
		_, err := ask(ctx)
		return err
	})
}

func (n *node) identity(ctx context.Context) (string, error) {
	return n.identities.Do(ctx, struct{}{}, func() (string, error) { return n.Identity(ctx) })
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

// Sources returns what each source has asked of its nodes.
func (d *Deployment) Sources() []status.Source {
	var all []status.Source
	for _, cfg := range d.Config.Sources {
		transport := d.nodes[cfg.Name].transport
		usage := transport.Usage()
		all = append(all, status.Source{Name: cfg.Name, Calls: usage.Calls.Load(), Bytes: usage.Bytes.Load(), Rate: transport.Rate()})
	}
	return all
}
