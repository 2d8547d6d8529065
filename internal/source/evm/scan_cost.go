package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	// costSamples is how many blocks of a range are read for an estimate.
	costSamples = 16
	// assumedCalls is the calls a second that an estimate assumes where the config sets no limit.
	assumedCalls = 100
)

// spread returns some heights that lie evenly over an inclusive range, both ends included.
func spread(from, to int64) []int64 {
	heights := make([]int64, costSamples)
	for i := range heights {
		heights[i] = from + (to-from)*int64(i)/(costSamples-1)
	}
	return slices.Compact(heights)
}

// Probe reads the messages of the first of the sampled blocks that has a transaction.
func (f *blockFeed) Probe(ctx context.Context, from, to int64) error {
	if f.kind == blockKind {
		return nil
	}
	anything := &taker{feed: &blockFeed{kind: f.kind}}
	return f.chain.try(ctx, func(n *node) error {
		blocks, err := n.scanBlocks(ctx, spread(from, to), f.kind == transactionKind)
		if err != nil {
			return err
		}
		first := slices.IndexFunc(blocks, func(b *scannedBlock) bool { return len(b.transactions) > 0 || b.lacksBody() })
		last := blocks[len(blocks)-1]
		switch {
		case first >= 0:
			return n.readMessages(ctx, blocks[first:first+1], []*taker{anything}, true)
		case f.kind == callKind && last.height() > 0 && !last.vacant:
			return n.readCalls(ctx, []*scannedBlock{last}, true) // an empty block still shows whether the node traces
		}
		return nil
	})
}

// Estimate counts a call for each block that is read, and another for the share of the sampled blocks that need receipts or traces.
func (f *blockFeed) Estimate(ctx context.Context, from, to int64) (source.Estimate, error) {
	calls := (to-from)/f.every + 1
	if f.kind != blockKind {
		second, err := f.shareWithSecondCall(ctx, from, to)
		if err != nil {
			return source.Estimate{}, err
		}
		calls += int64(float64(calls) * second)
	}
	return f.chain.estimateOf(calls), nil
}

func (c *chain) estimateOf(calls int64) source.Estimate {
	rate := cmp.Or(float64(c.cfg.CallLimit), assumedCalls)
	return source.Estimate{
		Calls:  calls,
		Time:   time.Duration(float64(calls) / rate * float64(time.Second)),
		Pace:   fmt.Sprintf("at %g calls a second", rate),
		Advice: []string{"A later `start` reads fewer blocks."},
	}
}

// shareWithSecondCall takes a factory's children, which are not known yet, for any address.
func (f *blockFeed) shareWithSecondCall(ctx context.Context, from, to int64) (float64, error) {
	var blocks []*scannedBlock
	err := f.chain.try(ctx, func(n *node) (err error) {
		blocks, err = n.scanBlocks(ctx, spread(from, to), f.kind == transactionKind)
		return err
	})
	if err != nil {
		return 0, err
	}
	t := &taker{feed: f, emitters: emitters{listed: f.addresses}}
	needing := 0
	for _, b := range blocks {
		needsCall := func(tx listedTransaction) bool {
			return f.kind == callKind || t.wants(&message{envelope: tx.envelope}, b.height())
		}
		if slices.ContainsFunc(b.transactions, needsCall) {
			needing++
		}
	}
	return float64(needing) / float64(len(blocks)), nil
}
