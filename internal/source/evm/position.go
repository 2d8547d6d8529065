package evm

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	// numberingTrials is how many blocks are read whole, at most, to learn how a node numbers its logs.
	numberingTrials = 4
	// maxRenumbered ends a batch once so many of its blocks were read whole, so that a fetch stays short.
	maxRenumbered = 64
)

// numbering is what a node has shown of its logIndex. Most count through the block. Some restart in each
// transaction, or repeat an index, and only the whole block then tells a log's place, whatever the filter.
type numbering struct {
	turn *semaphore.Weighted // guards trials
	// trials counts the blocks that were read only to find out. One that settles it uses them all up.
	trials int
}

// A placedLog is a record with its origin, for sorting.
type placedLog struct {
	source.Raw
	origin
}

func compareLogs(a, b placedLog) int {
	return cmp.Or(cmp.Compare(a.Height, b.Height), cmp.Compare(a.txIndex, b.txIndex), cmp.Compare(a.Index, b.Index))
}

func (c *collector) placed(i int) placedLog { return placedLog{c.records[i], c.origins[i]} }

// rearrange rewrites the records and their origins together.
func (c *collector) rearrange(change func([]placedLog) []placedLog) {
	logs := make([]placedLog, len(c.records))
	for i := range logs {
		logs[i] = c.placed(i)
	}
	c.records, c.origins = c.records[:0], c.origins[:0]
	for _, l := range change(logs) {
		c.records, c.origins = append(c.records, l.Raw), append(c.origins, l.origin)
	}
}

// order sorts the records by block, transaction and index, and drops exact repeats.
func (c *collector) order() {
	for i := 1; i < len(c.records); i++ {
		if compareLogs(c.placed(i-1), c.placed(i)) >= 0 {
			c.rearrange(sortWithoutRepeats)
			return
		}
	}
}

// sortWithoutRepeats leaves different logs of one position in the order in which the node gave them.
func sortWithoutRepeats(logs []placedLog) []placedLog {
	slices.SortStableFunc(logs, compareLogs)
	kept := logs[:0]
	var atPosition map[string]bool
	for _, l := range logs {
		last := len(kept) - 1
		switch {
		case last < 0 || compareLogs(kept[last], l) != 0:
			atPosition = nil
		case bytes.Equal(kept[last].Data, l.Data), atPosition[string(l.Data)]:
			continue
		case atPosition == nil:
			atPosition = map[string]bool{string(kept[last].Data): true}
		default:
			atPosition[string(kept[last].Data)] = true
		}
		kept = append(kept, l)
	}
	return kept
}

func (c *collector) dropUnwanted() {
	c.rearrange(func(logs []placedLog) []placedLog {
		return slices.DeleteFunc(logs, func(l placedLog) bool { return l.unwanted })
	})
}

// numberWholeBlock keeps the node's indexes if no two are alike, and otherwise counts on through the repeats.
func (c *collector) numberWholeBlock() {
	seen := map[int64]bool{}
	for _, record := range c.records {
		if seen[record.Index] {
			countOn(c.records)
			return
		}
		seen[record.Index] = true
	}
	c.rearrange(func(logs []placedLog) []placedLog {
		slices.SortFunc(logs, func(a, b placedLog) int { return a.Compare(b.Position) })
		return logs
	})
}

// countOn raises each index that does not pass the one before it.
func countOn(records []source.Raw) {
	for i := 1; i < len(records); i++ {
		records[i].Index = max(records[i].Index, records[i-1].Index+1)
	}
}

// isDisputed reports whether the records of one block, between two places, show that the node's indexes are not their order.
func (c *collector) isDisputed(begin, end int) bool {
	for i := begin; i < end; i++ {
		if c.origins[i].unnumbered || i > begin && c.records[i].Index <= c.records[i-1].Index {
			return true
		}
	}
	return false
}

// number gives each record its place in its block.
func (r *reading) number(ctx context.Context) error {
	if err := r.tryNumbering(ctx); err != nil {
		return err
	}
	renumbered := 0
	for begin := 0; begin < len(r.records); {
		height, end := r.records[begin].Height, begin
		for end < len(r.records) && r.records[end].Height == height {
			end++
		}
		// The first transaction's logs have the same indexes either way.
		if r.isDisputed(begin, end) || r.node.misnumbers.Load() && r.origins[end-1].txIndex > 0 {
			if _, err := r.renumber(ctx, height); err != nil {
				return err
			}
			_, end = r.within(height)
			renumbered++
		}
		if renumbered == maxRenumbered {
			return r.endAt(ctx, height)
		}
		begin = end
	}
	return nil
}

// tryNumbering reads a few blocks whole, since a stream's own logs may never show that their indexes restart.
// Other readings wait for the outcome.
func (r *reading) tryNumbering(ctx context.Context) error {
	numbering := &r.node.numbering
	if err := numbering.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer numbering.turn.Release(1)
	for i := 0; i < len(r.records) && numbering.trials < numberingTrials; i++ {
		if r.origins[i].txIndex == 0 {
			continue
		}
		height := r.records[i].Height
		settled, err := r.renumber(ctx, height)
		if err != nil {
			return err
		}
		numbering.trials++
		if settled {
			numbering.trials = numberingTrials
		}
		_, end := r.within(height)
		i = end - 1
	}
	return nil
}

// renumber takes a block's records from the whole block, and reports whether that showed how the node numbers logs.
// Where the whole block is not to be had, the records at hand are put in order.
func (r *reading) renumber(ctx context.Context, height int64) (settled bool, err error) {
	b, err := r.look(ctx, height)
	if err != nil {
		return false, err
	}
	begin, end := r.within(height)
	own := r.records[begin:end]
	if !b.whole || len(b.records) < len(own) {
		r.guessedPlaces = r.guessedPlaces || r.isDisputed(begin, end)
		countOn(own)
		return false, nil
	}
	changed := !slices.EqualFunc(own, b.records, func(a, b source.Raw) bool { return a.Index == b.Index })
	settled = len(own) == len(b.records) && (changed || r.origins[end-1].txIndex > b.firstTx)
	if settled && !r.adopted[height] {
		r.node.misnumbers.Store(changed)
	}
	r.adopt(b)
	return settled, nil
}
