// Package aleo indexes the calls and mappings of Aleo programs, by walking blocks over a node's REST API.
package aleo

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// Driver makes sources of the type aleo.
var Driver = source.Driver{
	Type: "aleo",
	// Blocks come unevenly, about 3 s apart. Faster polls would leave little of the hosted API's daily quota.
	PollInterval: 2 * time.Second,
	New:          newChain,
	Options:      reflect.TypeFor[options](),
	Events:       reflect.TypeFor[callSelector](),
	State:        reflect.TypeFor[mappingSelector](),
}

type options struct {
	CallList bool `yaml:"call_list" doc:"Read only the blocks in which Provable's hosted API says that a program was called. Nothing proves that list complete."`
}

// maxPage is the most blocks that a node gives in one answer.
const maxPage = 50

// A chain holds what the streams of one source share.
type chain struct {
	options
	transport   *source.Transport
	concurrency int
	rateLimit   float64
	ledger      *ledger
	// flights joins equal requests of streams that start together.
	flights  source.Flights[string, string]
	programs sync.Map // id to *programState

	mu         sync.Mutex // guards identities
	identities map[*source.Endpoint]string
}

func newChain(cfg config.Source, transport *source.Transport) (source.Source, error) {
	var o options
	if err := cfg.Options.Decode(&o); err != nil {
		return nil, err
	}
	if cfg.PageSize > maxPage {
		return nil, cfg.At.Get("page_size").Errorf("an Aleo node gives at most %d blocks at once", maxPage)
	}
	c := &chain{
		options:     o,
		transport:   transport,
		concurrency: cfg.Concurrency,
		rateLimit:   cfg.RateLimit,
		ledger:      newLedger(transport, int64(cmp.Or(cfg.PageSize, maxPage))),
		identities:  map[*source.Endpoint]string{},
	}
	if len(cfg.URL) > 1 {
		// A mapping's value does not say which chain it is from.
		transport.Admit = func(ctx context.Context, e *source.Endpoint) error {
			_, err := c.identify(ctx, node{e})
			return err
		}
	}
	return c, nil
}

// ask runs an attempt on one node after another, until it succeeds.
func ask[T any](ctx context.Context, c *chain, attempt func(node) (T, error)) (answer T, err error) {
	err = c.transport.Try(ctx, func(e *source.Endpoint) (err error) {
		answer, err = attempt(node{e})
		return err
	})
	return answer, err
}

// askOnce is ask for a question that several streams may have at the same moment.
func (c *chain) askOnce(ctx context.Context, question string, attempt func(node) (string, error)) (string, error) {
	return c.flights.Do(ctx, question, func() (string, error) { return ask(ctx, c, attempt) })
}

func (c *chain) Identity(ctx context.Context) (string, error) {
	return c.askOnce(ctx, "identity", func(n node) (string, error) { return c.identify(ctx, n) })
}

func (c *chain) identify(ctx context.Context, n node) (string, error) {
	identity, err := n.identity(ctx)
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for other, known := range c.identities {
		switch {
		case known == identity:
		case other == n.Endpoint:
			c.forget()
		default:
			return "", source.Permanent(fmt.Errorf("this node is on %s, but %s is on %s; list only nodes of one chain", identity, other, known))
		}
	}
	c.identities[n.Endpoint] = identity
	return identity, nil
}

// forget drops what was learnt of a chain that may have been reset.
func (c *chain) forget() {
	c.ledger.clear()
	c.programs.Clear()
}

// Head is final: AleoBFT never replaces a block.
func (c *chain) Head(ctx context.Context) (source.Head, error) {
	height, err := ask(ctx, c, func(n node) (int64, error) { return n.height(ctx) })
	if err != nil {
		return source.Head{}, err
	}
	c.ledger.setHead(height)
	return source.Head{Latest: height, Final: height}, nil
}

func (c *chain) Open(ctx context.Context, selector source.Selector) (source.Feed, error) {
	if selector.Start != "" {
		return nil, selector.Section.Errorf("on Aleo, start is a height or latest, not %q", selector.Start)
	}
	if selector.State {
		return c.openMapping(ctx, selector)
	}
	return c.openCalls(ctx, selector)
}

func (c *chain) Close() error { return nil }
