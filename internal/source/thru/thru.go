// Package thru reads the events, transactions and accounts of a Thru program, from nodes of either API generation.
package thru

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	pollInterval = 250 * time.Millisecond
	maxPageSize  = 1000
	// pollsPerHeight is how many polls share one reading of the node's height.
	pollsPerHeight = 20
)

// Driver makes sources of `type: thru`.
var Driver = source.Driver{
	Type:         "thru",
	PollInterval: pollInterval,
	New:          newSource,
	Options:      reflect.TypeFor[options](),
	Events:       reflect.TypeFor[eventsSelector](),
	State:        reflect.TypeFor[stateSelector](),
}

type options struct {
	SafetyMargin int64  `yaml:"safety_margin" doc:"Slots to stay behind the newest stored block, on a node that cannot tell how far its lists are complete. Default 64"`
	ABIManager   string `yaml:"abi_manager" doc:"Address of the program that holds this network's published ABIs, if it is neither of Thru's known two"`
}

// A chain is a Thru network.
type chain struct {
	transport   *source.Transport
	margin      int64
	managers    [][]byte
	pageSize    uint32
	concurrency int
	poll        time.Duration
	// silence is how long the account stream, which marks the end of every slot, may say nothing.
	silence time.Duration

	// latest is the newest slot that a node is known to have executed.
	latest atomic.Int64

	nodes    sync.Map // of *node, by *source.Endpoint
	tips     sync.Map // of *tip, by fetch key
	listings listings
	// archiveTurn lets one page of compressed accounts be in flight, since a node admits only two from all its clients.
	archiveTurn chan struct{}
}

func newSource(cfg config.Source, transport *source.Transport) (source.Source, error) {
	o := options{SafetyMargin: 64}
	if err := cfg.Options.Decode(&o); err != nil {
		return nil, err
	}
	switch {
	case o.SafetyMargin < 0:
		return nil, cfg.Options.Get("safety_margin").Errorf("must be a number of slots, 0 or more")
	case cfg.PageSize > maxPageSize:
		return nil, cfg.At.Get("page_size").Errorf("a Thru node allows at most %d", maxPageSize)
	}
	c := &chain{
		transport: transport, margin: o.SafetyMargin,
		pageSize: uint32(cmp.Or(cfg.PageSize, maxPageSize)), concurrency: cfg.Concurrency,
		poll: cmp.Or(cfg.PollInterval, pollInterval), silence: cfg.Timeout / 3, archiveTurn: make(chan struct{}, 1),
	}
	c.listings.budget = cfg.CacheBytes() / 4
	managers := knownManagers
	if o.ABIManager != "" {
		managers = []string{o.ABIManager}
	}
	for _, text := range managers {
		manager, err := address(cfg.Options.Get("abi_manager"), text)
		if err != nil {
			return nil, err
		}
		c.managers = append(c.managers, manager)
	}
	transport.Admit = c.admit
	return c, nil
}

func (c *chain) Identity(ctx context.Context) (identity string, err error) {
	err = c.try(ctx, func(n *node) error {
		info, err := n.GetChainInfo(ctx, &pb.GetChainInfoRequest{})
		identity = fmt.Sprintf("thru:%d", info.GetChainId())
		return err
	})
	return identity, err
}

// Head reads the cursor, which is all that indexing waits for. The height only shows in status, so few polls ask for it.
func (c *chain) Head(ctx context.Context) (head source.Head, err error) {
	err = c.try(ctx, func(n *node) error {
		before := n.lastCursor()
		at, err := n.cursor(ctx)
		if err != nil {
			return err
		}
		// A cursor that falls may mean a reset, after which the last height is wrong.
		if n.polls.Load()%pollsPerHeight == 0 || at.stored < before.stored {
			heights, err := n.GetHeight(ctx, &pb.GetHeightRequest{})
			if err != nil {
				return err
			}
			c.latest.Store(signed(max(heights.GetFinalized(), heights.GetLocallyExecuted())))
		}
		n.polls.Add(1)
		head = source.Head{Latest: max(c.latest.Load(), at.stored), Final: at.complete}
		return nil
	})
	return head, err
}

// streamed notes a slot that a subscription has shown, which is a height that costs no request.
func (c *chain) streamed(slot int64) {
	if slot > c.latest.Load() {
		c.latest.Store(slot)
	}
}

func (c *chain) Open(ctx context.Context, selector source.Selector) (source.Feed, error) {
	if selector.Start != "" {
		return nil, selector.Section.Errorf("the stream's start must be a slot number or latest, not %q", selector.Start)
	}
	if selector.State {
		return c.openAccounts(ctx, selector)
	}
	var s eventsSelector
	if err := selector.Section.Decode(&s); err != nil {
		return nil, err
	}
	if s.Kind == "transaction" {
		return c.openTransactions(ctx, selector, s)
	}
	return c.openEvents(ctx, selector, s)
}

func (c *chain) Close() error { return nil }
