package streams

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// aheadGrowth is how much longer a read is than the last, until the node gives a short answer.
const aheadGrowth = 4

// A readAhead asks the node for the addresses that no donor has. A walk's ranges are as short as the donors are dense,
// so a quiet address would cost as many calls as all the others did. It is therefore read in longer ranges, which are handed out in parts.
type readAhead struct {
	fetcher source.Fetcher
	info    source.Info
	ceiling source.Ceiling

	mu    sync.Mutex // guards the rest, and the spans of the reads
	reads []*read
	// length is that of the next read, unless the ceiling is lower.
	length int64
}

// A read is one fetch. Its batch and err are set once done is closed.
type read struct {
	span
	done  chan struct{}
	batch source.Batch
	err   error
}

// fetch returns a prefix of some final heights, and may read on up to limit. Only the two ends of a read have hashes.
func (a *readAhead) fetch(ctx context.Context, asked span, limit int64) (source.Batch, error) {
	for {
		r, isNew := a.claim(asked, limit)
		if isNew {
			if err := a.run(ctx, r); err != nil {
				return source.Batch{}, err
			}
		}
		select {
		case <-r.done:
		case <-ctx.Done():
			return source.Batch{}, ctx.Err()
		}
		if r.err == nil && asked.from <= r.batch.Seal.Height {
			return part(r.batch, asked), nil
		}
	}
}

// claim returns the read that has the first of some heights, and whether the caller is to run it.
func (a *readAhead) claim(asked span, limit int64) (r *read, isNew bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	to := min(max(asked.to, asked.from+a.ceiling.Cap(a.length)-1), limit)
	if a.info.Page > 0 {
		to = min(to, asked.from-asked.from%a.info.Page+a.info.Page-1)
	}
	// The first part of a read is asked for again only if that was refused, as after a broken link.
	a.reads = slices.DeleteFunc(a.reads, func(other *read) bool { return other.from == asked.from })
	for _, other := range a.reads {
		if other.from > asked.from {
			to = min(to, other.from-1)
		} else if other.to >= asked.from {
			return other, false
		}
	}
	r = &read{span: span{asked.from, to}, done: make(chan struct{}), err: errors.New("the read has not ended")}
	a.reads = append(a.reads, r)
	return r, true
}

func (a *readAhead) run(ctx context.Context, r *read) error {
	defer close(r.done)
	var meter source.Meter
	defer a.settle(r, &meter)
	request := source.Request{From: r.from, To: r.to, Final: true}
	batch, err := a.fetcher.Fetch(source.WithMeter(ctx, &meter), request)
	if err == nil {
		err = batch.Validate(request, a.info)
	}
	r.batch, r.err = batch, err
	return err
}

// settle learns from a read that has ended, and frees the heights that it did not get.
func (a *readAhead) settle(r *read, meter *source.Meter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.err != nil {
		a.reads = slices.DeleteFunc(a.reads, func(other *read) bool { return other == r })
		return
	}
	isShort := r.batch.Seal.Height < r.to
	r.to = r.batch.Seal.Height
	switch {
	case meter.Cost().Slowest > targetWork:
		a.ceiling.Guess(r.length() / 2)
	case isShort:
		a.ceiling.Guess(r.length())
	default:
		a.ceiling.Passed(r.length())
		a.length = min(max(a.length, aheadGrowth*r.length()), longestSpan)
	}
}

// forget drops the reads that end at or below a height.
func (a *readAhead) forget(through int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reads = slices.DeleteFunc(a.reads, func(r *read) bool { return r.to <= through })
}

// part returns the part of a batch in some heights, the first of which it has.
func part(batch source.Batch, heights span) source.Batch {
	if heights.from > batch.From {
		batch.From, batch.Parent = heights.from, ""
	}
	if heights.to < batch.Seal.Height {
		batch.Seal = source.Seal{Height: heights.to}
	}
	first, end := store.Heights(batch.From, batch.Seal.Height).Within(batch.Records)
	batch.Records = batch.Records[first:end:end]
	return batch
}
