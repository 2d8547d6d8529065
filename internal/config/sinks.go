package config

import (
	"cmp"
	"reflect"
	"slices"
)

// The types of sink.
const (
	SinkKafka   = "kafka"
	SinkParquet = "parquet"
)

// A Sink keeps a copy of some tables outside PostgreSQL. Only the keys of its type are set.
type Sink struct {
	Entry
	Type string `yaml:"type,required" enum:"kafka parquet" doc:"The kind of destination."`
	// Streams has the members of a stream with a list of sources in the place of that stream.
	Streams []string `yaml:"streams,required" doc:"The names of the streams to copy. Kafka takes derived tables too."`
	KafkaSink
	ParquetSink
}

// JobName names the job that copies one of the sink's streams. No stream's name has a dot.
func (s Sink) JobName(stream string) string { return s.Name + "." + stream }

// SinkJobs lists the names of the jobs of all sinks.
func (c *Config) SinkJobs() []string {
	names := []string{}
	for _, s := range c.Sinks {
		for _, stream := range s.Streams {
			names = append(names, s.JobName(stream))
		}
	}
	return names
}

func (c *Config) settleSinks() error {
	// Admin calls take the name of a sink where they take that of a stream.
	names := namespace{}
	for _, t := range c.tables() {
		names[t.Name] = t.At
	}
	topics, folders := namespace{}, namespace{}
	return each(c.Sinks, func(s *Sink) error {
		if err := cmp.Or(checkLabel(s.Entry), names.claim(s.At, s.Name), c.settleSinkStreams(s)); err != nil {
			return err
		}
		if s.Type == SinkKafka {
			return cmp.Or(s.refuseKeysOf(reflect.TypeFor[ParquetSink]()), s.settleKafka(topics))
		}
		return cmp.Or(s.refuseKeysOf(reflect.TypeFor[KafkaSink]()), s.settleParquet(folders))
	})
}

// settleSinkStreams checks each name that a sink lists, and puts the members of a union in its place.
func (c *Config) settleSinkStreams(s *Sink) error {
	listed := s.At.Get("streams")
	if len(s.Streams) == 0 {
		return listed.Errorf("must name at least one stream")
	}
	s.Streams = nil
	for _, at := range listed.Items() {
		for _, name := range c.membersOf(at.Text()) {
			isEvents := slices.ContainsFunc(c.Streams, func(s Stream) bool { return s.Name == name && s.Events.Present() })
			switch {
			case !slices.Contains(c.followable(), name):
				return at.Errorf("there is no stream %q; %s", name, Suggest(name, c.followable()))
			case slices.Contains(s.Streams, name):
				return at.Errorf("%s is listed twice", name)
			case s.Type == SinkParquet && !isEvents:
				return at.Errorf("%s is no event stream, and Parquet files hold only events; a Kafka sink can follow it", name)
			}
			s.Streams = append(s.Streams, name)
		}
	}
	return nil
}

// membersOf returns the streams that a stream with a list of sources stands for. Any other name stands for itself.
func (c *Config) membersOf(name string) []string {
	var members []string
	for _, s := range c.Streams {
		if name != "" && s.Union == name {
			members = append(members, s.Name)
		}
	}
	if members == nil {
		return []string{name}
	}
	return members
}

func (s *Sink) refuseKeysOf(otherType reflect.Type) error {
	for _, f := range fieldsOf(otherType) {
		at := s.At.Get(f.key)
		if at.Present() {
			return at.Errorf("a %s sink has no such key", s.Type)
		}
	}
	return nil
}
