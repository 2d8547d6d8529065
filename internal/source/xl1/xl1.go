// Package xl1 reads payloads and transfers from XL1's finalized blocks, and their bodies from a datalake.
package xl1

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// Driver makes sources of the type xl1.
var Driver = source.Driver{
	Type:         "xl1",
	PollInterval: 5 * time.Second,
	New:          newChain,
	Options:      reflect.TypeFor[options](),
	Events:       reflect.TypeFor[selector](),
}

type options struct {
	Datalake []string `yaml:"datalake" doc:"URL of the datalake that holds payload bodies, or a list for failover"`
	ChainID  string   `yaml:"chain_id" doc:"The chain id that the node's head must have"`
}

// maxPage is the most blocks that a node gives in one answer.
const maxPage = 100

// A chain is an XL1 node and its datalake.
type chain struct {
	transport *source.Transport
	lake      *datalake
	chainID   string
	page      int64
	pages     *source.Pages[block]
	heads     heads
}

func newChain(cfg config.Source, transport *source.Transport) (source.Source, error) {
	var o options
	if err := cfg.Options.Decode(&o); err != nil {
		return nil, err
	}
	if cfg.PageSize > maxPage {
		return nil, cfg.At.Get("page_size").Errorf("an XL1 node gives at most %d blocks at a time", maxPage)
	}
	chainID, ok := fixedHex(o.ChainID, addressDigits)
	if o.ChainID != "" && !ok {
		return nil, cfg.Options.Get("chain_id").Errorf("a chain id has %d hex digits", addressDigits)
	}
	lake, err := newDatalake(cfg, transport, o.Datalake)
	if err != nil {
		return nil, cfg.Options.Get("datalake").Errorf("%v", err)
	}
	page := int64(cmp.Or(cfg.PageSize, maxPage))
	c := &chain{transport: transport, lake: lake, chainID: chainID, page: page, heads: heads{of: map[*source.Endpoint]int64{}}}
	c.pages = source.NewPages(transport, page, c.readBlocks)
	return c, nil
}

// Identity is the hash of block 0. The chain id would not do, as it changes along one chain.
func (c *chain) Identity(ctx context.Context) (string, error) {
	var genesis header
	err := c.transport.Try(ctx, func(node *source.Endpoint) (err error) {
		genesis, err = c.headerAt(ctx, node, 0)
		return err
	})
	if err != nil {
		return "", err
	}
	c.pages.SetIdentity(genesis.Hash)
	return "xl1:" + genesis.Hash, nil
}

func (c *chain) Head(ctx context.Context) (source.Head, error) {
	var head header
	err := c.transport.Try(ctx, func(node *source.Endpoint) (err error) {
		head, err = c.finalHeader(ctx, node)
		if err == nil && c.chainID != "" && head.Chain != c.chainID {
			return source.Permanent(fmt.Errorf("the node is on chain %.40q, but chain_id is %s", head.Chain, c.chainID))
		}
		return err
	})
	if err != nil {
		return source.Head{}, err
	}
	c.pages.SetFinal(head.Number)
	return source.Head{Latest: head.Number, Final: head.Number, Hash: head.Hash}, nil
}

func (c *chain) Close() error {
	c.lake.transport.Close()
	return nil
}

const (
	addressDigits = 40
	hashDigits    = 64
)

// hexDigits returns hex as XL1 spells it: in lower case, without 0x.
func hexDigits(text string) (string, bool) {
	digits := strings.TrimPrefix(strings.ToLower(text), "0x")
	return digits, strings.Trim(digits, "0123456789abcdef") == ""
}

func fixedHex(text string, length int) (string, bool) {
	digits, ok := hexDigits(text)
	return digits, ok && len(digits) == length
}
