// Package httpjson reads a chain that the config describes: which requests give
// its head and its blocks as JSON, and where in a block the records are.
package httpjson

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// Driver makes sources of the type http.
var Driver = source.Driver{
	Type:         "http",
	PollInterval: 2 * time.Second,
	New:          newChain,
	Options:      reflect.TypeFor[options](),
	Events:       reflect.TypeFor[selector](),
	State:        reflect.TypeFor[stateSelector](),
}

const defaultPage = 20

type chain struct {
	transport             *source.Transport
	head, final, identity *question // the last two may be nil
	depth                 int64
	memory                config.Memory
	reader                *reader
	followsTip            bool
	page                  int64
	// recipe identifies how blocks are asked for and read, without the keys that a request may hold.
	recipe string
	pages  *source.Pages[block]
	// first is the identity of the first endpoint that was used, which the others must share.
	first atomic.Pointer[string]

	// lastHead is the head as the node last gave it, and lastBlock the height at which a head last had a block.
	lastHead  atomic.Pointer[source.Head]
	lastBlock atomic.Int64
	// lastGap is final. It spares each height of a long gap a search of its own.
	lastGap atomic.Pointer[gap]
}

func newChain(cfg config.Source, transport *source.Transport) (source.Source, error) {
	var o options
	if err := cfg.Options.Decode(&o); err != nil {
		return nil, err
	}
	if (o.Block == nil) == (o.Blocks == nil) {
		return nil, cfg.At.Errorf("an http source needs `head`, and exactly one of `block` and `blocks`")
	}
	c := &chain{transport: transport, memory: cfg.Memory, page: 1, followsTip: cfg.Follow.Tip}
	c.lastHead.Store(&source.Head{Latest: -1, Final: -1})
	if err := c.readRequests(o); err != nil {
		return nil, err
	}
	if c.reader.many {
		c.page = int64(cmp.Or(cfg.PageSize, defaultPage))
	}
	c.pages = source.NewPages(transport, c.page, c.reader.read)
	follow := cfg.At.Get("follow")
	switch {
	case !o.Final.Present() && c.reader.hash == nil:
		return nil, cfg.At.Errorf("a reorg would go unnoticed: say with `final` how deep one can go (`final: 0` if blocks are final at once), or give the path `hash` in the block")
	case cfg.Follow == config.Follow{}:
	case !c.reader.linked():
		return nil, follow.Errorf("a reorg shows only in the blocks' links: give the paths `hash` and `parent`, or remove `follow`")
	case !o.Final.Present():
		return nil, follow.Errorf("say with `final` how deep a reorg can go, or remove `follow` if every block is final")
	case !c.reader.hashComesFirst():
		return nil, follow.Errorf("a reorg between two requests would go unnoticed: put the request that gives `hash` first, or remove `follow`")
	}
	if c.identity != nil && len(cfg.URL) > 1 {
		transport.Admit = c.admit
	}
	return c, nil
}

func (c *chain) readRequests(o options) (err error) {
	c.head, err = newQuestion("head", o.Head.At, o.Head.requestOptions)
	if err != nil {
		return err
	}
	if o.Identity != nil {
		c.identity, err = newQuestion("identity", o.Identity.At, o.Identity.requestOptions)
		if err != nil {
			return err
		}
	}
	c.reader, err = newReader(o)
	if err != nil {
		return err
	}
	c.recipe = cmp.Or(o.Block, o.Blocks).At.Digest()
	return c.readFinality(o.Final)
}

func (c *chain) Identity(ctx context.Context) (identity string, err error) {
	if c.identity == nil {
		return "http", nil
	}
	err = c.transport.Try(ctx, func(endpoint *source.Endpoint) error {
		identity, err = c.askIdentity(ctx, endpoint)
		return err
	})
	if err == nil {
		c.pages.SetIdentity(identity)
		c.lastGap.Store(nil)
	}
	return identity, err
}

func (c *chain) askIdentity(ctx context.Context, endpoint *source.Endpoint) (string, error) {
	answer, err := c.identity.ask(ctx, endpoint, scope{})
	if err != nil {
		return "", err
	}
	if answer.scalar().IsNull() {
		return "", fmt.Errorf("the answer to `identity` is not a single value, so check its `path`: %s", answer.explain(nil))
	}
	return fmt.Sprintf("http:%.200q", answer.scalar()), nil
}

func (c *chain) admit(ctx context.Context, endpoint *source.Endpoint) error {
	identity, err := c.askIdentity(ctx, endpoint)
	if err != nil {
		return err
	}
	c.first.CompareAndSwap(nil, &identity)
	first := *c.first.Load()
	if identity != first {
		return source.Permanent(fmt.Errorf("this url is on the chain %s, but the source began on %s; correct `url`", identity, first))
	}
	return nil
}

func (c *chain) Head(ctx context.Context) (head source.Head, err error) {
	err = c.transport.Try(ctx, func(endpoint *source.Endpoint) error {
		head, err = c.askHead(ctx, endpoint)
		return err
	})
	if err != nil {
		return source.Head{}, err
	}
	c.pages.SetFinal(head.Final)
	c.lastHead.Store(&head)
	if c.reader.skips {
		return c.endOnBlock(ctx, head), nil
	}
	return head, nil
}

func (c *chain) askHead(ctx context.Context, endpoint *source.Endpoint) (source.Head, error) {
	latest, err := c.head.askHeight(ctx, endpoint)
	if err != nil {
		return source.Head{}, err
	}
	if c.final == nil {
		return source.Head{Latest: latest, Final: max(latest-c.depth, -1)}, nil
	}
	final, err := c.final.askHeight(ctx, endpoint)
	return source.Head{Latest: latest, Final: min(final, latest)}, err
}

func (c *chain) Close() error { return nil }

func (c *chain) check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	verdict := source.Unknown
	err := c.transport.Try(ctx, func(endpoint *source.Endpoint) error {
		b, err := c.settle(ctx, endpoint, c.reader.forSeals(), seal.Height)
		switch {
		case errors.Is(err, errOpenGap):
		case source.Classify(err).Wait > 0:
			return err
		case err != nil:
			// Each API has its own way to say "not yet", so the head decides.
			latest, headErr := c.head.askHeight(ctx, endpoint)
			if headErr != nil || latest >= seal.Height {
				return err
			}
		case b.hash == seal.Hash:
			verdict = source.Stands
		default:
			verdict = source.Forked
		}
		return nil
	})
	// A check may follow a broken link, and the blocks that broke it must not be served again.
	if c.reader.linked() || verdict == source.Forked {
		c.forget()
	}
	return verdict, err
}

// forget drops what the streams share, when some of it may be wrong.
func (c *chain) forget() {
	c.pages.Clear()
	c.lastGap.Store(nil)
}

// blocks returns those of a prefix of the request. A skipped height among them has the hash of the block before it.
func (c *chain) blocks(ctx context.Context, request source.Request) ([]block, error) {
	blocks, err := c.pages.Get(ctx, request)
	if err != nil || !blocks[0].skipped() {
		return blocks, err
	}
	b, err := c.bridge(ctx, request.From)
	return []block{b}, err
}
