package evm

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

var errTimeUnknown = errors.New("the block's time is not cached")

// fillTimes gives its block's time to each record that came without.
func (c *chain) fillTimes(ctx context.Context, r *reading) error {
	times := map[int64]time.Time{}
	var missing []int64
	for _, record := range r.records {
		if !record.Time.IsZero() {
			continue
		}
		if _, seen := times[record.Height]; !seen {
			known, ok := c.knownTime(ctx, r, record.Height)
			if times[record.Height] = known; !ok {
				missing = append(missing, record.Height)
			}
		}
	}
	fetched, err := c.fetchTimes(ctx, missing, r.blocks)
	if err != nil {
		return err
	}
	for i, height := range missing {
		times[height] = fetched[i]
	}
	for i := range r.records {
		if record := &r.records[i]; record.Time.IsZero() {
			record.Time = times[record.Height]
		}
	}
	return nil
}

// knownTime looks in the reading's headers, then in what other streams have read. The cache goes by hash, so no reorg can spoil it.
func (c *chain) knownTime(ctx context.Context, r *reading, height int64) (time.Time, bool) {
	if h := r.headers[height]; h != nil {
		return h.Time.asTime(), true
	}
	cached, err := c.times.Get(ctx, r.blocks[height], func() (time.Time, int, error) { return time.Time{}, 0, errTimeUnknown })
	return cached, err == nil
}

// fetchTimes reads headers in parallel batches. They must have the hashes that the logs named.
func (c *chain) fetchTimes(ctx context.Context, heights []int64, hashes map[int64]hash) ([]time.Time, error) {
	times := make([]time.Time, len(heights))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.cfg.Concurrency)
	rest := times
	for part := range slices.Chunk(heights, int(c.BatchSize)) {
		into := rest[:len(part)]
		rest = rest[len(part):]
		group.Go(func() error {
			return c.try(ctx, func(n *node) error {
				headers, err := n.headers(ctx, part...)
				if err != nil {
					return err
				}
				for i, h := range headers {
					if h.Hash != hashes[part[i]] {
						return errMixedForks(part[i])
					}
					into[i] = h.Time.asTime()
					_, _ = c.times.Get(ctx, h.Hash, func() (time.Time, int, error) { return into[i], 0, nil }) // only to store it
				}
				return nil
			})
		})
	}
	return times, group.Wait()
}
