package source

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"syscall"
)

// pageBytes is the most that a page should take, so that a cache holds several.
const pageBytes = 8 << 20

// A BlockReader returns exactly the blocks from one height through another, and their size in memory.
type BlockReader[B any] func(ctx context.Context, endpoint *Endpoint, from, to int64) (blocks []B, bytes int, err error)

// Pages reads the blocks of a node that has no filter. Final blocks are read in whole pages and kept for a while,
// so that streams share them however their ranges are cut. Pages shrink when they come slowly or are large.
type Pages[B any] struct {
	transport *Transport
	read      BlockReader[B]
	longest   int64
	cache     *Cache[[2]int64, []B]
	// recent holds blocks that are not final, until the final height moves or a check for a fork clears them.
	recent *Cache[[2]int64, []B]

	length   Ceiling
	final    atomic.Int64
	identity atomic.Pointer[string]
}

// NewPages returns a reader of at most longest blocks at a time.
func NewPages[B any](transport *Transport, longest int64, read BlockReader[B]) *Pages[B] {
	p := &Pages[B]{transport: transport, read: read, longest: longest, cache: NewCache[[2]int64, []B](transport.cfg.CacheBytes())}
	p.recent = NewCache[[2]int64, []B](transport.cfg.CacheBytes() / 4)
	p.final.Store(-1)
	return p
}

// WithCacheShare is for a source that has several Pages: it leaves this one a share of the source's cache. Call it before any read.
func (p *Pages[B]) WithCacheShare(share float64) *Pages[B] {
	p.cache = NewCache[[2]int64, []B](int(share * float64(p.transport.cfg.CacheBytes())))
	return p
}

// SetFinal says how far a page may reach beyond a request.
func (p *Pages[B]) SetFinal(height int64) {
	if p.final.Swap(height) != height {
		p.recent.Clear()
	}
}

// SetIdentity forgets all blocks if the node has moved to another chain.
func (p *Pages[B]) SetIdentity(identity string) {
	before := p.identity.Swap(&identity)
	if before != nil && *before != identity {
		p.Clear()
	}
}

// Clear forgets all blocks, when some may be wrong.
func (p *Pages[B]) Clear() {
	p.cache.Clear()
	p.recent.Clear()
}

// Get returns the blocks of a prefix of the request. Nobody may change them.
func (p *Pages[B]) Get(ctx context.Context, request Request) ([]B, error) {
	for {
		blocks, err := p.get(ctx, request)
		if !errors.Is(err, errPageTooLong) {
			return blocks, err
		}
	}
}

var errPageTooLong = errors.New("the page is too long")

func (p *Pages[B]) get(ctx context.Context, request Request) ([]B, error) {
	length := p.length.Cap(p.longest)
	first := request.From - request.From%length
	last := first + length - 1
	from, to := request.From, min(request.To, last)
	if !request.Final {
		return p.recent.Get(ctx, [2]int64{from, to}, func() ([]B, int, error) { return p.load(ctx, from, to) })
	}
	// A request near the head is not widened, since the rest of its page has just been read block by block.
	if (first < from || to < last) && from+length-1 <= p.final.Load() {
		page, err := p.shared(ctx, first, last)
		if err == nil {
			return page[from-first : to-first+1], nil
		}
		if errors.Is(err, errPageTooLong) {
			return nil, err
		}
		// The fault may lie outside the request, as on a node that has dropped its early blocks.
	}
	return p.shared(ctx, from, to)
}

func (p *Pages[B]) shared(ctx context.Context, from, to int64) ([]B, error) {
	return p.cache.Get(ctx, [2]int64{from, to}, func() ([]B, int, error) { return p.load(ctx, from, to) })
}

func (p *Pages[B]) load(ctx context.Context, from, to int64) (blocks []B, bytes int, err error) {
	count, cuts := to-from+1, 0
	err = p.transport.Try(ctx, func(endpoint *Endpoint) error {
		blocks, bytes, err = p.read(ctx, endpoint, from, to)
		if wasCut(err) {
			cuts++
		}
		if count > 1 && (cuts > 1 || errors.Is(err, ErrTimeout) || errors.Is(err, ErrTooLarge)) {
			p.length.Guess(count / 2)
			return Refused(errPageTooLong)
		}
		return err
	})
	switch {
	case err != nil:
	case bytes > pageBytes:
		p.length.Guess(count * pageBytes / int64(bytes))
	case bytes < pageBytes/2:
		p.length.Passed(count)
	}
	return blocks, bytes, err
}

// wasCut reports whether the node or its gateway gave up on a request. If that repeats, its deadline may be shorter than ours.
func wasCut(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	if ok {
		return status.Code == http.StatusGatewayTimeout
	}
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)
}
