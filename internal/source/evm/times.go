package evm

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

var errTimeUnknown = errors.New("the block's time is not cached")

// A stamp is what a log may lack of its block.
type stamp struct {
	time time.Time
	hash hash
}

// fillTimes gives its block's time and hash to each record that came without either.
func (c *chain) fillTimes(ctx context.Context, r *reading) error {
	stamps := map[int64]stamp{}
	var missing []int64
	for _, record := range r.records {
		if !record.Time.IsZero() {
			continue
		}
		_, seen := stamps[record.Height]
		if seen {
			continue
		}
		known, ok := c.knownStamp(ctx, r, record.Height)
		stamps[record.Height] = known
		if !ok {
			missing = append(missing, record.Height)
		}
	}
	fetched, err := c.fetchStamps(ctx, missing, r.blocks)
	if err != nil {
		return err
	}
	for i, height := range missing {
		stamps[height] = fetched[i]
	}
	for i := range r.records {
		record := &r.records[i]
		if record.Time.IsZero() {
			block := stamps[record.Height]
			record.Time = block.time
			copy(record.Data[blockAt:txAt], block.hash[:])
		}
	}
	return nil
}

// knownStamp looks in the reading's headers, then in what other streams have read. The cache goes by hash, so no reorg can spoil it.
func (c *chain) knownStamp(ctx context.Context, r *reading, height int64) (stamp, bool) {
	h := r.headers[height]
	if h != nil {
		return stamp{h.Time.asTime(), h.Hash}, true
	}
	cached, err := c.times.Get(ctx, r.blocks[height], func() (time.Time, int, error) { return time.Time{}, 0, errTimeUnknown })
	return stamp{cached, r.blocks[height]}, err == nil
}

// fetchStamps reads headers in parallel batches. They must have the hashes that the logs named.
func (c *chain) fetchStamps(ctx context.Context, heights []int64, hashes map[int64]hash) ([]stamp, error) {
	stamps := make([]stamp, len(heights))
	group, ctx := source.NewGroup(ctx)
	group.SetLimit(c.cfg.Concurrency)
	rest := stamps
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
					logged, named := hashes[part[i]]
					if h.vacant || named && h.Hash != logged {
						return errMixedForks(part[i])
					}
					into[i] = stamp{h.Time.asTime(), h.Hash}
					_, _ = c.times.Get(ctx, h.Hash, func() (time.Time, int, error) { return into[i].time, 0, nil }) // only to store it
				}
				return nil
			})
		})
	}
	return stamps, group.Wait()
}
