package evm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A reading is one attempt at a range, on one node.
type reading struct {
	collector
	node  *node
	final bool
	// filters are the queries for the range, and answers has an entry for each that was sent.
	filters []filter
	answers []*answer
	sieve   func() sieve
	// nearFrom is the first height that is near the head.
	nearFrom int64

	// headers holds the first and the last block, all between if they are not final, and those that a check needed.
	headers map[int64]*header
	// reusedHeaders says that some were read before this reading, and unguarded that the last is one of those.
	reusedHeaders, unguarded bool
	// headerFailed says that an error was not about logs, and lacksFirst that the node gave no header for the first height.
	headerFailed, lacksFirst bool
	// looked holds the second looks at single blocks. The records of the adopted blocks are from those.
	looked  map[int64]*block
	adopted map[int64]bool
	// guessedPlaces says that the indexes of some block were made up from the records at hand.
	guessedPlaces bool
}

func newReading(n *node, q question, blocks int64) *reading {
	filters := q.scope.filters(n)
	r := &reading{
		collector: newCollector(q.From, q.From+blocks-1, q.scope),
		node:      n,
		final:     q.Final,
		filters:   filters,
		sieve:     sync.OnceValue(func() sieve { return sieveOf(filters) }),
		headers:   map[int64]*header{},
		looked:    map[int64]*block{},
		adopted:   map[int64]bool{},
	}
	if q.reusesHeaders {
		r.reuseHeaders()
	}
	return r
}

// heightsBeforeLast returns those whose headers every reading needs beside its last: the first, or all if they are not final.
func (r *reading) heightsBeforeLast() []int64 {
	if r.final {
		return heightsFrom(r.from, min(r.from, r.to-1))
	}
	return heightsFrom(r.from, r.to-1)
}

func (r *reading) readLogs(ctx context.Context) error {
	if len(r.filters) == 0 {
		return r.ask(ctx)
	}
	for _, f := range r.filters {
		a := &answer{into: &r.collector}
		r.answers = append(r.answers, a)
		if err := r.ask(ctx, f.over(r.from, r.to).call(a)); err != nil {
			return err
		}
	}
	return nil
}

// A vacancy says that a range ends at a height without a block, whose header can vouch for no answer.
type vacancy struct{ standIn *header }

func (v *vacancy) Error() string { return fmt.Sprintf("height %d has no block", v.standIn.Number) }

// ask sends a query right behind a call for the range's last header. A backend that lags
// may cut the query's answer short without a word, but it cannot have that header.
func (r *reading) ask(ctx context.Context, query ...*jsonrpc.Call) error {
	others := r.unknown(r.heightsBeforeLast())
	if r.unguarded {
		return r.askUnguarded(ctx, others, query)
	}
	q := askHeaders(append([]int64{r.to}, others...)...)
	last := q.calls[0]
	err := r.node.send(ctx, slices.Concat(q.calls[:1], query, q.calls[1:])...)
	r.lacksFirst = len(q.heights) > 1 && q.lacks(1)
	if q.lacks(0) {
		r.headerFailed = true
		return r.explainEnd(ctx, last.Err)
	}
	if err != nil {
		_, r.headerFailed = errors.AsType[*jsonrpc.Error](last.Err)
		return err
	}
	return r.takeHeaders(ctx, q)
}

// askUnguarded is ask for a range whose last header is at hand.
func (r *reading) askUnguarded(ctx context.Context, heights []int64, query []*jsonrpc.Call) error {
	q := askHeaders(heights...)
	if err := r.node.send(ctx, slices.Concat(query, q.calls)...); err != nil {
		return err
	}
	return r.takeHeaders(ctx, q)
}

func (r *reading) takeHeaders(ctx context.Context, q headerQuery) error {
	if err := q.complete(ctx, r.node); err != nil {
		r.headerFailed = true
		return err
	}
	for _, h := range q.headers {
		earlier := r.headers[h.height()]
		if earlier != nil && earlier.Hash != h.Hash {
			return errMixedForks(h.height())
		}
		r.headers[h.height()] = h
	}
	return nil
}

// explainEnd says why the node gave no header for the range's last height.
func (r *reading) explainEnd(ctx context.Context, refusal error) error {
	h, err := r.node.explainGap(ctx, r.to, refusal)
	switch {
	case errors.Is(err, errPruned):
		return r.node.missing(ctx, r.from, refusal) // names the block that the stream needs next
	case err != nil:
		return err
	case h.vacant:
		return &vacancy{h}
	}
	return errNoBlock(r.to)
}

// readWhole reads a lone block whose query the node has refused or cut, and reports whether that was possible.
func (r *reading) readWhole(ctx context.Context, refusal error) (bool, error) {
	b, err := r.look(ctx, r.from)
	if err != nil {
		return false, err
	}
	if b.whole {
		r.adopt(b)
		return true, nil
	}
	if b.denied && diagnose(refusal) != tooManyLogs {
		return false, r.node.missing(ctx, r.from, refusal)
	}
	return false, nil
}

// unknown returns those heights whose headers the reading lacks.
func (r *reading) unknown(heights []int64) []int64 {
	return slices.DeleteFunc(slices.Clone(heights), func(height int64) bool { return r.headers[height] != nil })
}

func (r *reading) readHeaders(ctx context.Context, heights ...int64) error {
	headers, err := r.node.headers(ctx, r.unknown(heights)...)
	if err != nil {
		return err
	}
	for _, h := range headers {
		r.headers[h.height()] = h
	}
	return nil
}

// adopt takes a block's records from the second look at it.
func (r *reading) adopt(b *block) {
	r.replace(b.from, &b.collector)
	r.adopted[b.from] = true
	maps.Copy(r.blocks, b.blocks)
}

// endAt gives up the part of the range above a height.
func (r *reading) endAt(ctx context.Context, height int64) error {
	if err := r.readHeaders(ctx, height); err != nil {
		return err
	}
	_, end := r.within(height)
	r.to, r.records, r.origins = height, r.records[:end], r.origins[:end]
	maps.DeleteFunc(r.headers, func(above int64, _ *header) bool { return above > height })
	return nil
}

// verify makes sure that the answers hold all the range's logs, of one chain, and puts them in order.
func (r *reading) verify(ctx context.Context) (err error) {
	if len(r.answers) == 0 {
		return r.checkLinks(ctx)
	}
	r.nearFrom, err = r.node.nearFrom(ctx)
	if err != nil {
		return err
	}
	r.order()
	r.learnFromLogs()
	for _, step := range []func(context.Context) error{
		r.checkLinks,
		r.checkLengths,
		r.readSilentEnd,
		r.checkHistory,
		r.checkPromises,
		r.number,
		r.checkLinks, // again, with the headers that the other steps have read
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// learnFromLogs notes what the answers' logs show of the node.
func (r *reading) learnFromLogs() {
	for _, a := range r.answers {
		w := a.witness
		if w == nil {
			continue
		}
		if r.final {
			r.node.history.witness.note(w)
			r.node.chain.witness.note(w)
		}
		h := r.headers[w.height]
		if h != nil && h.Hash == r.blocks[w.height] && !h.Bloom.has(probeFor(w.address[:])) {
			r.node.hasPoorBlooms.Store(true)
		}
	}
}

// checkLinks ties the logs to the chain that the headers show.
func (r *reading) checkLinks(context.Context) error {
	for height, h := range r.headers {
		before := r.headers[height-1]
		if before != nil && before.Hash != h.Parent {
			return errMixedForks(height - 1)
		}
		logged, has := r.blocks[height]
		if has && logged != h.Hash {
			return errMixedForks(height)
		}
	}
	return nil
}
