package config

import (
	"cmp"
	"net"
	"regexp"
	"slices"
	"strings"
)

// KafkaSink holds the keys of a sink that writes to Kafka.
type KafkaSink struct {
	// Brokers are each host:port.
	Brokers []string   `yaml:"brokers" doc:"Kafka: the brokers to ask first, each as host:port."`
	Topic   string     `yaml:"topic" default:"{stream}" doc:"Kafka: the topic of each stream, whose name takes the place of {stream}."`
	TLS     *KafkaTLS  `yaml:"tls" doc:"Kafka: true to connect by TLS, or the files to do so with."`
	SASL    *KafkaSASL `yaml:"sasl" doc:"Kafka: how to sign in."`
}

// KafkaTLS secures the connections to brokers. Its paths are absolute, or empty.
type KafkaTLS struct {
	Enabled bool   `yaml:"enabled,short" default:"true" doc:"Whether to use TLS."`
	CA      string `yaml:"ca" doc:"A PEM file with the authorities to trust, in place of the system's."`
	Cert    string `yaml:"cert" doc:"A PEM file with the client's certificate chain."`
	Key     string `yaml:"key" doc:"A PEM file with the client's private key."`
}

// KafkaSASL signs in to brokers.
type KafkaSASL struct {
	Mechanism string `yaml:"mechanism,required" enum:"plain scram-sha-256 scram-sha-512" doc:"The SASL mechanism."`
	Username  string `yaml:"username,required" doc:"The user's name."`
	Password  string `yaml:"password,required" doc:"The user's password."`
}

// TopicOf returns the topic of one of the sink's streams.
func (k KafkaSink) TopicOf(stream string) string {
	return strings.ReplaceAll(k.Topic, "{stream}", stream)
}

const maxTopicLength = 249

var (
	topicName = regexp.MustCompile(`^[\w.-]+$`)
	hostName  = regexp.MustCompile(`^[\w.:-]+$`)
)

// settleKafka claims the sink's topics, since the keys of two tables would overwrite each other in one.
func (s *Sink) settleKafka(topics namespace) error {
	if err := cmp.Or(s.settleBrokers(), s.settleKafkaTLS()); err != nil {
		return err
	}
	at := s.At.Get("topic")
	for _, stream := range s.Streams {
		topic := s.TopicOf(stream)
		if !topicName.MatchString(topic) || len(topic) > maxTopicLength || topic == "." || topic == ".." {
			return at.Errorf("%q cannot be a topic; use {stream}, and up to %d letters from a to z, digits, _, - and dots", topic, maxTopicLength)
		}
		for _, broker := range s.Brokers {
			first, taken := topics[broker+"/"+topic]
			if taken {
				return at.Errorf("the topic %q already gets another table from %s, and their keys would collide; give each its own, as with {stream}", topic, first.key)
			}
			topics[broker+"/"+topic] = s.At
		}
	}
	return nil
}

// settleBrokers also takes a list with commas, as Kafka's own tools do. It quotes no address, which may hold a password by mistake.
func (s *Sink) settleBrokers() error {
	at := s.At.Get("brokers")
	s.Brokers = strings.Fields(strings.ReplaceAll(strings.Join(s.Brokers, " "), ",", " "))
	if len(s.Brokers) == 0 {
		return at.Errorf("is required (the brokers to ask first, such as [kafka:9092])")
	}
	for _, broker := range s.Brokers {
		host, port, err := net.SplitHostPort(broker)
		if err != nil || !hostName.MatchString(host) || !isPort(port) {
			return at.Errorf("each must be host:port, such as kafka:9092, with no scheme or password; those go in `tls` and `sasl`")
		}
	}
	slices.Sort(s.Brokers)
	s.Brokers = slices.Compact(s.Brokers)
	return nil
}

func (s *Sink) settleKafkaTLS() error {
	if s.TLS == nil || !s.TLS.Enabled {
		s.TLS = nil
		return nil
	}
	at := s.At.Get("tls")
	s.TLS.CA = at.Get("ca").Path()
	s.TLS.Cert = at.Get("cert").Path()
	s.TLS.Key = at.Get("key").Path()
	if (s.TLS.Cert == "") != (s.TLS.Key == "") {
		return at.Errorf("needs both `cert` and `key`, or neither")
	}
	return nil
}
