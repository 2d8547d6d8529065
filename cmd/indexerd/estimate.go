package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/daemon"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
)

const (
	// longBackfill is the fewest heights that are worth an estimate.
	longBackfill    = 10_000
	estimateTimeout = 30 * time.Second
	// headTimeout is short, since a config is often checked with no node in reach.
	headTimeout = 3 * time.Second
)

// A backfill is what a stream has yet to read.
type backfill struct {
	stream    string
	estimator source.Estimator
	from, to  int64
	isChild   bool
	// inquiryCalls are for the `reads` and `with` of the stream, and of those that share its requests.
	inquiryCalls int64
}

func (b backfill) heights() int64 { return b.to - b.from + 1 }

// outranks reports whether a backfill speaks better than another for the requests that both share. Less is known of a factory's child.
func (b backfill) outranks(other backfill) bool {
	if b.isChild != other.isChild && min(b.heights(), other.heights()) >= longBackfill {
		return other.isChild
	}
	return b.heights() > other.heights()
}

// printEstimates describes the long backfills of each source. stored, forecasts and inquiryCalls may be nil.
// An estimate is only advice, so a node that does not answer fails nothing.
func printEstimates(ctx context.Context, out io.Writer, deployment *streams.Deployment, stored *store.Store, forecasts forecasts, inquiryCalls map[string]int64) error {
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	for _, node := range deployment.Config.Sources {
		longest, err := longestBackfills(ctx, deployment, stored, forecasts, node.Name)
		if err != nil {
			return err
		}
		for _, shareKey := range slices.Sorted(maps.Keys(longest)) {
			b := longest[shareKey]
			for _, s := range deployment.Streams {
				if s.Config.Source == node.Name && inquiryCalls[s.Config.Name] > 0 && shareKeyOf(s.Planned()) == shareKey {
					b.inquiryCalls += inquiryCalls[s.Config.Name]
				}
			}
			if b.heights() >= longBackfill {
				printEstimate(ctx, out, b, node.Name)
			}
		}
	}
	return nil
}

func printEstimate(ctx context.Context, out io.Writer, b backfill, sourceName string) {
	fmt.Fprintf(out, "\nThe stream %s has %s blocks to read. ", b.stream, humanize.Comma(b.heights()))
	estimate, err := b.estimator.Estimate(ctx, b.from, b.to)
	if err != nil {
		fmt.Fprintf(out, "What that takes is not known: %s\n", printable(err.Error()))
		return
	}
	cost := fmt.Sprintf("%s requests, %s", humanize.Comma(twoDigits(estimate.Requests)), humanize.Bytes(uint64(twoDigits(estimate.Bytes))))
	sharers := "Streams of the source " + sourceName
	if estimate.Calls > 0 {
		calls := estimate.Calls + b.inquiryCalls
		estimate.Time = time.Duration(float64(estimate.Time) * float64(calls) / float64(estimate.Calls))
		cost, sharers = humanize.Comma(twoDigits(calls))+" calls", sharers+" and of this kind"
	}
	fmt.Fprintf(out, "That takes about %s and %s, %s.\n", cost, roughly(estimate.Time), estimate.Pace)
	fmt.Fprintf(out, "%s that are at the same heights share that cost.\n", sharers)
	if b.inquiryCalls > 0 {
		fmt.Fprintf(out, "About %s of the calls are for their `reads` and `with`.\n", humanize.Comma(twoDigits(b.inquiryCalls)))
	}
	for _, advice := range estimate.Advice {
		fmt.Fprintln(out, "-", advice)
	}
}

// longestBackfills has one for each group of streams that share their requests. It is empty if the source gives no estimates or is out of reach.
func longestBackfills(ctx context.Context, deployment *streams.Deployment, stored *store.Store, forecasts forecasts, sourceName string) (map[string]backfill, error) {
	longest := map[string]backfill{}
	for _, s := range deployment.Streams {
		feed := s.Planned()
		if s.Config.Source != sourceName || feed == nil {
			continue
		}
		estimator, estimates := feed.Feed.(source.Estimator)
		if !estimates {
			continue
		}
		from, known, err := nextHeight(ctx, s, stored)
		if err != nil {
			return longest, err
		}
		if !known {
			continue
		}
		last, reachable := lastHeight(ctx, s)
		if !reachable {
			break
		}
		stretches := forecasts[s.Config.Name].Stretches
		if len(stretches) == 0 {
			stretches = []streams.Stretch{{From: from, To: last}}
		}
		shareKey := shareKeyOf(feed)
		for _, stretch := range stretches {
			b := backfill{stream: s.Config.Name, estimator: estimator, from: stretch.From, to: min(stretch.To, last), isChild: feed.Info.Factory != nil}
			if len(stretch.Donors) == 0 && b.outranks(longest[shareKey]) {
				longest[shareKey] = b
			}
		}
	}
	return longest, nil
}

func shareKeyOf(feed *streams.Feed) string {
	sharer, shares := feed.Feed.(source.Sharer)
	if !shares {
		return ""
	}
	return sharer.ShareKey()
}

// lastHeight is the node's head, or the stream's end if that is lower.
func lastHeight(ctx context.Context, s *streams.Stream) (height int64, reachable bool) {
	ctx, cancel := context.WithTimeout(ctx, headTimeout)
	defer cancel()
	height, err := s.Head(ctx)
	if s.Config.End != nil {
		height = min(height, *s.Config.End)
	}
	return height, err == nil
}

// nextHeight is where a stream would go on. It is not known for a new stream that starts at the head.
func nextHeight(ctx context.Context, s *streams.Stream, stored *store.Store) (height int64, known bool, err error) {
	feed, atHead := s.Planned(), s.Config.Start == "latest"
	if stored != nil {
		var dataset store.Dataset
		err := stored.Preview(context.WithoutCancel(ctx), "reading the stream "+s.Config.Name, func(ctx context.Context, tx *pg.Tx) error {
			state, err := store.Load(ctx, tx, s.Config.Name)
			dataset = state.Active().Dataset
			return err
		})
		if err != nil && !errors.Is(err, store.ErrUnknownStream) {
			return 0, false, err
		}
		if dataset.FetchKey == feed.FetchKey && (atHead || dataset.Start <= feed.Plan.Start) {
			return dataset.Checkpoint.Height + 1, true, nil
		}
	}
	return feed.Plan.Start, !atHead, nil
}

// estimateNew describes the backfill of streams that init has just added.
func (a *app) estimateNew(ctx context.Context, out io.Writer, added []string) error {
	cfg, err := config.Load(a.configFile)
	if err != nil {
		return err
	}
	deployment, err := daemon.Compile(ctx, cfg, streams.Options{Drivers: drivers}, nil)
	if err != nil {
		return err
	}
	defer deployment.Close()
	deployment.Streams = slices.DeleteFunc(deployment.Streams, func(s *streams.Stream) bool { return !slices.Contains(added, s.Config.Name) })
	briefly, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if _, err := deployment.Resolve(briefly, nil); err != nil {
		return err
	}
	return printEstimates(ctx, out, deployment, nil, nil, nil)
}

// twoDigits rounds n to two significant digits.
func twoDigits(n int64) int64 {
	unit := int64(1)
	for n/unit >= 100 {
		unit *= 10
	}
	return (n + unit/2) / unit * unit
}

func roughly(d time.Duration) string {
	switch {
	case d < 90*time.Second:
		return "a minute"
	case d < 90*time.Minute:
		return fmt.Sprintf("%.0f minutes", d.Minutes())
	}
	return fmt.Sprintf("%.0f hours", d.Hours())
}
