package httpjson

import (
	"cmp"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
)

// A reader asks for blocks, and knows where they keep what.
type reader struct {
	questions []*question
	// named says that a block is an object of the questions' answers, by their names.
	named bool
	// many says that the answer is a list of blocks.
	many bool
	// skips says that a height may have no block.
	skips              bool
	lists              []list
	heights            []path
	hash, parent, time path
	timeUnit           string
}

func newReader(o options) (*reader, error) {
	b := cmp.Or(o.Block, o.Blocks)
	r := &reader{
		named: len(b.Requests) > 0, many: o.Blocks != nil, skips: b.Skipped != nil,
		heights: b.Height, hash: b.Hash, parent: b.Parent, time: b.Time, timeUnit: b.TimeUnit,
	}
	for _, read := range []func(*blockOptions) error{r.readQuestions, r.checkPaths, r.readSkipped, r.readLists} {
		if err := read(b); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *reader) linked() bool { return r.parent != nil }

func (r *reader) readQuestions(b *blockOptions) error {
	switch {
	case r.many && r.named:
		return b.At.Get("requests").Errorf("goes only with `block`")
	case r.many:
		return r.addQuestion("blocks", b.At, b.requestOptions, "from", "to", "until", "count")
	case !r.named:
		return r.addQuestion("block", b.At, b.requestOptions, "height")
	}
	for _, key := range []string{"get", "method", "params", "post", "body", "path"} {
		if b.At.Get(key).Present() {
			return b.At.Get(key).Errorf("belongs in one of the `requests`")
		}
	}
	placeholders := []string{"height"}
	for _, request := range b.Requests {
		if err := r.addQuestion(request.Name, request.At, request.requestOptions, placeholders...); err != nil {
			return err
		}
		placeholders = []string{"height", "block"}
	}
	return nil
}

func (r *reader) addQuestion(name string, at config.Section, o requestOptions, placeholders ...string) error {
	q, err := r.newQuestion(name, at, o, placeholders...)
	if err != nil {
		return err
	}
	r.questions = append(r.questions, q)
	return nil
}

// newQuestion checks a request that may use the answers to the reader's questions so far.
func (r *reader) newQuestion(name string, at config.Section, o requestOptions, placeholders ...string) (*question, error) {
	q, err := newQuestion(name, at, o, placeholders...)
	if err != nil {
		return nil, err
	}
	for _, s := range q.slots() {
		switch {
		case slices.Contains(s.path, wildcard):
			return nil, at.Errorf("%s must lead to one value, so it has no [*]", s.written)
		case s.name == "block" && r.origin(s.path) < 0:
			return nil, at.Errorf("%s must name an earlier request, as in {block.%s}", s.written, r.questions[0].name)
		}
	}
	return q, nil
}

// origin returns the position of the question into whose answer a path in the block leads, or -1.
func (r *reader) origin(p path) int {
	if !r.named {
		return 0
	}
	return slices.IndexFunc(r.questions, func(q *question) bool { return len(p) > 0 && q.name == string(p[0]) })
}

// checkOrigin makes sure that a path in the block leads into one of its answers.
func (r *reader) checkOrigin(at config.Section, p path) error {
	if len(p) == 0 || r.origin(p) >= 0 {
		return nil
	}
	return at.Errorf("a path in this block begins with the name of one of its `requests`, as in %s.%s", r.questions[len(r.questions)-1].name, p)
}

func (r *reader) checkSingle(at config.Section, paths ...path) error {
	for _, p := range paths {
		if slices.Contains(p, wildcard) {
			return at.Errorf("must lead to one value, so it has no [*]")
		}
		if err := r.checkOrigin(at, p); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) checkPaths(b *blockOptions) error {
	switch {
	case r.many && len(r.heights) == 0:
		return b.At.Get("height").Errorf("is required, since it tells the blocks of a list apart")
	case r.parent != nil && r.hash == nil:
		return b.At.Get("parent").Errorf("needs `hash` beside it")
	}
	return cmp.Or(
		r.checkSingle(b.At.Get("height"), r.heights...),
		r.checkSingle(b.At.Get("hash"), r.hash),
		r.checkSingle(b.At.Get("parent"), r.parent),
		r.checkSingle(b.At.Get("time"), r.time),
	)
}

func (r *reader) readSkipped(b *blockOptions) error {
	at, first := b.At.Get("skipped"), r.questions[0]
	switch {
	case !r.skips:
		return nil
	case r.many:
		return at.Errorf("goes only with `block`")
	case len(b.Skipped.Code)+len(b.Skipped.Status) == 0 && !b.Skipped.Empty:
		return at.Errorf("needs one of `code`, `status` and `empty`")
	case len(b.Skipped.Status) > 0 && first.method != "":
		return at.Get("status").Errorf("goes only with `get` and `post`; for a `method`, give the error's `code`")
	case !r.linked():
		return at.Errorf("only the blocks' links tell a skipped height from a block that the node has lost: give the paths `hash` and `parent`")
	}
	first.skipped = *b.Skipped
	return nil
}

func (r *reader) readLists(b *blockOptions) error {
	for _, o := range b.Lists {
		l, err := r.newList(o)
		if err != nil {
			return err
		}
		r.lists = append(r.lists, l)
	}
	return nil
}

// hashComesFirst reports whether the hash is that of the block which the first request saw. Otherwise a reorg between
// two requests could put the new block's hash on the old block's records, and no later check would find them.
func (r *reader) hashComesFirst() bool {
	byHeight := func(q *question) bool { return !q.uses("block") }
	return !slices.ContainsFunc(r.questions[1:r.origin(r.hash)+1], byHeight)
}

// forSeals returns a reader that makes only the requests that the check of a seal needs.
func (r *reader) forSeals() *reader {
	brief := *r
	brief.lists = nil
	brief.time = nil
	if !r.skips {
		brief.parent = nil
	}
	brief.questions = r.questions[:max(r.origin(brief.hash), r.origin(brief.parent), 0)+1]
	brief.heights = slices.DeleteFunc(slices.Clone(r.heights), func(p path) bool { return brief.origin(p) < 0 })
	return &brief
}
