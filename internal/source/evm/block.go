package evm

import (
	"context"
	"errors"
	"fmt"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A block is a second look at one block's logs, by other means than a query over a range.
type block struct {
	collector
	// whole says that the node has shown all the block's logs. The records are then numbered as the block has them.
	whole bool
	// counted says that the logs are from a receipt for each transaction, and not from a query that may have been cut.
	counted bool
	// denied says that the node, which knows the method, had no receipts for the block. emptied says that it gave an empty list.
	denied, emptied bool
	// bare says that a query for the logs of anybody was answered, with none.
	bare bool
	// firstTx is the first transaction that has a log, and witness is a log, wanted or not.
	firstTx int64
	witness *witness
	// err is why the last way of asking failed, if it did.
	err error
}

// readBlock asks for a block's receipts. Failing that, it asks for the logs of anybody, and failing that for those of the filters.
// A refusal is no error: what could not be had shows in the block.
func (n *node) readBlock(ctx context.Context, h *header, wanted scope, filters []filter, final bool) (*block, error) {
	b := new(block)
	b.reset(h, wanted)
	if h.vacant {
		b.whole = true
		return b, nil
	}
	if !n.lacksReceipts.Load() {
		b.readReceipts(ctx, n, h, wanted)
	}
	if !b.whole && !mustWait(ctx, b.err) && !n.needsAddresses.Load() {
		b.readLogs(ctx, n, h, wanted, []filter{{}}, final)
		b.whole = b.err == nil && len(b.records) > 0 && !n.caps.isCap(len(b.records))
		b.bare = b.err == nil && len(b.records) == 0
		if diagnose(b.err) == badAddresses {
			n.needsAddresses.Store(true)
		}
	}
	if !b.whole && !b.bare && !mustWait(ctx, b.err) && len(filters) > 0 {
		b.readLogs(ctx, n, h, wanted, filters, final)
	}
	fault := diagnose(b.err)
	if mustWait(ctx, b.err) || fault == failed || fault == behind {
		return nil, fmt.Errorf("block %d: %w", h.height(), b.err)
	}
	logged, known := b.blocks[h.height()]
	if known && logged != h.Hash {
		return nil, errMixedForks(h.height())
	}
	b.order()
	if len(b.origins) > 0 {
		b.firstTx = b.origins[0].txIndex
	}
	if b.whole {
		b.numberWholeBlock()
	}
	b.dropUnwanted()
	return b, nil
}

// mustWait reports whether an error rules out asking in another way.
func mustWait(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || diagnose(err) == throttled)
}

func (b *block) reset(h *header, wanted scope) {
	b.collector = newCollector(h.height(), h.height(), wanted)
	b.keepsAll = true
}

// readReceipts believes receipts only after counting them, since a pruned node may answer with an empty list.
func (b *block) readReceipts(ctx context.Context, n *node, h *header, wanted scope) {
	b.reset(h, wanted)
	list := receipts{logs: answer{into: &b.collector}}
	b.denied, b.err = n.askReceipts(ctx, h.height(), &list)
	if b.err == nil && list.count == 0 && h.isActive() {
		b.denied, b.emptied = true, list.given
	}
	b.whole = b.err == nil && !b.denied && list.count >= int(h.Transactions)
	if b.whole {
		b.counted = true
		b.witness = list.logs.witness
	} else {
		b.reset(h, wanted)
	}
}

// askReceipts reports whether the node says that it has no receipts for a height.
func (n *node) askReceipts(ctx context.Context, height int64, into *receipts) (denied bool, err error) {
	// Some gateways fail on a method that they lack, without saying why.
	const tries = 3
	for range tries {
		err = n.send(ctx, &jsonrpc.Call{Method: receiptsMethod, Params: []any{quantity(height)}, Result: into})
		if diagnose(err) != failed || n.hasReceipts.Load() || errors.Is(err, source.ErrTimeout) {
			break
		}
	}
	switch diagnose(err) {
	case healthy:
		if into.count > 0 {
			n.hasReceipts.Store(true)
		}
		return !into.given, nil
	case behind, pruned:
		return true, err
	case refused:
		return n.hasReceipts.Load(), err
	case noSuchMethod, forbidden:
		n.lacksReceipts.Store(true)
	case failed:
		_, status := errors.AsType[*source.StatusError](err)
		if status && !n.hasReceipts.Load() {
			_, down := n.latest(ctx)
			n.lacksReceipts.Store(down == nil)
		}
	default:
	}
	return false, err
}

// readLogs asks by hash where the block may yet be replaced, unless the node has shown that it cannot answer so.
func (b *block) readLogs(ctx context.Context, n *node, h *header, wanted scope, filters []filter, final bool) {
	b.reset(h, wanted)
	byHash := !final && !n.ignoresHashes.Load()
	calls, answers := make([]*jsonrpc.Call, len(filters)), make([]answer, len(filters))
	for i, f := range filters {
		if byHash {
			f.Block = h.Hash
		} else {
			f = f.over(h.height(), h.height())
		}
		answers[i].into = &b.collector
		calls[i] = f.call(&answers[i])
	}
	b.err = n.send(ctx, calls...)
	if b.err == nil {
		b.witness = answers[0].witness
	}
	// A node that ignores the hash answers for its head, which may have no logs.
	fault, empty := diagnose(b.err), b.err == nil && len(b.records) == 0
	if byHash && (empty || fault == refused || fault == tooManyBlocks) {
		b.readLogs(ctx, n, h, wanted, filters, true)
		n.ignoresHashes.Store(b.err == nil && !empty)
	}
}

// isWithheld reports whether a block that may have logs came without a sign of them, from a node that would give one.
func (b *block) isWithheld(h *header) bool {
	return !b.whole && b.witness == nil && h.isActive() && (b.denied || b.bare && h.promisesLogs())
}

// look returns the second look at one of the reading's blocks, which is made only once.
func (r *reading) look(ctx context.Context, height int64) (*block, error) {
	if r.looked[height] != nil {
		return r.looked[height], nil
	}
	if err := r.readHeaders(ctx, height); err != nil {
		return nil, err
	}
	b, err := r.node.readBlock(ctx, r.headers[height], r.scope, r.filters, r.final)
	if err == nil {
		r.looked[height] = b
	}
	return b, err
}
