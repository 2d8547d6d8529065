package progress

import (
	"time"

	"github.com/indexerd/indexerd/internal/status"
)

// window is how far back a rate looks. A backfill commits in bursts, and a shorter window would make its time left jump.
func window(live bool) time.Duration {
	if live {
		return 10 * time.Second
	}
	return time.Minute
}

// A meter holds each stream's recent samples, oldest first.
type meter struct{ samples map[string][]sample }

type sample struct {
	at              time.Time
	height, records int64
	live            bool
}

func (m *meter) observe(now time.Time, streams []status.Stream) {
	kept := make(map[string][]sample, len(streams))
	for _, s := range streams {
		if s.State != status.Running {
			continue
		}
		next, past := sample{now, max(s.LastProcessedHeight, s.StartHeight-1), s.Counters.Records, s.CaughtUp}, m.samples[s.Name]
		if n := len(past); n > 0 && (next.height < past[n-1].height || next.records < past[n-1].records || next.live && !past[n-1].live) {
			past = nil // a rewind, a rebuild, or the end of a backfill
		}
		for len(past) > 0 && now.Sub(past[0].at) > window(next.live) {
			past = past[1:]
		}
		kept[s.Name] = append(past, next)
	}
	m.samples = kept
}

// perSecond returns how fast a stream gains heights and records.
func (m *meter) perSecond(stream string) (heights, records float64) {
	samples := m.samples[stream]
	if len(samples) < 2 {
		return 0, 0
	}
	first, last := samples[0], samples[len(samples)-1]
	seconds := last.at.Sub(first.at).Seconds()
	return float64(last.height-first.height) / seconds, float64(last.records-first.records) / seconds
}
