// Package evm reads logs, blocks, transactions and calls from Ethereum and the chains that share its JSON-RPC interface.
package evm

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// Driver makes sources of type evm.
var Driver = source.Driver{
	Type:           "evm",
	PollInterval:   time.Second,
	FinalityAdvice: "set finality_depth on the source, or `follow: latest`",
	IsDevelopment:  isDevelopment,
	New:            newChain,
	Options:        reflect.TypeFor[options](),
	Events:         reflect.TypeFor[selection](),
}

type options struct {
	ChainID       int64  `yaml:"chain_id" doc:"The chain that every url must be on, such as 1 for Ethereum."`
	FinalityDepth *int64 `yaml:"finality_depth" doc:"Take blocks this far below the head as final, in place of the node's finalized tag."`
	BatchSize     int64  `yaml:"batch_size" doc:"The most calls in one request; 1 for a node that takes no batches."`
}

const (
	defaultBatchSize = 100
	// fallbackDepth stands in for the finalized tag where the node has none and the config gives no depth.
	fallbackDepth = 256
	// Block times and listings take these parts of what the source may cache.
	timesShare, listingsShare = 8, 16
)

// Anvil, Hardhat, Ganache and geth --dev begin a new chain under the same id whenever they start.
var developmentChains = map[int64]bool{1337: true, 31337: true}

const identityFormat = "evm chain %d"

func isDevelopment(identity string) bool {
	var id int64
	_, err := fmt.Sscanf(identity, identityFormat, &id)
	return err == nil && developmentChains[id]
}

type chain struct {
	options
	cfg       config.Source
	transport *source.Transport
	times     *source.Cache[hash, time.Time]
	// firstID is what the first of several endpoints said, which the others must then say too.
	firstID atomic.Int64
	// latest is the head that was last seen, or -1.
	latest atomic.Int64
	// witness is the lowest that any endpoint has shown.
	witness     lowestWitness
	listings    *source.Cache[listingKey, *listing]
	listingSize listingSize

	mu    sync.Mutex // guards nodes
	nodes map[*source.Endpoint]*node
}

func newChain(cfg config.Source, transport *source.Transport) (source.Source, error) {
	c := &chain{
		options:   options{BatchSize: defaultBatchSize},
		cfg:       cfg,
		transport: transport,
		times:     source.NewCache[hash, time.Time](cfg.CacheBytes() / timesShare),
		listings:  source.NewCache[listingKey, *listing](cfg.CacheBytes() / listingsShare),
		nodes:     map[*source.Endpoint]*node{},
	}
	err := cfg.Options.Decode(&c.options)
	switch {
	case err != nil:
		return nil, err
	case c.ChainID < 1 && cfg.Options.Get("chain_id").Present():
		return nil, cfg.Options.Get("chain_id").Errorf("must be at least 1")
	case c.BatchSize < 1:
		return nil, cfg.Options.Get("batch_size").Errorf("must be at least 1")
	case c.FinalityDepth != nil && *c.FinalityDepth < 0:
		return nil, cfg.Options.Get("finality_depth").Errorf("must not be negative")
	}
	if cfg.CallLimit > 0 {
		c.BatchSize = min(c.BatchSize, max(int64(cfg.CallLimit), 1))
	}
	c.latest.Store(-1)
	transport.Admit = c.admit
	return c, nil
}

// admit vets a node before its first use and after each failure, when it may have been restarted.
func (c *chain) admit(ctx context.Context, endpoint *source.Endpoint) error {
	n := c.node(endpoint)
	n.synced.Store(false)
	n.known.forget()
	n.polled.Store(&polledTags{})
	return c.checkID(ctx, n)
}

func (c *chain) Close() error { return nil }

func (c *chain) node(endpoint *source.Endpoint) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes[endpoint] == nil {
		c.nodes[endpoint] = newNode(c, endpoint)
	}
	return c.nodes[endpoint]
}

// try is Transport.Try, with what is known of each endpoint.
func (c *chain) try(ctx context.Context, attempt func(*node) error) error {
	return c.transport.Try(ctx, func(endpoint *source.Endpoint) error { return attempt(c.node(endpoint)) })
}

// checkID notes a node's chain id, and fails unless that is the source's. Other calls may travel with it.
func (c *chain) checkID(ctx context.Context, n *node, others ...*jsonrpc.Call) error {
	var answer quantity
	if err := n.send(ctx, append([]*jsonrpc.Call{{Method: "eth_chainId", Result: &answer}}, others...)...); err != nil {
		return err
	}
	id := int64(answer)
	if c.ChainID != 0 && id != c.ChainID {
		return source.Permanent(fmt.Errorf("the node is on chain %d, and chain_id is %d; correct one of them", id, c.ChainID))
	}
	if len(c.cfg.URL) > 1 && !c.firstID.CompareAndSwap(0, id) && c.firstID.Load() != id {
		return source.Permanent(fmt.Errorf("the node is on chain %d, and another url of the source is on chain %d; remove one, or set chain_id", id, c.firstID.Load()))
	}
	n.id.Store(id)
	return nil
}

// Identity is the chain id. Only on a development chain is the first block added, unless the node has pruned it.
func (c *chain) Identity(ctx context.Context) (identity string, err error) {
	c.listings.Clear() // a stream that starts over may have been told to ask the node again
	err = c.try(ctx, func(n *node) error {
		n.known.forget() // a stream that starts over may do so because the chain was reset
		id, genesis := n.id.Load(), askHeaders()
		if developmentChains[id] {
			genesis = askHeaders(0)
		}
		if err := c.checkID(ctx, n, genesis.calls...); err != nil {
			return err
		}
		now := n.id.Load()
		if now != id {
			return fmt.Errorf("the node has gone from chain %d to chain %d", id, now)
		}
		identity = fmt.Sprintf(identityFormat, id)
		err := genesis.complete(ctx, n)
		if errors.Is(err, errPruned) {
			return nil
		}
		if err == nil && developmentChains[id] {
			identity += fmt.Sprintf(" with genesis %s", genesis.headers[0].Hash)
		}
		return err
	})
	return identity, err
}
