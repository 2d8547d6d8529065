package main

import (
	"context"
	"fmt"
	"os"

	"github.com/indexerd/indexerd/internal/source"
)

// printProbes warns of each stream whose node lacks what the stream needs next. A node that is out of reach fails nothing.
func (c *checker) printProbes(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	unreachable := map[string]bool{}
	for _, s := range c.deployment.Streams {
		feed := s.Planned()
		if feed == nil || unreachable[s.Config.Source] {
			continue
		}
		prober, probes := feed.Feed.(source.Prober)
		if !probes {
			continue
		}
		from, known, err := nextHeight(ctx, s, c.stored)
		if err != nil {
			return err
		}
		last, reachable := lastHeight(ctx, s)
		if !reachable {
			unreachable[s.Config.Source] = true
			continue
		}
		if !known || from > last {
			from = last
		}
		err = prober.Probe(ctx, from, last)
		if err != nil && ctx.Err() == nil {
			fmt.Fprintf(os.Stderr, "warning: %s: %s\n", s.Config.Name, printable(err.Error()))
		}
	}
	return nil
}
