package streams

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/table"
)

const (
	// A stream fetches ahead within its even share of the budget, so that none falls behind the reads that they share.
	// Past that, it still fetches the one range that it needs next. The budget has room for a fetch by each worker, or for this many.
	budgetInFetches = 14
	// leastReserved bounds how far fetches that were expected to be small can overdraw it.
	leastReserved = 8
	// commitsInBudget keeps a commit small enough that fetching goes on beside it.
	commitsInBudget = 3
	// A rollup's group is written once in each commit, so a stream with rollups gains from larger ones.
	// So does one whose database is far away, as each commit waits for several answers.
	largestBudget        = 48 << 20
	budgetPerMillisecond = 2 << 20
	// recordOverhead is about what a record or row takes in memory beside its bytes.
	recordOverhead = 80
)

// A piece is a fetched range, ready to commit.
type piece struct {
	span
	seal   source.Seal
	parent string
	// Events are packed and decoded by now. State keeps its records, since only a key's newest counts.
	raw     store.Packed
	out     table.Output
	records []source.Raw
	// count and rawBytes measure the records that were fetched.
	count, rawBytes int
}

func newPiece(batch source.Batch) *piece {
	return &piece{span: span{batch.From, batch.Seal.Height}, seal: batch.Seal, parent: batch.Parent, count: len(batch.Records), rawBytes: sizeOf(batch.Records)}
}

func sizeOf(records []source.Raw) (bytes int) {
	for i := range records {
		bytes += len(records[i].Data) + len(records[i].Key) + recordOverhead
	}
	return bytes
}

func (p *piece) bytes() int64 {
	const least = 1 << 10
	return int64(least + p.raw.Bytes() + p.out.Bytes + (cap(p.out.Rows)+2*len(p.out.Rejects))*recordOverhead + sizeOf(p.records))
}

// A walk fetches a range in parallel, and commits it in order. What has piled up during one commit goes into the next.
type walk struct {
	cutter  *cutter
	workers int
	walks   *atomic.Int64
	budget  int64
	// load returns a prefix of a range.
	load   func(context.Context, span) (*piece, error)
	commit func(context.Context, []*piece) error

	gaps    []span           // not asked for yet, ascending
	ready   map[int64]*piece // by first height
	next    int64            // the first height not handed to commit
	loading int
	held    int64 // bytes fetched or reserved, and not committed
	// perHeight is the bytes that a height of the last piece took, as records or as rows.
	perHeight int64
}

func (s *Stream) newWalk(cutter *cutter, workers int) *walk {
	budget := int64(max(workers, budgetInFetches)) * cutter.aim
	if cutter.aim == source.MaxBatchBytes {
		budget *= 2 // the longest fetches end far out of order, and the early ones must wait somewhere
	}
	return &walk{cutter: cutter, workers: workers, walks: s.deployment.walks, budget: min(budget, largestBudget)}
}

func (a *attempt) newWritingWalk(cutter *cutter, workers int) *walk {
	w := a.newWalk(cutter, workers)
	w.budget = max(w.budget, min(a.db.RoundTrip().Milliseconds()*budgetPerMillisecond, largestBudget))
	if len(a.rollupInputs()) > 0 {
		w.budget = largestBudget
	}
	return w
}

type loaded struct {
	asked    span
	reserved int64
	piece    *piece
	err      error
}

// run walks a range. When a fetch fails, all before it is still committed.
func (w *walk) run(ctx context.Context, all span) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.walks.Add(1)
	defer w.walks.Add(-1)

	w.gaps, w.ready, w.next = []span{all}, map[int64]*piece{}, all.from
	results, committed := make(chan loaded, w.workers), make(chan error, 1)
	var (
		failure    error
		committing int64
	)
	for w.next <= all.to || committing > 0 {
		for w.mayLoad(all.to) {
			next := w.take()
			wg.Go(func() { results <- w.loadTimed(ctx, next) })
		}
		if committing == 0 && w.ready[w.next] != nil {
			var pieces []*piece
			pieces, committing = w.gather()
			wg.Go(func() { committed <- supervisor.Guard(func() error { return w.commit(ctx, pieces) })() })
			continue
		}
		select {
		case result := <-results:
			if w.receive(result); result.err != nil && result.asked.from <= all.to {
				failure, all.to = result.err, result.asked.from-1
			}
		case err := <-committed:
			if err != nil {
				return err
			}
			w.held -= committing
			committing = 0
		}
	}
	return failure
}

func (w *walk) mayLoad(through int64) bool {
	if len(w.gaps) == 0 || w.gaps[0].from > through || w.loading >= w.workers {
		return false
	}
	// What a short answer has left out holds up all that was fetched beyond it, so it may overdraw the budget.
	allowed := w.budget / w.walks.Load()
	if w.gaps[0].to < through {
		allowed *= 2
	}
	return w.held < allowed || w.gaps[0].from == w.next
}

// take cuts the next range off the lowest gap, and reserves room for what it is likely to hold.
func (w *walk) take() loaded {
	asked := w.cutter.cut(w.gaps[0])
	if w.gaps[0].from = asked.to + 1; w.gaps[0].length() == 0 {
		w.gaps = w.gaps[1:]
	}
	w.loading++
	reserved := w.cutter.aim
	if w.perHeight > 0 {
		reserved = min(max(w.perHeight*asked.length(), reserved/leastReserved), reserved)
	}
	w.held += reserved
	return loaded{asked: asked, reserved: reserved}
}

func (w *walk) loadTimed(ctx context.Context, result loaded) loaded {
	asked, began := result.asked, time.Now()
	result.err = supervisor.Guard(func() (err error) {
		result.piece, err = w.load(ctx, asked)
		return err
	})()
	if p := result.piece; result.err == nil {
		w.cutter.learn(asked, p.span, max(p.rawBytes, p.out.Bytes), time.Since(began))
	}
	return result
}

func (w *walk) receive(result loaded) {
	w.loading--
	w.held -= result.reserved
	if result.err != nil {
		return
	}
	p := result.piece
	w.ready[p.from], w.perHeight = p, max(p.bytes(), int64(p.rawBytes))/p.length()+1
	w.held += p.bytes()
	if rest := (span{p.to + 1, result.asked.to}); rest.length() > 0 {
		w.gaps = append(w.gaps, rest)
		slices.SortFunc(w.gaps, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	}
}

// gather takes the pieces for the next commit.
func (w *walk) gather() (pieces []*piece, bytes int64) {
	for p := w.ready[w.next]; p != nil && bytes < w.budget/commitsInBudget; p = w.ready[w.next] {
		delete(w.ready, p.from)
		pieces, bytes, w.next = append(pieces, p), bytes+p.bytes(), p.to+1
	}
	return pieces, bytes
}

// merge joins the rows of consecutive pieces, and counts their records.
func merge(pieces []*piece) (out table.Output, records int) {
	rows := 0
	for _, p := range pieces {
		rows += len(p.out.Rows)
	}
	out.Rows = make([]table.Row, 0, rows)
	for _, p := range pieces {
		out.Rows, out.Rejects = append(out.Rows, p.out.Rows...), append(out.Rejects, p.out.Rejects...)
		out.Skips, records = out.Skips+p.out.Skips, records+p.count
		p.out.Rows = nil
	}
	return out, records
}
