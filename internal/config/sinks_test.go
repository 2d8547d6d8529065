package config

import (
	"strings"
	"testing"
)

const sinkStreams = `
sources: {a: {type: plugin}, b: {type: plugin}}
streams:
  transfers: {source: [a, b], events: {}}
  accounts: {source: a, state: {}}
`

func TestASinkFollowsEachMemberOfAUnion(t *testing.T) {
	c := parse(t, sinkStreams+`sinks: {bus: {type: Kafka, streams: [transfers, accounts], brokers: "b:1, a:2", topic: "x.{stream}", tls: false}}`)
	equal(t, c.SinkJobs(), []string{"bus.transfers_a", "bus.transfers_b", "bus.accounts"})
	equal(t, c.Sinks[0].KafkaSink, KafkaSink{Brokers: []string{"a:2", "b:1"}, Topic: "x.{stream}"})
	equal(t, c.Sinks[0].TopicOf("accounts"), "x.accounts")
}

func TestMistakesInSinks(t *testing.T) {
	const kafka = "type: kafka, brokers: 'k:9092', "
	for sinks, want := range map[string]string{
		"s: {" + kafka + "streams: [acounts]}":                    `there is no stream "acounts"; did you mean "accounts"?`,
		"s: {" + kafka + "streams: []}":                           "must name at least one stream",
		"s: {" + kafka + "streams: [transfers, transfers_a]}":     "transfers_a is listed twice",
		"s: {" + kafka + "streams: transfers, topic: one}":        "their keys would collide",
		"s: {" + kafka + "streams: accounts, topic: '{table}'}":   "cannot be a topic",
		"s: {" + kafka + "streams: accounts, flush: 1m}":          "flush: a kafka sink has no such key",
		"s: {" + kafka + "streams: accounts, tls: {cert: c.pem}}": "needs both `cert` and `key`",
		"accounts: {" + kafka + "streams: accounts}":              `the name "accounts" is taken`,

		"s: {" + kafka + "streams: accounts}, t: {" + kafka + "streams: accounts}":   "already gets another table from sinks.s",
		"s: {" + kafka + "streams: accounts, sasl: {mechanism: plain, username: u}}": "password: is required",

		"s: {type: kafka, streams: accounts}":                            "brokers: is required",
		"s: {type: kafka, streams: accounts, brokers: 'u:pw@k:9092'}":    "each must be host:port",
		"s: {type: kafka, streams: accounts, brokers: 'kafka://k:9092'}": "each must be host:port",
		"s: {type: parquet, streams: accounts, url: lake}":               "accounts is no event stream",
	} {
		_, err := Parse("indexerd.yaml", []byte(sinkStreams+"sinks: {"+sinks+"}"))
		failsWith(t, err, want)
	}
}

func TestTheLongestTopic(t *testing.T) {
	parse := func(length int) error {
		_, err := Parse("indexerd.yaml", []byte(sinkStreams+"sinks: {s: {type: kafka, brokers: 'k:9092', streams: accounts, topic: "+strings.Repeat("t", length)+"}}"))
		return err
	}
	equal(t, parse(249), nil)
	failsWith(t, parse(250), "up to 249 letters")
}
