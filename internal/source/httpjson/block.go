package httpjson

import (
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
	root         *node
}

// A reader asks for blocks, and knows where they keep what.
type reader struct {
	question *question
	// many says that the answer is a list of blocks.
	many                       bool
	height, hash, parent, time path
	timeUnit                   string
}

func newReader(o options) (*reader, error) {
	name, b, placeholders := "block", o.Block, []string{"height"}
	if o.Blocks != nil {
		name, b, placeholders = "blocks", o.Blocks, []string{"from", "to", "until", "count"}
	}
	q, err := newQuestion(name, b.questionOptions, placeholders...)
	switch {
	case err != nil:
		return nil, err
	case slices.Contains(slices.Concat(b.Height, b.Hash, b.Parent, b.Time), wildcard):
		return nil, b.At.Errorf("`height`, `hash`, `parent` and `time` each lead to one value, so they have no [*]")
	case b.Parent != nil && b.Hash == nil:
		return nil, b.At.Get("parent").Errorf("needs `hash` beside it")
	}
	return &reader{question: q, many: o.Blocks != nil, height: b.Height, hash: b.Hash, parent: b.Parent, time: b.Time, timeUnit: b.TimeUnit}, nil
}

func (r *reader) linked() bool { return r.parent != nil }

// read returns exactly the blocks that are asked for, oldest first.
func (r *reader) read(ctx context.Context, endpoint *source.Endpoint, from, to int64) (blocks []block, size int, err error) {
	answer, err := r.question.ask(ctx, endpoint, span{from, to})
	if err != nil {
		return nil, 0, err
	}
	if err := source.Hold(ctx, len(answer.text)); err != nil {
		return nil, 0, err
	}
	roots := []*node{answer}
	if r.many {
		roots, err = listed(answer, span{from, to})
		if err != nil {
			return nil, 0, err
		}
	}
	blocks = make([]block, len(roots))
	for i, root := range roots {
		blocks[i], err = r.parse(root)
		if err != nil {
			return nil, 0, err
		}
	}
	slices.SortFunc(blocks, func(a, b block) int { return cmp.Compare(a.height, b.height) })
	return blocks, len(answer.text) + len(blocks)*blockOverhead, r.verify(blocks, span{from, to})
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

func (r *reader) parse(root *node) (block, error) {
	lacks := func(key string, p path) error {
		return fmt.Errorf("a block has no `%s` at %s: %s", key, p, root.explain(p))
	}
	height, err := root.at(r.height).scalar().Int()
	if err != nil {
		return block{}, lacks("height", r.height)
	}
	b := block{height: height, root: root}
	if r.hash != nil {
		b.hash = root.at(r.hash).scalar().String()
		if b.hash == "" {
			return block{}, lacks("hash", r.hash)
		}
	}
	if r.linked() {
		// The first block has no parent, and some chains number it 1.
		b.parent = root.at(r.parent).scalar().String()
		if b.parent == "" && height > 1 {
			return block{}, lacks("parent", r.parent)
		}
		b.parent = cmp.Or(b.parent, "none")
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
