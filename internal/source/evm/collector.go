package evm

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
)

// maxCollected leaves room above the size that the pipeline aims for, since passing it wastes a download.
const maxCollected = 2 * source.MaxBatchBytes

// An overflow ends the reading of a range that holds too much. What was read is
// no prefix to keep, because nodes do not always send logs in order.
type overflow struct{ height int64 }

func (o *overflow) Error() string {
	return fmt.Sprintf("the logs up to block %d fill a batch", o.height)
}

// A collector turns answers into raw records as they arrive.
type collector struct {
	from, to int64
	emitters emitters
	topics   topicFilter

	records []source.Raw
	// expected is the room to make for records, once the answer has begun.
	expected int
	// blocks holds the hash of each block that the answers had a log of, wanted or not.
	blocks map[int64]hash
	bytes  int
	// arena is where the data of the next records goes.
	arena []byte
	log   eventLog
}

// UnmarshalJSONFrom reads an array of logs.
func (c *collector) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	c.records = slices.Grow(c.records, max(c.expected-len(c.records), 0))
	return readEach(dec, '[', func() error {
		if err := c.log.read(dec); err != nil || c.log.removed {
			return err
		}
		return c.add(&c.log)
	})
}

func (c *collector) add(l *eventLog) error {
	height := int64(l.height)
	if height < c.from || height > c.to {
		return fmt.Errorf("asked for blocks %d to %d, the node gave a log of block %d", c.from, c.to, height)
	}
	if known, seen := c.blocks[height]; !seen {
		c.blocks[height] = l.block
	} else if known != l.block {
		return errMixedForks(height)
	}
	if !c.topics.matches(l.topics) || !c.emitters.include(l.address, height) {
		return nil
	}
	size := l.storedSize()
	if c.bytes += size; c.bytes > maxCollected && c.to > c.from {
		return &overflow{height}
	}
	if cap(c.arena) < size {
		c.arena = make([]byte, 0, max(size, min(c.bytes, 128<<10)))
	}
	stored := l.appendStored(c.arena)
	c.arena = stored[size:]
	record := source.Raw{Position: source.Position{Height: height, Index: int64(l.index)}, Data: stored[:size:size]}
	if l.time > 0 {
		record.Time = l.time.asTime()
	}
	c.records = append(c.records, record)
	return nil
}

func (q quantity) asTime() time.Time { return time.Unix(int64(q), 0).UTC() }

func errMixedForks(height int64) error {
	return fmt.Errorf("the node's answers hold two versions of block %d", height)
}

// order sorts the records, and drops exact repeats.
func (c *collector) order() (err error) {
	slices.SortFunc(c.records, func(a, b source.Raw) int { return a.Compare(b.Position) })
	c.records = slices.CompactFunc(c.records, func(a, b source.Raw) bool {
		if a.Position == b.Position && !bytes.Equal(a.Data, b.Data) {
			err = fmt.Errorf("the node gave two different logs with index %d in block %d", a.Index, a.Height)
		}
		return a.Position == b.Position
	})
	return err
}

// receipts collects from the answer of eth_getBlockReceipts.
type receipts struct{ logs *collector }

func (r *receipts) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	return readEach(dec, '[', func() error {
		return readEach(dec, '{', func() error {
			name, err := dec.ReadValue()
			if err != nil {
				return err
			}
			if string(name) != `"logs"` {
				return dec.SkipValue()
			}
			return r.logs.UnmarshalJSONFrom(dec)
		})
	})
}
