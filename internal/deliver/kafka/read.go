package kafka

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Keys reads each partition up to its present end. It passes over the records of other producers.
func (t *Topic) Keys(ctx context.Context, each func(keys [][]byte) error) error {
	for number := range t.state.Partitions {
		if err := t.readPartition(ctx, int32(number), each); err != nil {
			return explain(t.cfg, "reading the topic "+t.name, err)
		}
	}
	return nil
}

func (t *Topic) readPartition(ctx context.Context, number int32, each func(keys [][]byte) error) error {
	p := partition{client: t.client, topic: t.name, number: number}
	var err error
	p.layout, err = describe(ctx, t.client, t.name)
	if err != nil {
		return err
	}
	if int(number) >= len(p.leaders) {
		return kerr.UnknownTopicOrPartition
	}
	offset, err := p.offset(ctx, earliest)
	if err != nil {
		return err
	}
	end, err := p.offset(ctx, latest)
	if err != nil {
		return err
	}
	// Even an empty partition is read, so that a user who may not read learns of that at once, and not at the first rebuild.
	for {
		records, next, err := p.fetch(ctx, offset)
		if err != nil {
			return err
		}
		if err := each(keysOf(records)); err != nil {
			return err
		}
		// Compaction may have left nothing between the last record and the end.
		if next >= end || next == offset {
			return nil
		}
		offset = next
	}
}

// partitionsInUse is for a sink without a stored state, such as one that was renamed or pruned, whose topic may have gained partitions.
// It returns the highest number of partitions that keeps the first keys of each partition where they are.
func (t *Topic) partitionsInUse(ctx context.Context, l layout) (int, error) {
	murmur2 := kgo.StickyKeyPartitioner(nil).ForTopic(t.name)
	var counts []int
	for count := len(l.leaders); count > 0; count-- {
		counts = append(counts, count)
	}
	for number := 0; number < len(l.leaders) && len(counts) > 1; number++ {
		p := partition{client: t.client, topic: t.name, number: int32(number), layout: l}
		first, err := p.offset(ctx, earliest)
		if err != nil {
			return 0, err
		}
		records, _, err := p.fetch(ctx, first)
		if err != nil {
			return 0, err
		}
		for _, key := range keysOf(records) {
			counts = slices.DeleteFunc(counts, func(count int) bool { return murmur2.Partition(&kgo.Record{Key: key}, count) != number })
		}
	}
	if len(counts) == 0 {
		return len(l.leaders), nil // the records were copied here by another rule
	}
	return counts[0], nil
}

// keysOf returns, once each, the keys whose last record is a row that indexerd wrote.
func keysOf(records []*kgo.Record) (keys [][]byte) {
	seen := make(map[string]bool, len(records))
	for _, r := range slices.Backward(records) {
		isOurs := slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == streamHeader })
		if isOurs && r.Value != nil && !seen[string(r.Key)] {
			keys = append(keys, r.Key)
		}
		seen[string(r.Key)] = true
	}
	slices.Reverse(keys)
	return keys
}

// A partition is read by plain requests, since a consumer cannot tell the end of a compacted partition from a slow broker.
type partition struct {
	client *kgo.Client
	topic  string
	number int32
	layout
}

// The times that stand for the ends of a partition.
const (
	earliest = -2
	latest   = -1
)

func (p partition) offset(ctx context.Context, time int64) (int64, error) {
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition = p.number
	wanted.Timestamp = time
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, p.client)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, errNoAnswer
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

// fetch returns some records from an offset on, and the offset that follows them. It does not wait for new ones.
func (p partition) fetch(ctx context.Context, offset int64) (records []*kgo.Record, next int64, err error) {
	const fetchBytes = 1 << 20
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition = p.number
	wanted.FetchOffset = offset
	wanted.PartitionMaxBytes = fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: p.id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, p.client.Broker(int(p.leaders[p.number])))
	if err != nil {
		return nil, 0, err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return nil, 0, err
	}
	// A broker that holds a client to a quota answers with no partition, and the client pauses before its next request.
	if len(response.Topics) == 0 && response.ThrottleMillis > 0 {
		return p.fetch(ctx, offset)
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, 0, errNoAnswer
	}
	options := kgo.ProcessFetchPartitionOpts{Offset: offset, Topic: p.topic, Partition: p.number}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return fetched.Records, next, fetched.Err
}
