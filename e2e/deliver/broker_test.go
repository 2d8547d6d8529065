package deliver

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/indexerd/indexerd/internal/testkit"
)

// A broker is a fake Kafka cluster at ${BROKERS}.
type broker struct {
	*kfake.Cluster
	w *world
	// client has what a consumer needs to connect.
	client []kgo.Opt
}

func (w *world) startBroker(options ...kfake.Opt) *broker {
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(2), kfake.DefaultNumPartitions(3)}, options...)...)
	must(w.t, err)
	w.t.Cleanup(cluster.Close)
	w.Env = append(w.Env, "BROKERS="+strings.Join(cluster.ListenAddrs(), ","))
	return &broker{Cluster: cluster, w: w}
}

func bus(keys string) string {
	return `sinks: {bus: {type: kafka, brokers: "${BROKERS}", topic: "chain.{stream}", ` + keys + "}}\n"
}

// records returns all that a topic holds.
func (b *broker) records(topic string) (records []*kgo.Record) {
	ends := map[int32]int64{}
	starts := map[int32]kgo.Offset{}
	for _, p := range b.PartitionInfos(topic) {
		if p.HighWatermark > 0 {
			ends[p.Partition] = p.HighWatermark
			starts[p.Partition] = kgo.NewOffset().AtStart()
		}
	}
	if len(ends) == 0 {
		return nil
	}
	client, err := kgo.NewClient(append(b.client,
		kgo.SeedBrokers(b.ListenAddrs()...), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts}))...)
	must(b.w.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.w.t.Context(), time.Minute)
	defer cancel()
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		must(b.w.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			records = append(records, r)
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	return records
}

// compacted returns some columns of the rows that compaction would leave in a stream's topic, as testkit.Rows spells them.
// It also checks that each record's key is made of its row's columns.
func (b *broker) compacted(stream, columns string) (rows []string) {
	type slot struct {
		partition int32
		key       string
	}
	last := map[slot][]byte{}
	for _, r := range b.records("chain." + stream) {
		last[slot{r.Partition, string(r.Key)}] = r.Value
	}
	for s, value := range last {
		if value == nil {
			continue
		}
		var key, row map[string]json.RawMessage
		must(b.w.t, json.Unmarshal([]byte(s.key), &key))
		must(b.w.t, json.Unmarshal(value, &row))
		for name := range key {
			if string(key[name]) != string(row[name]) {
				b.w.t.Fatalf("the key %s has the row %s", s.key, value)
			}
		}
		var texts []string
		for name := range strings.SplitSeq(columns, ", ") {
			texts = append(texts, strings.Trim(strings.TrimPrefix(string(row[name]), "null"), `"`))
		}
		rows = append(rows, strings.Join(texts, "|"))
	}
	slices.Sort(rows)
	return rows
}

func (b *broker) table(stream, columns string) []string {
	return slices.Sorted(slices.Values(b.w.TryRows("SELECT " + columns + " FROM " + stream)))
}

// expect compares a topic with its table, which has to have some number of rows, or any if that is negative.
func (b *broker) expect(stream, columns string, rows int) {
	b.w.t.Helper()
	got, want := b.compacted(stream, columns), b.table(stream, columns)
	if rows >= 0 && len(want) != rows || rows < 0 && len(want) == 0 {
		b.w.t.Fatalf("the table %s has %d rows, not %d", stream, len(want), rows)
	}
	if !slices.Equal(got, want) {
		b.w.t.Fatalf("the topic of %s has %d rows, and the table %d; only the topic has %.300s, and only the table %.300s",
			stream, len(got), len(want), fmt.Sprint(without(got, want)), fmt.Sprint(without(want, got)))
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(row string) bool { return slices.Contains(some, row) })
}

// await waits until a table has some number of rows, and its topic the same rows.
func (b *broker) await(stream, columns string, rows int) {
	b.w.t.Helper()
	testkit.Eventually(b.w.t, fmt.Sprintf("%s and its topic to have the same %d rows", stream, rows), func() bool {
		want := b.table(stream, columns)
		return len(want) == rows && slices.Equal(b.compacted(stream, columns), want)
	})
}

// murmur2 is the hash by which Kafka's own producer picks a partition.
func murmur2(data []byte) uint32 {
	const m = 0x5bd1e995
	h := 0x9747b28c ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	for i, c := range data {
		h ^= uint32(c) << (8 * i)
	}
	if len(data) > 0 {
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}

func expectMurmur2(t *testing.T, records []*kgo.Record, partitions uint32) {
	t.Helper()
	for _, r := range records {
		want := murmur2(r.Key) & 0x7fffffff % partitions
		if uint32(r.Partition) != want {
			t.Fatalf("the key %s is in partition %d, not %d", r.Key, r.Partition, want)
		}
	}
}
