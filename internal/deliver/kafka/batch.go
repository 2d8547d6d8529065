package kafka

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/indexerd/indexerd/internal/deliver"
)

// A batch has the records of one Send, ordered by partition. The client encodes one partition after another,
// which is much faster when a partition's bytes lie together.
type batch struct {
	records []kgo.Record
	bytes   []byte
}

// spareBatches lets busy sinks use their buffers again, and idle ones hold none.
var spareBatches = sync.Pool{New: func() any { return &batch{} }}

// An extent counts records and bytes: the size of a partition in a batch, or an offset into the batch.
type extent struct{ records, bytes int }

// fill copies records into the batch, and keeps the order within each partition. The copies are otherwise like blank.
func (b *batch) fill(records []deliver.Record, partitions int, blank kgo.Record) []*kgo.Record {
	partitionOf, sizes := divide(records, partitions)
	// next is where each partition's next record goes.
	next := make([]extent, partitions)
	var total extent
	for partition, size := range sizes {
		next[partition] = total
		total.records += size.records
		total.bytes += size.bytes
	}
	b.records = slices.Grow(b.records[:0], total.records)[:total.records]
	b.bytes = slices.Grow(b.bytes[:0], total.bytes)[:total.bytes]

	copies := make([]*kgo.Record, len(records))
	for i, r := range records {
		at := &next[partitionOf[i]]
		copied := &b.records[at.records]
		*copied = blank
		copied.Partition = int32(partitionOf[i])
		copied.Key = b.put(at, r.Key)
		copied.Value = b.put(at, r.Value)
		copies[at.records] = copied
		at.records++
	}
	return copies
}

// put copies a key or a value to the offset at.bytes, and advances that offset. A tombstone's value stays nil.
func (b *batch) put(at *extent, data []byte) []byte {
	if data == nil {
		return nil
	}
	start := at.bytes
	at.bytes += copy(b.bytes[start:], data)
	return b.bytes[start:at.bytes]
}

// divide hashes keys with murmur2, as Kafka's own producer does. It returns each record's partition, and what each partition gets.
func divide(records []deliver.Record, partitions int) (partitionOf []int, sizes []extent) {
	partitionOf = make([]int, len(records))
	sizes = make([]extent, partitions)
	murmur2 := kgo.StickyKeyPartitioner(nil).ForTopic("")
	keyed := &kgo.Record{}
	for i, r := range records {
		keyed.Key = r.Key
		partition := murmur2.Partition(keyed, partitions)
		partitionOf[i] = partition
		sizes[partition].records++
		sizes[partition].bytes += len(r.Key) + len(r.Value)
	}
	return partitionOf, sizes
}
