package kafka

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	// streamHeader names a record's stream, and shows that indexerd wrote the record.
	streamHeader = "indexerd-stream"
	// batchOverhead is more than what the framing of a batch adds to one record.
	batchOverhead = 256
	// The client takes no limit on a batch outside these. A broker refuses requests of 100 MiB.
	leastBatch   = 512
	largestBatch = 96 << 20
)

// A Topic is the deliver.Topic of one stream.
type Topic struct {
	cfg      config.Sink
	name     string
	client   *kgo.Client
	headers  []kgo.RecordHeader
	state    state
	settings settings
	warnings []string
}

// state tells a topic from any other, such as one that was deleted and made again. It is stored as JSON.
type state struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	ID      string `json:"id"`
	// Partitions is how many the topic had at first. A key that moved to a later one would leave its old row behind.
	Partitions int `json:"partitions"`
}

// Open connects to the topic of one of a sink's streams, and creates the topic if there is none. stored is its last State, or empty.
func Open(ctx context.Context, cfg config.Sink, stream, stored string) (deliver.Topic, error) {
	t := &Topic{
		cfg: cfg, name: cfg.TopicOf(stream), settings: defaultSettings,
		headers: []kgo.RecordHeader{{Key: streamHeader, Value: []byte(stream)}},
	}
	var err error
	t.client, err = newClient(cfg,
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchMaxBytesFn(func(string) int32 { return int32(t.maxBatch()) }),
		kgo.RecordRetries(retries),
		kgo.UnknownTopicRetries(retries),
		// A failed Send is the client's last, and its records come again.
		kgo.AllowIdempotentProduceCancellation(),
		kgo.StopProducerOnDataLossDetected(),
		kgo.MaxBufferedRecords(math.MaxInt32),
	)
	if err != nil {
		return nil, err
	}
	if err := t.open(ctx, stored); err != nil {
		t.Close()
		return nil, explain(cfg, "opening the topic "+t.name, err)
	}
	return t, nil
}

func (t *Topic) open(ctx context.Context, stored string) error {
	brief, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	l, err := describeOrCreate(brief, t.client, t.name)
	if err != nil {
		return err
	}
	t.settings, err = readSettings(brief, t.client, t.name)
	if err != nil {
		return err
	}
	if t.settings.cleanupPolicy != "compact" {
		t.warn("has cleanup.policy=%s, so it forgets old rows; with compact it keeps the whole table", t.settings.cleanupPolicy)
	}

	var last state
	_ = json.Unmarshal([]byte(stored), &last) // at first nothing is stored
	t.state = state{Cluster: l.cluster, Name: t.name, ID: hex.EncodeToString(l.id[:]), Partitions: last.Partitions}
	if t.state != last || last.Partitions > len(l.leaders) {
		t.state.Partitions, err = t.partitionsInUse(ctx, l)
		if err != nil {
			return err
		}
	}
	if t.state.Partitions < len(l.leaders) {
		t.warn("has gained partitions, but only its first %d are written, so that no key moves; a new topic would use all", t.state.Partitions)
	}
	return nil
}

func (t *Topic) warn(format string, args ...any) {
	t.warnings = append(t.warnings, "the topic "+t.name+" "+fmt.Sprintf(format, args...))
}

func (t *Topic) maxBatch() int { return max(leastBatch, min(t.settings.maxBytes, largestBatch)) }

// State returns what tells the topic from any other.
func (t *Topic) State() string {
	text, _ := json.Marshal(t.state) // only a cluster id that is not UTF-8 could fail
	return string(text)
}

// Warnings says what keeps the topic from being a full copy of the table.
func (t *Topic) Warnings() []string { return t.warnings }

// Close drops the connections, and the records that have not been acknowledged.
func (t *Topic) Close() { t.client.Close() }

// Send returns once all replicas that are in sync have the records.
func (t *Topic) Send(ctx context.Context, records []deliver.Record) error {
	return explain(t.cfg, "writing to the topic "+t.name, t.send(ctx, records))
}

func (t *Topic) send(ctx context.Context, records []deliver.Record) error {
	// A record that cannot go is found before any is sent, or each try would add the others to the topic once more.
	largest := slices.MaxFunc(records, func(a, b deliver.Record) int { return size(a) - size(b) })
	if size(largest) > t.maxBatch() {
		return tooLarge(largest, fmt.Errorf("the topic takes %d", t.maxBatch()))
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	b := spareBatches.Get().(*batch)
	defer spareBatches.Put(b)
	copies := b.fill(records, t.state.Partitions, kgo.Record{Topic: t.name, Headers: t.headers, Timestamp: time.Now()})
	err := t.client.ProduceSync(ctx, copies...).FirstErr()
	if errors.Is(err, kerr.MessageTooLarge) {
		return tooLarge(largest, err)
	}
	return err
}

func size(r deliver.Record) int { return len(r.Key) + len(r.Value) + batchOverhead }

func tooLarge(r deliver.Record, cause error) error {
	return source.Permanent(fmt.Errorf("the row %.200s needs %d bytes, and %w; raise the topic's max.message.bytes, or leave the large column out of the stream",
		r.Key, size(r), cause))
}
