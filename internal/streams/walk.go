package streams

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

const (
	// A range reserves at least an eighth of the cutter's target, which bounds how far ranges that were expected to be small can overdraw the budget.
	leastReserved = 8
	// commitsInBudget keeps a commit small enough that fetching goes on beside it.
	commitsInBudget = 3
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
	writes  []source.Write
	// rawOwners is how many streams hold the one copy of raw, or 0.
	rawOwners int
	// count and rawBytes measure the records that were fetched.
	count, rawBytes int
}

func newPiece(batch source.Batch) *piece {
	return &piece{span: span{batch.From, batch.Seal.Height}, seal: batch.Seal, parent: batch.Parent, writes: batch.Writes, count: len(batch.Records), rawBytes: sizeOf(batch.Records)}
}

func sizeOf(records []source.Raw) (bytes int) {
	for i := range records {
		bytes += len(records[i].Data) + len(records[i].Key) + recordOverhead
	}
	return bytes
}

func (p *piece) bytes() int64 {
	const least, writeBytes = 1 << 10, 256
	return int64(least + len(p.writes)*writeBytes + p.raw.Bytes()/max(p.rawOwners, 1) + p.out.Bytes + (cap(p.out.Rows)+2*len(p.out.Rejects))*recordOverhead + sizeOf(p.records))
}

// A walk fetches a range in parallel, and commits it in order. What has piled up during one commit goes into the next.
type walk struct {
	cutter  *cutter
	workers int
	// budget is the bytes that may be fetched and not yet committed. The walks under way have even shares of it, so that
	// none falls behind the reads that they share. Past its share, a walk still fetches the one range that it needs next.
	budget int64
	// room, of roomSize bytes, bounds the fetches that turn out far larger than was reserved for them.
	room     *room
	roomSize int64
	// cut, unless nil, takes the place of the cutter's own.
	cut func(gap span) span
	// load returns a prefix of a range.
	load   func(context.Context, span) (*piece, error)
	commit func(context.Context, []*piece) error

	gaps    []span           // not asked for yet, ascending
	ready   map[int64]*piece // by first height
	claims  map[int64]*claim // of all that is not committed, by first height
	next    int64            // the first height not handed to commit
	loading int
	held    int64 // bytes fetched or reserved, and not committed
	// perHeight is the bytes that a height of the last piece took, as records or as rows.
	perHeight int64
	// perFetch is the room that the last fetch needed.
	perFetch int64
}

func (s *Stream) newWalk(cutter *cutter, workers int) *walk {
	memory := s.node.cfg.Memory
	return &walk{
		cutter:   cutter,
		workers:  workers,
		budget:   memory.ReadAhead(),
		room:     s.deployment.room,
		roomSize: memory.LargeFetches(),
	}
}

// A fetch is one range on its way through a walk.
type fetch struct {
	asked    span
	reserved int64
	claim    *claim
	// oversize says that the fetch is expected to overfill the room.
	oversize bool

	piece *piece
	cost  source.Cost
	err   error
}

// run walks a range. When a fetch fails, all before it is still committed.
func (w *walk) run(ctx context.Context, all span) error {
	if w.cut == nil {
		w.cut = w.cutter.cut
	}
	w.gaps = []span{all}
	w.next = all.from
	w.ready = map[int64]*piece{}
	w.claims = map[int64]*claim{}
	w.room.walks.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer func() {
		cancel()
		running.Wait()
		for from := range w.claims {
			w.release(from)
		}
		w.room.walks.Add(-1)
	}()

	fetched := make(chan *fetch, w.workers)
	committed := make(chan error, 1)
	var (
		failure         error
		committing      []*piece
		committingBytes int64
	)
	for w.next <= all.to || committing != nil {
		for w.mayLoad(all.to) {
			next := w.take()
			running.Go(func() {
				next.err = source.Guard(func() error { return w.fetch(ctx, next) })
				fetched <- next
			})
		}
		if committing == nil && w.ready[w.next] != nil {
			committing, committingBytes = w.gather()
			pieces := committing
			running.Go(func() { committed <- source.Guard(func() error { return w.commit(ctx, pieces) }) })
			continue
		}
		select {
		case result := <-fetched:
			err := w.receive(result)
			if err != nil && result.asked.from <= all.to {
				failure = err
				all.to = result.asked.from - 1
			}
		case err := <-committed:
			if err != nil {
				return err
			}
			for _, p := range committing {
				w.release(p.from)
			}
			w.held -= committingBytes
			committing = nil
		}
	}
	return failure
}

