package evm

import (
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
)

// maxCollected leaves room above the size that the pipeline aims for, since passing it wastes a download.
const maxCollected = 2 * source.MaxBatchBytes

// A narrower says that a range cannot be read at once, and is to be asked for again in a smaller part.
type narrower struct {
	reason string
	// blocks is how many are likely to fit, or 0 if that is not known.
	blocks int64
}

func (n *narrower) Error() string { return n.reason }

// A collector turns answers into raw records as they arrive.
type collector struct {
	from, to int64
	scope
	// keepsAll keeps the logs outside the scope too, which the numbering of a whole block needs.
	keepsAll bool

	records []source.Raw
	// origins has an entry for each record.
	origins []origin
	// expected is the room to make for records, once the answer has begun.
	expected int
	// blocks holds the hash of each block that the answers had a log of, wanted or not.
	blocks map[int64]hash
	bytes  int
	// arena is where the data of the next records goes.
	arena []byte
	log   eventLog
}

// An origin is what the numbering of logs needs beside their records.
type origin struct {
	txIndex int64
	// unnumbered says that the node gave no logIndex, so that the record's index is a guess.
	unnumbered bool
	unwanted   bool
}

func newCollector(from, to int64, wanted scope) collector {
	return collector{from: from, to: to, scope: wanted, blocks: map[int64]hash{}}
}

// add takes the log that was just read, and returns its height.
func (c *collector) add() (int64, error) {
	l := &c.log
	height := int64(l.height.value)
	switch {
	case !l.height.known && c.from == c.to:
		height = c.from
	case !l.height.known:
		return 0, &narrower{reason: "the node gave a log without its block's number"}
	case height < c.from || height > c.to:
		return 0, fmt.Errorf("%w: asked for blocks %d to %d, it gave a log of block %d", errStrayLog, c.from, c.to, height)
	}
	if err := c.noteBlock(height, l.block); err != nil {
		return 0, err
	}
	wanted := c.includes(l, height)
	if !wanted && !c.keepsAll {
		return height, nil
	}
	size := l.storedSize()
	c.bytes += size
	if c.bytes > maxCollected && c.to > c.from {
		// What was read is no prefix to keep, because nodes do not always send logs in order.
		return 0, &narrower{fmt.Sprintf("the logs up to block %d fill a batch", height), max(height-c.from, 1)}
	}
	if cap(c.arena) < size {
		c.arena = make([]byte, 0, max(size, min(c.bytes, 128<<10)))
	}
	stored := l.appendStored(c.arena)
	c.arena = stored[size:]
	record := source.Raw{Position: source.Position{Height: height, Index: int64(l.index.value)}, Data: stored[:size:size]}
	last := len(c.records) - 1
	if !l.index.known && last >= 0 && c.records[last].Height == height {
		record.Index = c.records[last].Index + 1
	}
	// A record without a time gets its block's header, which also has the hash.
	if l.time.value > 0 && l.block != (hash{}) {
		record.Time = l.time.asTime()
	}
	c.records = append(c.records, record)
	c.origins = append(c.origins, origin{txIndex: int64(l.txIndex.value), unnumbered: !l.index.known, unwanted: !wanted})
	return height, nil
}

var errStrayLog = errors.New("the node does not keep to the query")

func (c *collector) noteBlock(height int64, block hash) error {
	known, seen := c.blocks[height]
	switch {
	case block == hash{}, known == block:
	case seen:
		return errMixedForks(height)
	default:
		c.blocks[height] = block
	}
	return nil
}

var errTwoVersions = errors.New("the node's answers hold two versions")

func errMixedForks(height int64) error {
	return fmt.Errorf("%w of block %d", errTwoVersions, height)
}

// within returns where a block's records begin and end, once they are in order.
func (c *collector) within(height int64) (begin, end int) {
	begin = sort.Search(len(c.records), func(i int) bool { return c.records[i].Height >= height })
	end = sort.Search(len(c.records), func(i int) bool { return c.records[i].Height > height })
	return begin, end
}

// count returns how many records a block has, once they are in order.
func (c *collector) count(height int64) int {
	begin, end := c.within(height)
	return end - begin
}

// replace puts another collector's records in the place of a block's.
func (c *collector) replace(height int64, other *collector) {
	begin, end := c.within(height)
	c.records = slices.Replace(c.records, begin, end, other.records...)
	c.origins = slices.Replace(c.origins, begin, end, other.origins...)
}

// An answer passes the logs of one query to a collector, and measures them, wanted or not.
type answer struct {
	into *collector
	// count is 0 for an empty answer, and the other fields then mean nothing.
	count int
	// first and last are the lowest and highest blocks with a log, and inFirst and inLast count their logs.
	first, last     int64
	inFirst, inLast int
	// witness is a log of the first block, unless none of its logs was readable.
	witness *witness
}

// UnmarshalJSONFrom reads an array of logs.
func (a *answer) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	c := a.into
	*a = answer{into: c}
	room := max(c.expected-len(c.records), 0)
	c.records, c.origins = slices.Grow(c.records, room), slices.Grow(c.origins, room)
	return a.readLogs(dec)
}

func (a *answer) readLogs(dec *jsontext.Decoder) error {
	c := a.into
	return readEach(dec, '[', func() error {
		if dec.PeekKind() == 'n' {
			return dec.SkipValue()
		}
		err := c.log.read(dec)
		if err != nil || c.log.removed {
			return err
		}
		height, err := c.add()
		if err == nil {
			a.measure(&c.log, height)
		}
		return err
	})
}

func (a *answer) measure(l *eventLog, height int64) {
	if a.count == 0 || height < a.first {
		a.first, a.inFirst, a.witness = height, 0, nil
	}
	if a.count == 0 || height > a.last {
		a.last, a.inLast = height, 0
	}
	a.count++
	if height == a.last {
		a.inLast++
	}
	if height == a.first {
		a.inFirst++
	}
	if height == a.first && a.witness == nil && l.flaw == "" {
		a.witness = witnessOf(l, height)
	}
}

// receipts is the answer of eth_getBlockReceipts.
type receipts struct {
	logs answer
	// given is false for a null.
	given bool
	count int
}

func (r *receipts) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*r = receipts{logs: answer{into: r.logs.into}, given: dec.PeekKind() != 'n'}
	return readEach(dec, '[', func() error {
		if dec.PeekKind() != 'n' {
			r.count++
		}
		return readEach(dec, '{', func() error { return r.readMember(dec) })
	})
}

func (r *receipts) readMember(dec *jsontext.Decoder) error {
	name, err := dec.ReadValue()
	if err != nil {
		return err
	}
	switch string(name) {
	case `"logs"`:
		return r.logs.readLogs(dec)
	case `"blockHash"`:
		text, err := dec.ReadValue()
		var block hash
		if err != nil || block.UnmarshalJSON(text) != nil {
			return err
		}
		return r.logs.into.noteBlock(r.logs.into.from, block)
	}
	return dec.SkipValue()
}
