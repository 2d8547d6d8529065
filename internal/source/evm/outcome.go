package evm

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// An outcome is the part of a receipt that tells whether its transaction failed.
type outcome struct {
	Tx     hash     `json:"transactionHash"`
	Block  hash     `json:"blockHash"`
	Status optional `json:"status"`
}

// An inquiry is the transactions of one block whose outcomes are needed.
type inquiry struct {
	block  *scannedBlock
	wanted []*message
	// outcomes may hold those of other transactions too.
	outcomes []outcome
}

// readTransactions makes messages of the blocks' transactions, and finds out which of the wanted ones failed.
func (n *node) readTransactions(ctx context.Context, blocks []*scannedBlock, takers []*taker) error {
	var inquiries []*inquiry
	for _, b := range blocks {
		q := &inquiry{block: b}
		for i, tx := range b.transactions {
			if !tx.isWhole || !tx.From.known {
				return fmt.Errorf("the node gives transaction %s of block %d without its sender", tx.Hash, b.height())
			}
			m := &message{envelope: tx.envelope, tx: tx.Hash, index: int64(i)}
			if !tx.To.known {
				m.class = creation
			}
			b.messages = append(b.messages, m)
			if slices.ContainsFunc(takers, func(t *taker) bool { return t.wants(m, b.height()) }) {
				q.wanted = append(q.wanted, m)
			}
		}
		if len(q.wanted) > 0 {
			inquiries = append(inquiries, q)
		}
	}
	if err := n.askOutcomes(ctx, inquiries); err != nil {
		return err
	}
	for _, q := range inquiries {
		if err := q.settle(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

// askOutcomes reads each block's receipts in one call. A node without that method is asked for each transaction's receipt.
func (n *node) askOutcomes(ctx context.Context, inquiries []*inquiry) error {
	if !n.lacksReceipts.Load() {
		calls := make([]*jsonrpc.Call, len(inquiries))
		for i, q := range inquiries {
			calls[i] = &jsonrpc.Call{Method: receiptsMethod, Params: []any{q.block.Number}, Result: &q.outcomes}
		}
		err := n.send(ctx, calls...)
		fault := diagnose(err)
		if fault == noSuchMethod || fault == forbidden {
			n.lacksReceipts.Store(true)
		}
		if !isRefusal(err) && fault != forbidden {
			return err
		}
	}
	var calls []*jsonrpc.Call
	for _, q := range inquiries {
		q.outcomes = make([]outcome, len(q.wanted))
		for i, m := range q.wanted {
			calls = append(calls, &jsonrpc.Call{Method: "eth_getTransactionReceipt", Params: []any{m.tx}, Result: &q.outcomes[i]})
		}
	}
	err := n.send(ctx, calls...)
	if diagnose(err) == pruned {
		return n.missing(ctx, inquiries[0].block.height(), err)
	}
	return err
}

// settle marks the transactions that failed. Each wanted one must have a receipt from its own block.
func (q *inquiry) settle(ctx context.Context, n *node) error {
	height := q.block.height()
	outcomeOf := make(map[hash]outcome, len(q.outcomes))
	for _, o := range q.outcomes {
		outcomeOf[o.Tx] = o
	}
	for _, m := range q.wanted {
		o, given := outcomeOf[m.tx]
		switch {
		case !given:
			return fmt.Errorf("transaction %s has no receipt: %w", m.tx, n.missing(ctx, height, nil))
		case o.Block != q.block.Hash:
			return errMixedForks(height)
		case !o.Status.known:
			return source.Permanent(fmt.Errorf("the receipt of transaction %s in block %d has no status, so it may have failed; "+
				"use `kind: call` or another node, or give the stream a later start", m.tx, height))
		}
		m.failed = o.Status.value == 0
	}
	return nil
}
