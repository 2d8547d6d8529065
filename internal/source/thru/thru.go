// Package thru reads the events and accounts of a Thru program, from nodes of either API generation.
package thru

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

const (
	pollInterval = 250 * time.Millisecond
	maxPageSize  = 1000
	// alphanetManager owns the published ABIs under release 0.3.7.
	alphanetManager = "taAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACrG7"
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
	ABIManager   string `yaml:"abi_manager" doc:"Address of the program that holds this network's published ABIs"`
}

// A chain is a Thru network.
type chain struct {
	transport   *source.Transport
	margin      int64
	manager     []byte
	pageSize    uint32
	concurrency int
	poll        time.Duration
	// silence is how long the account stream, which marks the end of every slot, may say nothing.
	silence time.Duration

	nodes sync.Map // of *node, by *source.Endpoint
	tips  sync.Map // of *tip, by fetch key
}

func newSource(cfg config.Source, transport *source.Transport) (source.Source, error) {
	o := options{SafetyMargin: 64, ABIManager: alphanetManager}
	if err := cfg.Options.Decode(&o); err != nil {
		return nil, err
	}
	manager, err := abi.ParseAddress(o.ABIManager)
	switch {
	case err != nil:
		return nil, cfg.Options.Get("abi_manager").Errorf("%w", err)
	case o.SafetyMargin < 0:
		return nil, cfg.Options.Get("safety_margin").Errorf("must be a number of slots, 0 or more")
	case cfg.PageSize > maxPageSize:
		return nil, cfg.At.Get("page_size").Errorf("a Thru node allows at most %d", maxPageSize)
	}
	c := &chain{
		transport: transport, margin: o.SafetyMargin, manager: manager,
		pageSize: uint32(cmp.Or(cfg.PageSize, maxPageSize)), concurrency: cfg.Concurrency,
		poll: cmp.Or(cfg.PollInterval, pollInterval), silence: cfg.Timeout / 3,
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

func (c *chain) Head(ctx context.Context) (head source.Head, err error) {
	err = c.try(ctx, func(n *node) error {
		var at cursor
		var heights *pb.GetHeightResponse
		var both errgroup.Group
		both.Go(func() (err error) { at, err = n.cursor(ctx); return err })
		both.Go(func() (err error) { heights, err = n.GetHeight(ctx, &pb.GetHeightRequest{}); return err })
		err := both.Wait()
		head = source.Head{Latest: max(signed(heights.GetFinalized()), signed(heights.GetLocallyExecuted()), at.stored), Final: at.complete}
		return err
	})
	return head, err
}

func (c *chain) Open(ctx context.Context, selector source.Selector) (source.Feed, error) {
	if selector.Start != "" {
		return nil, selector.Section.Errorf("the stream's start must be a slot number or latest, not %q", selector.Start)
	}
	if selector.State {
		return c.openAccounts(ctx, selector)
	}
	return c.openEvents(ctx, selector)
}

func (c *chain) Close() error { return nil }
