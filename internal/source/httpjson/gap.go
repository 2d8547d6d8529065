package httpjson

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/indexerd/indexerd/internal/source"
)

// longestGap is how many heights in a row may be skipped.
const longestGap = 10_000

// A gap is a run of skipped heights. A node that has lost a block says the same as of a height that never had one,
// so a gap is believed only once the block after it names the block before it as its parent.
type gap struct {
	span
	// hash is that of the block before the gap. It is the seal of every height in the gap.
	hash string
}

func (g gap) standIn(height int64) block { return block{height: height, hash: g.hash, parent: g.hash} }

var (
	errLostBlock = errors.New("the node lacks a block")
	errOpenGap   = errors.New("no block follows yet")
)

// A lookup returns the block at a height, which may be skipped.
type lookup func(height int64) (block, error)

// findGap returns the gap around a skipped height.
func findGap(height, latest int64, read lookup) (gap, error) {
	after, err := nearest(height, min(max(latest, height), height+longestGap), read)
	if err != nil {
		return gap{}, err
	}
	if after.skipped() && latest < height+longestGap {
		return gap{}, fmt.Errorf("the node calls height %d skipped, and %w", height, errOpenGap)
	}
	before, err := nearest(height, max(after.height-longestGap-1, 0), read)
	if err != nil {
		return gap{}, err
	}
	g := gap{span{before.height + 1, after.height - 1}, before.hash}
	switch {
	case after.skipped(), before.skipped() && after.height > longestGap:
		return gap{}, source.Permanent(fmt.Errorf("the node calls more than %d heights in a row skipped, around %d, which is the limit; check `start`, and that the node has this history", longestGap, height))
	case before.skipped() && after.parent == noParent:
		return gap{span{0, g.to}, noParent}, nil
	case before.skipped():
		return gap{}, fmt.Errorf("%w: it calls all heights below %d skipped; if the chain begins there, set `start`", errLostBlock, after.height)
	case after.parent != before.hash:
		return gap{}, fmt.Errorf("%w: it calls the heights %d to %d skipped, but block %d does not name block %d as its parent", errLostBlock, g.from, g.to, after.height, before.height)
	}
	return g, nil
}

// nearest goes from a skipped height towards a bound, and returns the first block. Without one, it returns the skipped bound.
func nearest(height, bound int64, read lookup) (b block, err error) {
	step := int64(cmp.Compare(bound, height))
	b.height = height
	for b.skipped() && b.height != bound {
		b, err = read(b.height + step)
		if err != nil {
			return block{}, fmt.Errorf("reading the blocks around the skipped height %d: %w", height, err)
		}
	}
	return b, nil
}

// shared looks blocks up among those that the streams share.
func (c *chain) shared(ctx context.Context, final int64) lookup {
	return func(height int64) (block, error) {
		blocks, err := c.pages.Get(ctx, source.Request{From: height, To: height, Final: height <= final})
		if err != nil {
			return block{}, err
		}
		return blocks[0], nil
	}
}

// direct looks blocks up on one endpoint.
func (r *reader) direct(ctx context.Context, endpoint *source.Endpoint) lookup {
	return func(height int64) (block, error) {
		blocks, _, err := r.read(ctx, endpoint, height, height)
		if err != nil {
			return block{}, err
		}
		return blocks[0], nil
	}
}

// bridge returns what stands for a height that the node has called skipped, once the blocks around the height confirm that.
func (c *chain) bridge(ctx context.Context, height int64) (b block, err error) {
	known := c.lastGap.Load()
	if known != nil && known.from <= height && height <= known.to {
		return known.standIn(height), nil
	}
	head := c.lastHead.Load()
	g, err := findGap(height, head.Latest, c.shared(ctx, head.Final))
	if err == nil {
		if g.to < head.Final {
			c.lastGap.Store(&g)
		}
		return g.standIn(height), nil
	}
	if !errors.Is(err, errLostBlock) && !errors.Is(err, errOpenGap) {
		return block{}, err
	}
	// The shared blocks may be of two forks, or from a URL with a hole in its history. So each URL is asked for all of them in turn.
	c.forget()
	err = c.transport.Try(ctx, func(endpoint *source.Endpoint) error {
		b, err = c.settle(ctx, endpoint, c.reader, height)
		return err
	})
	return b, err
}

// settle returns one endpoint's block at a height, or what stands for a skipped height.
func (c *chain) settle(ctx context.Context, endpoint *source.Endpoint, r *reader, height int64) (block, error) {
	read := r.direct(ctx, endpoint)
	b, err := read(height)
	if err != nil || !b.skipped() {
		return b, err
	}
	latest, err := c.head.askHeight(ctx, endpoint)
	if err != nil {
		return block{}, err
	}
	g, err := findGap(height, latest, read)
	return g.standIn(height), err
}

// endOnBlock lowers the height that streams go by to one that has a block, since nothing yet confirms the skipped heights above.
// The streams then find that block among the shared ones.
func (c *chain) endOnBlock(ctx context.Context, head source.Head) source.Head {
	target := &head.Final
	if c.followsTip {
		target = &head.Latest
	}
	if *target < 0 || *target == c.lastBlock.Load() {
		return head
	}
	read := c.shared(ctx, head.Final)
	b, err := read(*target)
	if err == nil && b.skipped() {
		b, err = nearest(b.height, max(b.height-longestGap, 0), read)
	}
	if err != nil || b.skipped() {
		return head // the stream that reaches these heights reports what is wrong with them
	}
	c.lastBlock.Store(b.height)
	*target = b.height
	head.Final = min(head.Final, head.Latest)
	return head
}
