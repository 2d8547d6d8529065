package httpjson

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

type block struct {
	height       int64
	hash, parent string
	time         time.Time
	// root is nil at a skipped height.
	root *node
}

func (b block) skipped() bool { return b.root == nil }

// noParent stands for the parent of a chain's first block.
const noParent = "none"

// read returns exactly the blocks that are asked for, oldest first.
func (r *reader) read(ctx context.Context, endpoint *source.Endpoint, from, to int64) (blocks []block, size int, err error) {
	asked := span{from, to}
	answer, err := r.ask(ctx, endpoint, asked)
	if errors.Is(err, errSkipped) {
		return []block{{height: from}}, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	roots := []*node{answer}
	if r.many {
		roots, err = listed(answer, asked)
		if err != nil {
			return nil, 0, err
		}
	}
	blocks = make([]block, len(roots))
	for i, root := range roots {
		blocks[i], err = r.parse(root, from)
		if err != nil {
			return nil, 0, err
		}
	}
	slices.SortFunc(blocks, func(a, b block) int { return cmp.Compare(a.height, b.height) })
	if err := r.verify(blocks, asked); err != nil {
		return nil, 0, err
	}
	for i := range blocks {
		if err := r.completeLists(ctx, endpoint, &blocks[i]); err != nil {
			return nil, 0, err
		}
		size += len(blocks[i].root.text) + blockOverhead
	}
	return blocks, max(size, len(answer.text)), nil
}

// ask makes the reader's requests in order, and returns the one answer, or the object of all answers.
func (r *reader) ask(ctx context.Context, endpoint *source.Endpoint, asked span) (*node, error) {
	values := asked.scope()
	var answers []*node
	held := 0
	for _, q := range r.questions {
		answer, err := q.ask(ctx, endpoint, values)
		if err != nil {
			return nil, err
		}
		if err := holdPart(ctx, held, answer); err != nil {
			return nil, err
		}
		if !r.named {
			return answer, nil
		}
		held += len(answer.text)
		answers = append(answers, &node{name: []byte(q.name), text: answer.text})
		// The order of the requests is no part of the fetch key, so it must not show in a record.
		slices.SortFunc(answers, func(a, b *node) int { return bytes.Compare(a.name, b.name) })
		values.data["block"], err = object(answers)
		if err != nil {
			return nil, err
		}
	}
	return values.data["block"], nil
}

// holdPart takes memory for a further answer of a block, which has some bytes already.
func holdPart(ctx context.Context, held int, answer *node) error {
	if held+len(answer.text) > source.MaxResponseBytes {
		return source.Permanent(fmt.Errorf("the answers for one block pass %d MiB, which is the limit", source.MaxResponseBytes>>20))
	}
	return source.Hold(ctx, len(answer.text))
}

func (r *reader) completeLists(ctx context.Context, endpoint *source.Endpoint, b *block) (err error) {
	for _, l := range r.lists {
		b.root, err = l.complete(ctx, endpoint, *b)
		if err != nil {
			return fmt.Errorf("block %d: the list %s: %w", b.height, l.path, err)
		}
	}
	return nil
}

// blockOverhead is about what the nodes of a block's outer members take.
const blockOverhead = 2 << 10

// listed returns the blocks of a list, which must be as many as were asked for.
func listed(answer *node, s span) ([]*node, error) {
	if answer.kind() != '[' {
		return nil, fmt.Errorf("the answer to `blocks` is not a list, so check its `path`: %s", answer.explain(nil))
	}
	asked := s.to - s.from + 1
	var roots []*node
	for root := range answer.parts() {
		roots = append(roots, root)
		if int64(len(roots)) > asked {
			break
		}
	}
	if int64(len(roots)) != asked {
		return nil, fmt.Errorf("the node gave %d blocks for the heights %d to %d; check the request's placeholders and the source's page_size", answer.length(), s.from, s.to)
	}
	return roots, nil
}

func (r *reader) verify(blocks []block, s span) error {
	for i, b := range blocks {
		want := s.from + int64(i)
		switch {
		case b.height != want:
			return fmt.Errorf("the node gave block %d in place of %d", b.height, want)
		case i > 0 && r.linked() && b.parent != blocks[i-1].hash:
			return fmt.Errorf("block %d names the parent %.80q, but the block before it has the hash %.80q", want, b.parent, blocks[i-1].hash)
		}
	}
	return nil
}

// parse reads a block. One that states no height has the height that was asked for.
func (r *reader) parse(root *node, asked int64) (b block, err error) {
	lacks := func(key string, p path) error {
		return fmt.Errorf("a block has no `%s` at %s: %s", key, p, root.explain(p))
	}
	b = block{height: asked, root: root}
	for i, p := range r.heights {
		height, err := root.at(p).scalar().Int()
		switch {
		case err != nil:
			return block{}, lacks("height", p)
		case i > 0 && height != b.height:
			return block{}, fmt.Errorf("a block has the height %d at %s, but %d at %s", b.height, r.heights[0], height, p)
		}
		b.height = height
	}
	if r.hash != nil {
		b.hash = root.at(r.hash).scalar().String()
		if b.hash == "" {
			return block{}, lacks("hash", r.hash)
		}
	}
	if r.linked() {
		// The first block has no parent, and some chains number it 1.
		b.parent = root.at(r.parent).scalar().String()
		if b.parent == "" && b.height > 1 {
			return block{}, lacks("parent", r.parent)
		}
		b.parent = cmp.Or(b.parent, noParent)
	}
	if r.time != nil {
		b.time, err = readTime(root.at(r.time).scalar(), r.timeUnit)
		if err != nil {
			return block{}, fmt.Errorf("%w; %w", lacks("time", r.time), err)
		}
	}
	return b, nil
}

var ticksPerSecond = map[string]int64{"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}

func readTime(v value.Value, unit string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339Nano, v.String())
	if err == nil {
		return t, nil
	}
	const year5000 = 95617584000
	ticks, err := v.Int()
	perSecond := ticksPerSecond[unit]
	switch {
	case err != nil:
		return time.Time{}, errors.New("a time is a whole number, or RFC 3339 text with a zone")
	case ticks < 0 || ticks/perSecond > year5000:
		return time.Time{}, fmt.Errorf("that is no plausible number of %s, so check `time_unit`", unit)
	}
	return time.Unix(ticks/perSecond, ticks%perSecond*(int64(time.Second)/perSecond)), nil
}
