package status

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

var latencyBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}

// Metrics holds a replica's Prometheus metrics.
type Metrics struct {
	*prometheus.Registry
	requests *prometheus.HistogramVec
	commits  *prometheus.HistogramVec
	errors   *prometheus.CounterVec
}

// NewMetrics makes the metrics of a build. Each scrape calls current.
func NewMetrics(version string, current func() Status) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector(current),
	)
	add := promauto.With(registry)
	add.NewGauge(prometheus.GaugeOpts{
		Name: "indexerd_build_info", Help: "Always 1. The labels name the build.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
	}).Set(1)
	return &Metrics{
		Registry: registry,
		requests: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "indexerd_rpc_duration_seconds", Help: "Time taken by requests to a source's node.", Buckets: latencyBuckets,
		}, []string{"source", "method", "outcome"}),
		commits: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "indexerd_commit_duration_seconds", Help: "Time taken by a stream's database commits.", Buckets: latencyBuckets,
		}, []string{"stream"}),
		errors: add.NewCounterVec(prometheus.CounterOpts{
			Name: "indexerd_errors_total", Help: "Errors that stopped a stream, by the phase that they happened in.",
		}, []string{"stream", "phase"}),
	}
}

// ObserveRequest is a source.Observer.
func (m *Metrics) ObserveRequest(source, method string, took time.Duration, err error) {
	outcome := "ok"
	if err != nil {
		outcome = "error"
	}
	m.requests.WithLabelValues(source, method, outcome).Observe(took.Seconds())
}

// ObserveCommit records a commit.
func (m *Metrics) ObserveCommit(stream string, took time.Duration) {
	m.commits.WithLabelValues(stream).Observe(took.Seconds())
}

// ObserveError records an error that stopped a stream.
func (m *Metrics) ObserveError(stream string, phase Phase) {
	m.errors.WithLabelValues(stream, string(phase)).Inc()
}

// A series is one metric of every stream. A negative value means that there is none yet.
type series struct {
	desc  *prometheus.Desc
	value func(Stream) float64
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("indexerd_stream_"+name, help, append([]string{"stream", "kind"}, labels...), nil)
}

func count(name, help string, value func(Stream) int64) series {
	return series{describe(name, help), func(s Stream) float64 { return float64(value(s)) }}
}

func flag(name, help string, value func(Stream) bool) series {
	return series{describe(name, help), func(s Stream) float64 { return oneIf(value(s)) }}
}

var (
	stateDesc   = describe("state", "1 for the stream's state, and 0 for the others.", "state")
	problemDesc = describe("problem", "1 if the stream runs, and is unhealthy for this cause.", "cause")
	ownedDesc   = describe("owned", "1 if this replica runs the stream.")

	gauges = []series{
		count("checkpoint_height", "The height up to which the table is complete.", func(s Stream) int64 { return s.CheckpointHeight }),
		count("last_processed_height", "The last height processed, which is below the checkpoint in a rebuild.", func(s Stream) int64 { return s.LastProcessedHeight }),
		count("final_height", "The node's highest final height.", func(s Stream) int64 { return s.FinalHeight }),
		count("head_height", "The node's latest height.", func(s Stream) int64 { return s.HeadHeight }),
		count("lag_blocks", "Heights that could be indexed now, and are not.", Stream.Lag),
		{describe("lag_seconds", "How long the oldest of those heights has waited."), func(s Stream) float64 { return s.Delay().Seconds() }},
		{describe("last_record_timestamp_seconds", "When the last record was stored."), func(s Stream) float64 { return float64(s.LastRecordAt.Unix()) }},
		flag("healthy", "0 if the stream is stale, retrying or failed, or has a problem.", Stream.Healthy),
		flag("stale", "1 if neither the stream nor its node has moved for stale_after.", func(s Stream) bool { return s.Stale }),
		flag("caught_up", "1 if the stream has reached its target, and is known to be still there.", func(s Stream) bool { return s.CaughtUp }),
		flag("rebuilding", "1 while a new table is filled beside the serving one.", func(s Stream) bool { return s.Rebuilding }),
		flag("standing_still", "1 while the serving table takes no blocks, until a new one replaces it.", func(s Stream) bool { return s.StandingStill }),
		count("skipped_heights", "Heights that an admin call has passed over.", func(s Stream) int64 { return s.Counters.SkippedHeights }),
		count("lowest_pending_height", "The first height with a pending record.", func(s Stream) int64 { return s.LowestPendingHeight }),
		count("quarantined_records", "Records in quarantine.", func(s Stream) int64 { return s.Counters.Quarantined }),
		count("pending_records", "Records whose content the node does not have yet.", func(s Stream) int64 { return s.Counters.Pending }),
		count("untraced_keys", "Keys that the chain names only by their hashes, and that the table lacks.", func(s Stream) int64 { return s.Counters.Untraced }),
	}
	counters = []series{
		count("records_total", "Records stored, or rows that a webhook or sink has delivered.", func(s Stream) int64 { return s.Counters.Records }),
		count("commits_total", "Commits made.", func(s Stream) int64 { return s.Counters.Commits }),
		count("parser_skips_total", "Raw records that the selector did not want.", func(s Stream) int64 { return s.Counters.ParserSkips }),
		count("validation_failures_total", "Records that could not be decoded or stored.", func(s Stream) int64 { return s.Counters.ValidationFailures }),
		count("hook_failures_total", "Deliveries of a webhook or sink that failed.", func(s Stream) int64 { return s.Counters.HookFailures }),
		count("rewinds_total", "Rewinds after a fork.", func(s Stream) int64 { return s.Counters.Rewinds }),
		count("restarts_total", "Restarts after an error.", func(s Stream) int64 { return s.RestartCount }),
	}
)

var refusedDesc = prometheus.NewDesc("indexerd_config_refused", "1 if this replica has not applied the last edit of its config.", nil, nil)

// collector turns the status into metrics. Every replica reports every stream's gauges, so that alerts outlive
// an owner; only the owner reports its counters, so that a sum over replicas counts each record once.
type collector func() Status

// Describe sends nothing, since the set of streams changes with the config.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (current collector) Collect(out chan<- prometheus.Metric) {
	now := current()
	out <- prometheus.MustNewConstMetric(refusedDesc, prometheus.GaugeValue, oneIf(now.RefusedConfig != nil))
	for _, source := range now.Sources {
		source.collect(out)
	}
	for _, s := range now.All() {
		send := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
			if value >= 0 {
				out <- prometheus.MustNewConstMetric(desc, kind, value, append([]string{s.Name, string(s.Kind)}, labels...)...)
			}
		}
		owned := s.Owner == now.Replica
		send(ownedDesc, prometheus.GaugeValue, oneIf(owned))
		for _, state := range States {
			send(stateDesc, prometheus.GaugeValue, oneIf(s.State == state), string(state))
		}
		for _, cause := range Causes {
			send(problemDesc, prometheus.GaugeValue, oneIf(s.Has(cause)), string(cause))
		}
		for _, g := range gauges {
			send(g.desc, prometheus.GaugeValue, g.value(s))
		}
		if owned {
			for _, c := range counters {
				send(c.desc, prometheus.CounterValue, c.value(s))
			}
		}
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
