package thru

import (
	"context"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// A gapCloser runs a mirror's reconciliations, and makes no request while none is due.
type gapCloser struct {
	*mirror
	// windows are those of the last whole listing, and listed is the cursor at which the last listing began.
	windows []window
	listed  cursor
	looked  time.Time
	// rested is when a listing that cannot close the gap may next be made, and archiveDue when a refused one is, unless zero.
	rested, archiveDue time.Time
}

// run begins with a listing at a cursor that has just been read.
func (g *gapCloser) run(ctx context.Context, at cursor) error {
	g.looked = time.Now()
	if err := g.list(ctx, at); err != nil {
		return err
	}
	for {
		if err := source.Sleep(ctx, g.poll); err != nil {
			return err
		}
		if err := g.step(ctx); err != nil {
			return err
		}
	}
}

func (g *gapCloser) step(ctx context.Context) error {
	if err := g.adopt(ctx); err != nil {
		return err
	}
	at, due, err := g.listingIsDue(ctx)
	if err != nil {
		return err
	}
	// A subscription that works has been checked to be on this chain.
	subscribed := at.complete >= g.current().gap
	if due && !subscribed || time.Since(g.looked) > evidenceAge {
		at, err = g.look(ctx)
		if err != nil {
			return err
		}
		g.looked = time.Now()
	}
	if due {
		return g.list(ctx, at)
	}
	return g.readArrivals(ctx)
}

// listingIsDue also returns a recent cursor, if a listing is due.
func (g *gapCloser) listingIsDue(ctx context.Context) (at cursor, due bool, err error) {
	now, rested := g.current(), time.Now().After(g.rested)
	retryArchive := !g.archiveDue.IsZero() && time.Now().After(g.archiveDue)
	if !retryArchive && (now.closed || now.gap == openEnded && !rested) {
		return at, false, nil
	}
	if retryArchive {
		g.windows = nil
	}
	at, err = g.recentCursor(ctx)
	// Until one listing can close the gap, occasional ones keep the table moving without the stream.
	moves := rested && at.stored > max(g.listed.stored, g.reachedSlot())
	return at, retryArchive || at.complete >= now.gap || moves, err
}

func (g *gapCloser) list(ctx context.Context, at cursor) error {
	began, before := time.Now(), g.current()
	closes := at.complete >= before.gap
	until, reached := lastKey, at.complete
	if closes && g.windows != nil {
		until = g.listedBefore(before.gap)
	}
	if until != lastKey {
		reached = before.gap
	}
	if until != "" {
		r, err := g.reconcile(ctx, at.stored, until)
		if err != nil {
			return err
		}
		if until == lastKey {
			g.windows = r.windows
		}
		g.archiveDue = time.Time{}
		if r.withoutArchive {
			g.archiveDue = time.Now().Add(archiveRetry)
		}
	}
	if err := g.finishArrivals(ctx, at); err != nil {
		return err
	}
	// A chain that is shorter than the safety margin has been listed all the same.
	if err := g.advance(ctx, nil, max(reached, 0)); err != nil {
		return err
	}
	g.listed, g.rested = at, time.Now().Add(2*time.Second+4*time.Since(began))
	g.update(func(c *coverage) { c.closed = closes && c.subscription == before.subscription })
	return nil
}

// listedBefore returns the address through which the last listing was made too early to cover a gap.
// The node's lists usually pass the gap while the first listing is under way, so only its first pages need repeating.
func (g *gapCloser) listedBefore(gap int64) (until string) {
	for _, w := range g.windows {
		if w.asOf.complete < gap {
			until = max(until, w.last)
		}
	}
	return until
}
