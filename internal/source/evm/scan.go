package evm

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	// A scan is one attempt at some blocks, on one node. The first is short, since a block's traces can take megabytes.
	firstScan   = 4
	longestScan = 100
	scanGrowth  = 4
)

// A taker gathers one feed's records from the blocks of a scan.
type taker struct {
	feed *blockFeed
	// emitters are the feed's addresses, or the children that its factory had named when the scan began.
	emitters
	records []source.Raw
	bytes   int
}

func newTaker(peer source.Peer, through int64) (*taker, error) {
	f := peer.Feed.(*blockFeed)
	wanted, err := emittersOf(f.addresses, f.info.Factory, peer.Children, through)
	return &taker{feed: f, emitters: wanted}, err
}

func (t *taker) add(b *scannedBlock, index int64, stored []byte) {
	position := source.Position{Height: b.height(), Index: index}
	t.records = append(t.records, source.Raw{Position: position, Time: b.Time.asTime(), Data: stored})
	t.bytes += len(stored)
}

// serves reports whether the records are all that a peer has through a height. Its factory may have named more children since.
func (t *taker) serves(peer source.Peer, through int64) bool {
	if peer.Feed != source.Feed(t.feed) {
		return false
	}
	return t.children == nil || t.children == peer.Children && len(t.children.Through(through)) <= len(t.listed)
}

// ShareKey keeps the kinds apart, so that no stream waits for traces that it does not need.
func (f *blockFeed) ShareKey() string { return string(f.kind) + "s" }

func (f *blockFeed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	own, err := f.FetchShared(ctx, request, nil)
	return own.Batch, err
}

func (f *blockFeed) FetchShared(ctx context.Context, request source.Request, others []source.Peer) (source.Shared, error) {
	own, err := newTaker(source.Peer{Feed: f, Children: request.Children}, request.To)
	if err != nil {
		return source.Shared{}, err
	}
	takers := []*taker{own}
	for _, peer := range others {
		other, err := newTaker(peer, request.To)
		// A peer with a bad address finds that out when it asks for itself.
		if err == nil {
			takers = append(takers, other)
		}
	}
	var blocks []*scannedBlock
	err = f.chain.try(ctx, func(n *node) error {
		blocks, err = f.scan(ctx, n, request, takers)
		if err != nil && !errors.Is(err, errPruned) {
			return fmt.Errorf("reading from block %d: %w", request.From, err)
		}
		return err
	})
	if err != nil {
		return source.Shared{}, err
	}
	batch := distribute(blocks, takers)
	selectFor := func(peer source.Peer) ([]source.Raw, bool) {
		i := slices.IndexFunc(takers, func(t *taker) bool { return t.serves(peer, batch.Seal.Height) })
		if i < 0 {
			return nil, false
		}
		return takers[i].records, true
	}
	return source.Shared{Batch: batch, Select: selectFor}, nil
}

// distribute hands blocks to the takers until those hold a batch's worth, and returns the records of all.
func distribute(blocks []*scannedBlock, takers []*taker) source.Batch {
	batch := source.Batch{From: blocks[0].height(), Parent: blocks[0].Parent.String()}
	for _, b := range blocks {
		held := 0
		for _, t := range takers {
			if t.feed.kind == blockKind {
				t.takeHeader(b)
			} else {
				t.takeMessages(b)
			}
			held += t.bytes
		}
		batch.Seal = source.Seal{Height: b.height(), Hash: b.Hash.String()}
		if held >= source.MaxBatchBytes {
			break
		}
	}
	for _, t := range takers {
		batch.Records = append(batch.Records, t.records...)
	}
	return batch
}

// scan reads what the takers need of a prefix of the range, and learns how many blocks to ask for at a time.
func (f *blockFeed) scan(ctx context.Context, n *node, request source.Request, takers []*taker) ([]*scannedBlock, error) {
	heights := heightsToScan(request, takers, f.blocks.Cap(longestScan))
	blocks, err := n.scanBlocks(ctx, heights, f.kind == transactionKind)
	if err == nil && f.kind != blockKind {
		err = n.readMessages(ctx, blocks, takers, request.Final)
	}
	count := int64(len(heights))
	fault := diagnose(err)
	switch {
	case fault == healthy:
		f.blocks.Measured(count, float64(max(sizeOfMessages(blocks), 1))/source.MaxBatchBytes, scanGrowth)
	case ctx.Err() != nil:
	case fault == tooManyLogs, errors.Is(err, source.ErrTimeout):
		f.blocks.Guess(count / 4)
	case fault == failed, fault == refused:
		f.blocks.Failed(count, 1)
	}
	return blocks, err
}

// heightsToScan lists at most so many heights of a prefix of the range: its two ends, and those between that a taker needs.
// Above the final height all are needed, since only their links show that they are of one fork.
func heightsToScan(request source.Request, takers []*taker, most int64) []int64 {
	heights := []int64{request.From}
	for height := request.From; height < request.To && int64(len(heights)) < most; {
		step := request.To - height
		for _, t := range takers {
			if !t.wantsNothing() {
				step = min(step, t.feed.every-height%t.feed.every)
			}
		}
		if !request.Final {
			step = 1
		}
		height += step
		heights = append(heights, height)
	}
	return heights
}

// wantsNothing is true while a factory has named no child.
func (t *taker) wantsNothing() bool { return t.isNobody() && len(t.feed.senders) == 0 }
