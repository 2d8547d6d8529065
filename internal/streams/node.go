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
	isDevelopment  func(identity string) bool
	users          atomic.Int32
	timeouts       *timeouts

	questions questionsUnderWay
	poller    *poller
	firstHead atomic.Pointer[source.Head]
	// identities lets one caller at a time use lastIdentity.
	identities   source.Flights[struct{}, identity]
	lastIdentity identity
	starts       starts
	pool         *pool
	// chainOf holds the seals of unlinked feeds that were lately fetched, each with the chain that it was shown to be of.
	chainOf *source.Cache[source.Seal, *chainMark]

	mu      sync.Mutex // guards cohorts
	cohorts map[string]*cohort
}

// An identity is a chain's, as the node gave it when it was asked at some time.
type identity struct {
	chain string
	asked time.Time
}

// rememberedSealBytes has room for about a thousand seals.
const rememberedSealBytes = 256 << 10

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
		isDevelopment:  options.Drivers[i].IsDevelopment,
		poller:         &poller{ask: made.Head, transport: transport, cfg: cfg, interval: interval},
		pool:           &pool{budget: cfg.CacheBytes() / 2},
		cohorts:        map[string]*cohort{},
		chainOf:        source.NewCache[source.Seal, *chainMark](rememberedSealBytes),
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

// identity returns an answer that was asked for since some time.
func (n *node) identity(ctx context.Context, since time.Time) (string, error) {
	for {
		known, err := n.identities.Do(ctx, struct{}{}, func() (identity, error) {
			if !n.lastIdentity.asked.Before(since) {
				return n.lastIdentity, nil
			}
			asked := time.Now()
			chain, err := n.Identity(ctx)
			if err == nil {
				n.lastIdentity = identity{chain, asked}
			}
			return n.lastIdentity, err
		})
		if err != nil || !known.asked.Before(since) {
			return known.chain, err
		}
	}
}

// target is the highest height that a feed may fetch. Only a linked event stream can be taken back after a fork.
func (n *node) target(head source.Head, info source.Info) int64 {
	if n.cfg.Follow.Tip && info.Linked && info.Key == nil {
		return head.Latest - n.cfg.Follow.Confirmations
	}
	return head.Final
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