func (w *walk) mayLoad(through int64) bool {
	if len(w.gaps) == 0 || w.gaps[0].from > through || w.loading >= w.cutter.parallel(w.workers) {
		return false
	}
	if w.gaps[0].from == w.next {
		return true
	}
	if w.expectsOversize() || int64(w.loading+1)*w.perFetch > w.roomSize {
		return false
	}
	share := w.budget / w.room.walks.Load()
	// What a short answer has left out holds up all that was fetched beyond it, so it may overdraw the share.
	if w.gaps[0].to < through {
		share *= 2
	}
	return w.held < share
}

func (w *walk) expectsOversize() bool { return w.perFetch > w.roomSize/2 }

// take cuts the next range off the lowest gap, and reserves a part of the budget for what it is likely to hold.
func (w *walk) take() *fetch {
	asked := w.cut(w.gaps[0])
	w.gaps[0].from = asked.to + 1
	if w.gaps[0].length() == 0 {
		w.gaps = w.gaps[1:]
	}
	reserved := w.cutter.targetBytes
	if w.perHeight > 0 {
		reserved = min(max(w.perHeight*asked.length(), reserved/leastReserved), reserved)
	}
	w.loading++
	w.held += reserved
	w.claims[asked.from] = &claim{room: w.room, size: w.roomSize, first: asked.from == w.next}
	return &fetch{asked: asked, reserved: reserved, claim: w.claims[asked.from], oversize: w.expectsOversize()}
}

// fetch loads a range, and teaches the cutter what that cost. It runs beside the walk's loop, and so leaves the walk's state alone.
func (w *walk) fetch(ctx context.Context, f *fetch) error {
	ctx, f.claim.stop = context.WithCancelCause(ctx)
	defer f.claim.stop(nil)
	if f.oversize {
		if err := f.claim.awaitOverfill(ctx); err != nil {
			return err
		}
	}
	ctx = source.WithMeter(ctx, &source.Meter{OnHold: f.claim.hold})
	p, err := w.load(ctx, f.asked)
	if err != nil && errors.Is(context.Cause(ctx), errNoRoom) {
		return errNoRoom
	}
	if errors.Is(err, source.ErrTimeout) {
		w.cutter.timedOut(f.asked)
	}
	if err != nil {
		return err
	}
	f.cost = source.Spent(ctx)
	w.cutter.learn(f.asked, p, f.cost)
	f.piece = p
	return nil
}

// receive takes in a fetch that has ended. It returns the fetch's error, unless the range is to be fetched again.
func (w *walk) receive(f *fetch) error {
	w.loading--
	w.held -= f.reserved
	if errors.Is(f.err, errNoRoom) {
		w.release(f.asked.from)
		w.perFetch = w.roomSize
		w.addGap(f.asked)
		return nil
	}
	if f.err != nil {
		return f.err
	}
	p := f.piece
	w.ready[p.from] = p
	w.held += p.bytes()
	// Streams that share a fetch share one copy of its raw records.
	rawShare := int64(max(p.rawBytes, f.cost.Bytes) / max(f.cost.Takers, 1))
	w.perHeight = max(p.bytes(), rawShare)/p.length() + 1
	w.perFetch = f.claim.mostHeld()
	w.addGap(span{p.to + 1, f.asked.to})
	return nil
}

func (w *walk) addGap(gap span) {
	if gap.length() > 0 {
		w.gaps = append(w.gaps, gap)
		slices.SortFunc(w.gaps, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	}
}

func (w *walk) release(from int64) {
	w.claims[from].release()
	delete(w.claims, from)
}

// gather takes the pieces for the next commit.
func (w *walk) gather() (pieces []*piece, bytes int64) {
	for w.ready[w.next] != nil && bytes < w.budget/commitsInBudget {
		p := w.ready[w.next]
		delete(w.ready, p.from)
		pieces = append(pieces, p)
		bytes += p.bytes()
		w.next = p.to + 1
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
		out.Append(p.out)
		records += p.count
		p.out.Rows = nil
	}
	return out, records
}
