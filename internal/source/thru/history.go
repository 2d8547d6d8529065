package thru

import (
	"context"
	"fmt"
	"strings"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	// maxFilterLength leaves room, in the node's 4096 characters, for the conditions that every listing has.
	maxFilterLength = 3900
	// settledSlots is how far below a cursor that a node has shown a range may be listed without asking for the cursor again.
	settledSlots = 10_000
)

// An item is a listed event or transaction.
type item interface {
	height() int64
	size() int
}

// A lister reads one kind of item.
type lister[T item] struct {
	// programs are those whose items are listed.
	programs programList
	// list returns a page of the items from one slot through another.
	list func(ctx context.Context, n *node, programs programList, from, to int64, page *pb.PageRequest) ([]T, *pb.PageResponse, error)
	// records gives the raw records of whole slots.
	records func(ctx context.Context, n *node, items []T) (recordsByProgram, error)
}

// readFilter takes the user's filter, and adds it to a fetch key.
func (s *selection) readFilter(at config.Section, fetchKey string) (string, error) {
	s.userFilter = strings.TrimSpace(at.Text())
	switch {
	case s.userFilter == "":
		return fetchKey, nil
	case len(s.userFilter) > maxFilterLength:
		return "", at.Errorf("is longer than the %d characters that a node takes", maxFilterLength)
	}
	return fetchKey + " where " + s.userFilter, nil
}

// fetchSlots believes a listing only as far as the same node had shown itself complete beforehand.
func fetchSlots[T item](ctx context.Context, c *chain, lister lister[T], request source.Request) (source.Shared, error) {
	l := &slotListing[T]{lister: lister, from: request.From, through: request.From - 1, pageSize: c.pageSize}
	batch := source.Batch{From: request.From}
	var records recordsByProgram
	err := c.try(ctx, func(n *node) (err error) {
		at := n.lastCursor()
		settled := request.To <= at.complete-settledSlots
		if !settled {
			if at, err = n.recentCursor(ctx, 0); err != nil {
				return err
			}
		}
		if needed := max(request.From, l.through); at.complete < needed {
			return lagging(at.complete, needed)
		}
		if err := l.extend(ctx, n, min(request.To, at.complete)); err != nil {
			return err
		}
		newest, err := n.newestBlock(ctx, l.through)
		if err != nil {
			return err
		}
		// The last slot may have no block. Or the URL leads to another node by now, which has stored less.
		if settled && newest.slot < l.through {
			if err := n.hasStored(ctx, l.through+settledSlots); err != nil {
				l.restart()
				return err
			}
		}
		if err := l.confirm(ctx, n, newest); err != nil {
			return err
		}
		batch.Seal = newest.seal(l.through)
		records, err = lister.records(ctx, n, l.items)
		return err
	})
	if err != nil {
		return source.Shared{}, err
	}
	return records.shared(lister.programs, batch), nil
}

// A slotListing keeps its whole slots from one attempt to the next, so that a failed page costs little.
type slotListing[T item] struct {
	lister   lister[T]
	from     int64
	pageSize uint32
	// items are all those through the slot `through`, and bytes is their size.
	items   []T
	through int64
	bytes   int
}

// extend lists on through the slot `to`, or until the batch is full.
func (l *slotListing[T]) extend(ctx context.Context, n *node, to int64) error {
	if l.full() || l.through >= to {
		return nil
	}
	first := l.through + 1
	if first < n.retained.Load() {
		if err := n.retains(ctx, first); err != nil {
			return err
		}
	}
	page := &pb.PageRequest{PageSize: new(l.pageSize), OrderBy: new("slot asc")}
	var open []T // of the slot in which the last page ended
	err := eachPage(page, func() (*pb.PageResponse, bool, error) {
		items, next, err := l.lister.list(ctx, n, l.lister.programs, first, to, page)
		if err == nil {
			open, err = l.add(append(open, items...), to, next.GetNextPageToken() == "")
		}
		return next, l.full(), err
	})
	if notRetained(err) {
		return errExpired(l.through + 1)
	}
	if tooLarge(err) {
		l.pageSize = max(l.pageSize/4, 1)
	}
	return err
}

// add takes in the whole slots among some items, and returns the rest. The last page of a listing ends every slot through `to`.
func (l *slotListing[T]) add(items []T, to int64, last bool) (open []T, err error) {
	through, whole := l.through, 0
	for i, item := range items {
		slot := item.height()
		if slot <= through || slot > to {
			l.restart() // what seemed whole may not be
			return nil, fmt.Errorf("the node listed a record of slot %d out of order, or against the filter", slot)
		}
		if slot-1 > through {
			through, whole = slot-1, i
		}
	}
	if last {
		through, whole = to, len(items)
	}
	for _, item := range items[:whole] {
		l.bytes += item.size()
	}
	l.items, l.through = append(l.items, items[:whole]...), through
	return items[whole:], nil
}

// confirm makes sure that the first slot had not expired by the time it was listed, unless an item or a block shows that.
func (l *slotListing[T]) confirm(ctx context.Context, n *node, newest block) error {
	if len(l.items) > 0 && l.items[0].height() == l.from || newest != noBlock && newest.slot <= l.from {
		return nil
	}
	err := n.retains(ctx, l.from)
	if err != nil {
		l.restart()
	}
	return err
}

func (l *slotListing[T]) restart() { l.items, l.through, l.bytes = nil, l.from-1, 0 }

func (l *slotListing[T]) full() bool { return l.bytes >= source.MaxBatchBytes }
