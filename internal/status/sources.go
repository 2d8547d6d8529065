package status

import "github.com/prometheus/client_golang/prometheus"

// Source is what this replica has asked of one source's nodes.
type Source struct {
	Name         string
	Calls, Bytes int64
	// Rate is the requests a second to which the source is held, or 0 for no limit.
	Rate float64
}

var (
	callsDesc = describeSource("calls_total", "Calls made, where each call of a batch counts.")
	bytesDesc = describeSource("bytes_total", "Bytes of answers, after decompression.")
	rateDesc  = describeSource("rate_limit", "The requests a second to which the config or the node's refusals hold the source.")
)

func describeSource(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("indexerd_source_"+name, help, []string{"source"}, nil)
}

func (s Source) collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(callsDesc, prometheus.CounterValue, float64(s.Calls), s.Name)
	out <- prometheus.MustNewConstMetric(bytesDesc, prometheus.CounterValue, float64(s.Bytes), s.Name)
	if s.Rate > 0 {
		out <- prometheus.MustNewConstMetric(rateDesc, prometheus.GaugeValue, s.Rate, s.Name)
	}
}
