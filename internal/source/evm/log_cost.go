package evm

import (
	"cmp"
	"context"
	"errors"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	// The logs of a backfill are sampled at the start of each of so many equal stripes.
	logSamples = 4
	// A sample begins short, and grows for as long as the node answers all of it with few logs.
	firstLogSample, logSampleGrowth = 256, 16
	// usualRangeBytes is about what a backfill's ranges are cut to hold.
	usualRangeBytes = 1 << 20
	longestRange    = 1 << 20
)

var _ source.Estimator = (*feed)(nil)

// Estimate finds out how long a range the node answers at some places, and how many calls that takes.
func (f *feed) Estimate(ctx context.Context, from, to int64) (source.Estimate, error) {
	if f.info.Factory != nil {
		return source.Estimate{}, errors.New("it depends on the children that its factory names")
	}
	// The first reading of a node costs calls that no later one does.
	if _, err := f.Fetch(ctx, source.Request{From: from, To: from, Final: true}); err != nil {
		return source.Estimate{}, err
	}
	var calls float64
	width := (to - from + logSamples) / logSamples
	for first := from; first <= to; first += width {
		last := min(first+width-1, to)
		perBlock, err := f.callsPerBlock(ctx, first, last)
		if err != nil {
			return source.Estimate{}, err
		}
		calls += perBlock * float64(last-first+1)
	}
	return f.chain.estimateOf(int64(calls)), nil
}

// callsPerBlock samples a prefix of an inclusive range.
func (f *feed) callsPerBlock(ctx context.Context, from, to int64) (float64, error) {
	usage := &f.chain.transport.Usage().Calls
	longest := min(to-from+1, cmp.Or(f.info.Page, longestRange))
	for length := min(firstLogSample, longest); ; length = min(length*logSampleGrowth, longest) {
		before := usage.Load()
		batch, err := f.Fetch(ctx, source.Request{From: from, To: from + length - 1, Final: true})
		if err != nil {
			return 0, err
		}
		read, bytes := batch.Seal.Height-from+1, 0
		for _, record := range batch.Records {
			bytes += len(record.Data)
		}
		if read < length || length == longest || bytes >= usualRangeBytes/2 {
			return float64(usage.Load()-before) / float64(read), nil
		}
		// The next sample is as long as a range would be.
		longest = min(longest, length*usualRangeBytes/int64(bytes+1))
	}
}
