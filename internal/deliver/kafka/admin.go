package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sethvargo/go-retry"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/indexerd/indexerd/internal/config"
)

// A layout is what the brokers say of a topic.
type layout struct {
	cluster string
	// id is zero before Kafka 2.8.
	id [16]byte
	// leaders has the broker of each partition.
	leaders []int32
}

// describe never has a broker create the topic, since that topic would not be compacted.
func describe(ctx context.Context, client *kgo.Client, name string) (layout, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return layout{}, err
	}
	if len(response.Topics) != 1 {
		return layout{}, errNoAnswer
	}
	topic := response.Topics[0]
	if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
		return layout{}, err
	}
	if len(topic.Partitions) == 0 {
		return layout{}, kerr.LeaderNotAvailable
	}
	l := layout{cluster: text(response.ClusterID), id: topic.TopicID, leaders: make([]int32, len(topic.Partitions))}
	for _, p := range topic.Partitions {
		if p.Partition < 0 || int(p.Partition) >= len(l.leaders) {
			return layout{}, errNoAnswer
		}
		l.leaders[p.Partition] = p.Leader
	}
	return l, nil
}

var errNoAnswer = errors.New("the broker's answer is not about what was asked")

func text(optional *string) string {
	if optional == nil {
		return ""
	}
	return *optional
}

// create makes a compacted topic, with the cluster's default numbers of partitions and replicas. With dryRun it only asks whether it could.
func create(ctx context.Context, client *kgo.Client, name string, dryRun bool) error {
	const clusterDefault = -1
	request := kmsg.NewPtrCreateTopicsRequest()
	request.ValidateOnly = dryRun
	request.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: clusterDefault, ReplicationFactor: clusterDefault,
		Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}},
	}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		err := kerr.ErrorForCode(topic.ErrorCode)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("it does not exist, and could not be made; create it with cleanup.policy=compact: %w %s", err, text(topic.ErrorMessage))
		}
	}
	return nil
}

// describeOrCreate waits for a new topic, of which the brokers learn one by one.
func describeOrCreate(ctx context.Context, client *kgo.Client, name string) (layout, error) {
	l, err := describe(ctx, client, name)
	if !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return l, err
	}
	if err := create(ctx, client, name, false); err != nil {
		return l, err
	}
	waits := retry.WithMaxRetries(6, retry.NewExponential(50*time.Millisecond))
	return retry.DoValue(ctx, waits, func(ctx context.Context) (layout, error) {
		l, err := describe(ctx, client, name)
		if kerr.IsRetriable(err) {
			return l, retry.RetryableError(err)
		}
		return l, err
	})
}

// settings are those of a topic that matter to its writer.
type settings struct {
	maxBytes      int
	cleanupPolicy string
}

// defaultSettings has Kafka's own limit.
var defaultSettings = settings{maxBytes: 1_048_588, cleanupPolicy: "compact"}

// readSettings returns the defaults to a user who may not see the settings.
func readSettings(ctx context.Context, client *kgo.Client, name string) (settings, error) {
	s := defaultSettings
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name}}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return s, err
	}
	for _, resource := range response.Resources {
		for _, c := range resource.Configs {
			size, err := strconv.Atoi(text(c.Value))
			switch {
			case c.Name == "max.message.bytes" && err == nil:
				s.maxBytes = size
			case c.Name == "cleanup.policy" && c.Value != nil:
				s.cleanupPolicy = *c.Value
			}
		}
	}
	return s, nil
}

// Probe finds out whether a sink can reach its brokers, and read or create its topics. It changes nothing.
func Probe(ctx context.Context, cfg config.Sink) error {
	client, err := newClient(cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	for _, stream := range cfg.Streams {
		name := cfg.TopicOf(stream)
		if err := probe(ctx, client, name); err != nil {
			return explain(cfg, "trying the topic "+name, err)
		}
	}
	return nil
}

func probe(ctx context.Context, client *kgo.Client, name string) error {
	l, err := describe(ctx, client, name)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return create(ctx, client, name, true)
	}
	if err != nil {
		return err
	}
	first := partition{client: client, topic: name, layout: l}
	end, err := first.offset(ctx, latest)
	if err != nil {
		return err
	}
	_, _, err = first.fetch(ctx, end)
	return err
}
