package aleo

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/indexerd/indexerd/internal/source"
)

// A batch spans many requests, since its seal may cost one more.
const (
	batchHeights       = 10 * transactionsPage
	listedBatchHeights = 200 * transactionsPage
)

// crowdReach is how far from a crowded stretch blocks are still read whole. It covers the ranges that are in flight together.
const crowdReach = 16 * batchHeights

// A walker is what both kinds of feed have in common: they go through the chain's blocks, for one program.
type walker struct {
	chain   *chain
	program string
	// needsTime says which blocks give a record that has a time. It is nil for state, which has none.
	needsTime func(*block) bool
}

// A programState is what the streams of one program learn together.
type programState struct {
	history *history
	list    *callList // nil unless the source has call_list
	// crowdedAt is where the last stretch began, if the program was called so often there that whole blocks cost fewer requests.
	crowdedAt atomic.Pointer[int64]
}

// state is looked up at each use, since a reset of the chain replaces it.
func (w walker) state() *programState {
	state, found := w.chain.programs.Load(w.program)
	if !found {
		state, _ = w.chain.programs.LoadOrStore(w.program, &programState{history: newHistory(w.chain, w.program), list: newCallList(w.chain, w.program)})
	}
	return state.(*programState)
}

// A collector adds to a batch what a block holds for a feed.
type collector func(batch *source.Batch, b *block) error

// walk makes a batch of a prefix of the request, one stretch after another. A stretch is at most a page of transactions.
func (w walker) walk(ctx context.Context, request source.Request, collect collector) (source.Batch, error) {
	g := gathering{Batch: source.Batch{From: request.From, Seal: source.Seal{Height: request.From - 1}}, collect: collect}
	for g.Seal.Height < request.To && !g.isFull() {
		from := g.Seal.Height + 1
		stretch := span{from, min(request.To, from-from%transactionsPage+transactionsPage-1)}
		blocks, err := w.read(ctx, stretch, request.First && from == request.From)
		if err != nil {
			return source.Batch{}, err
		}
		err = g.add(blocks, stretch.to)
		if errors.Is(err, errBrokenLink) {
			w.chain.ledger.clear()
		}
		if err != nil {
			return source.Batch{}, err
		}
	}
	if err := w.link(ctx, request, &g.Batch); err != nil {
		return source.Batch{}, err
	}
	return g.Batch, w.state().list.walked(span{g.From, g.Seal.Height})
}

// A gathering is a batch in the making. Its seal has no hash unless its last block was read whole.
type gathering struct {
	source.Batch
	collect collector
	bytes   int
	// wholeBlocks counts the last blocks in a row that were read whole.
	wholeBlocks int
}

// isFull also ends a batch after a run of whole blocks. Those are slow to read, and bring their seal at no cost.
func (g *gathering) isFull() bool {
	return g.bytes >= source.MaxBatchBytes || g.wholeBlocks >= transactionsPage
}

// add takes the blocks of a stretch that ends at a height, until the batch is full.
func (g *gathering) add(blocks []*block, end int64) error {
	for _, b := range blocks {
		follows := b.isWhole() && g.Seal.Hash != "" && g.Seal.Height == b.height()-1
		switch {
		case !follows:
			g.wholeBlocks = 0
		case b.Parent != g.Seal.Hash:
			return fmt.Errorf("block %d %w", b.height(), errBrokenLink)
		}
		if b.isWhole() {
			g.wholeBlocks++
		}
		if b.height() == g.From {
			g.Parent = b.Parent
		}
		records, writes := len(g.Records), len(g.Writes)
		if err := g.collect(&g.Batch, b); err != nil {
			return err
		}
		g.Seal = source.Seal{Height: b.height(), Hash: b.Hash}
		g.bytes += sizeOf(g.Records[records:], g.Writes[writes:])
		if g.bytes >= source.MaxBatchBytes {
			return nil
		}
	}
	if g.Seal.Height < end {
		g.Seal = source.Seal{Height: end}
	}
	return nil
}

func sizeOf(records []source.Raw, writes []source.Write) (bytes int) {
	for _, r := range records {
		bytes += len(r.Key) + len(r.Data)
	}
	for _, w := range writes {
		bytes += len(w.KeyHash) + len(w.Data)
	}
	return bytes
}

// link finds the hashes at a batch's ends, unless its blocks came with them.
func (w walker) link(ctx context.Context, request source.Request, batch *source.Batch) (err error) {
	if batch.Seal.Hash == "" {
		batch.Seal.Hash, err = w.chain.ledger.hash(ctx, batch.Seal.Height)
	}
	if err == nil && batch.Parent == "" {
		batch.Parent, err = w.chain.ledger.parent(ctx, request)
	}
	return err
}

// read returns the blocks of a stretch in order. Only the call list lets it leave any out.
func (w walker) read(ctx context.Context, stretch span, isStart bool) ([]*block, error) {
	list := w.state().list
	heights, trusted, err := list.heightsIn(ctx, stretch)
	if err != nil {
		return nil, err
	}
	// The first stretch is read in full for its deployment, which the list is not known to have.
	if trusted && !isStart && !w.chain.ledger.crowded(stretch, heights) {
		return list.read(ctx, heights)
	}
	blocks, err := w.readEvery(ctx, stretch)
	if err != nil {
		return nil, err
	}
	return blocks, list.witness(blocks)
}

func (w walker) readEvery(ctx context.Context, stretch span) ([]*block, error) {
	ledger, state := w.chain.ledger, w.state()
	read := ledger.every
	at := state.crowdedAt.Load()
	wasCrowded := at != nil && max(stretch.from-*at, *at-stretch.from) < crowdReach
	if wasCrowded {
		read = ledger.whole
	}
	blocks, err := read(ctx, stretch)
	if err != nil || w.needsTime == nil {
		return blocks, err
	}
	heights := w.timedHeights(blocks)
	costly, err := ledger.date(ctx, blocks, heights)
	if (costly || wasCrowded) && ledger.crowded(stretch, heights) {
		state.crowdedAt.Store(&stretch.from)
	} else {
		state.crowdedAt.Store(nil)
	}
	return blocks, err
}

func (w walker) timedHeights(blocks []*block) (heights []int64) {
	for _, b := range blocks {
		if w.needsTime != nil && w.needsTime(b) {
			heights = append(heights, b.height())
		}
	}
	return heights
}

// Check finds a fork only when a development network has been reset.
func (w walker) Check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	verdict, err := ask(ctx, w.chain, func(n node) (source.Verdict, error) {
		head, err := n.height(ctx)
		if err != nil || head < seal.Height {
			return source.Unknown, err
		}
		w.chain.ledger.setHead(head) // verify asks for no other
		blocks, err := n.blocks(ctx, seal.Height, seal.Height)
		switch {
		case err != nil:
			return source.Unknown, err
		case blocks[0].Hash != seal.Hash:
			return source.Forked, nil
		}
		return source.Stands, nil
	})
	if err == nil && verdict != source.Stands {
		w.chain.forget()
	}
	return verdict, err
}
