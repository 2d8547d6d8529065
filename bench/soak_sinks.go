package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// sinks are a fake Kafka broker, with a consumer that compacts its topics, and a directory of Parquet files.
type sinks struct {
	Broker, Lake string

	mu sync.Mutex // guards topics
	// topics has the last record of each key.
	topics map[string]map[string]hookRow
}

func (s *soak) startSinks() *sinks {
	cluster := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(3)))
	s.cleanup(cluster.Close)
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if rand.Float64() >= usualFaults {
			return nil, nil, false
		}
		s.count("Kafka connections cut")
		return nil, errors.New("cut"), true
	})
	all := &sinks{
		Broker: cluster.ListenAddrs()[0],
		Lake:   filepath.Join(s.scratch, "lake"),
		topics: map[string]map[string]hookRow{"transfers": {}, "wallets": {}},
	}
	consumer := must(kgo.NewClient(kgo.SeedBrokers(all.Broker), kgo.ConsumeTopics("transfers", "wallets")))
	s.cleanup(consumer.Close)
	go func() {
		for fetches := consumer.PollFetches(s.ctx); !fetches.IsClientClosed() && s.ctx.Err() == nil; fetches = consumer.PollFetches(s.ctx) {
			fetches.EachRecord(all.compact)
		}
	}()
	return all
}

func (s *sinks) compact(record *kgo.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if record.Value == nil {
		delete(s.topics[record.Topic], string(record.Key))
		return
	}
	s.topics[record.Topic][string(record.Key)] = parse[hookRow](record.Value)
}

func (s *sinks) topic(table string, columns ...string) comparison {
	return comparison{table, columnsOf(table, strings.Join(columns, ", ")), func() (rows []string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, row := range s.topics[table] {
			rows = append(rows, row.join(columns))
		}
		return rows
	}}
}

func (s *sinks) files() (rows []string) {
	type row struct {
		Height int64  `parquet:"_height,optional"`
		Tx     string `parquet:"_tx,optional"`
		Value  string `parquet:"value,optional"`
	}
	for _, path := range must(filepath.Glob(filepath.Join(s.Lake, "transfers", "*.parquet"))) {
		for _, r := range must(parquet.ReadFile[row](path)) {
			rows = append(rows, fmt.Sprint(r.Height, " ", r.Tx, " ", r.Value))
		}
	}
	return rows
}

// copies holds once every row is final.
func (s *sinks) copies() []comparison {
	return []comparison{
		s.topic("transfers", "_height", "_index", "_tx", "value"),
		s.topic("wallets", "holder", "change"),
		{"transfers", columnsOf("transfers", "_height, _tx, value"), s.files},
	}
}
