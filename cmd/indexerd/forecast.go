package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/streams"
)

// forecastTimeout is how long `check` waits for the nodes to confirm that stored records are of their chains.
const forecastTimeout = 5 * time.Second

// forecasts are by stream.
type forecasts map[string]streams.Forecast

// printForecasts says, for each stream that would copy stored records, what it would copy and what it would read.
func (c *checker) printForecasts(ctx context.Context, out io.Writer, planned []plannedStream) (forecasts, error) {
	deadline := time.Now().Add(forecastTimeout)
	all := forecasts{}
	for _, s := range planned {
		forecast, err := s.Forecast(ctx, c.stored, s.feed, s.dataset, deadline)
		if err != nil {
			return nil, err
		}
		all[s.Config.Name] = forecast
		if len(forecast.Stretches) == 0 {
			continue
		}
		fmt.Fprintf(out, "\nThe stream %s reuses stored records", s.Config.Name)
		if forecast.Unchecked {
			fmt.Fprint(out, ", if they are of its node's chain (the node did not answer)")
		}
		fmt.Fprintln(out, ":")
		for _, stretch := range forecast.Stretches {
			fmt.Fprintf(out, "- %s: %s\n", describeHeights(stretch), describeOrigin(stretch))
		}
	}
	return all, nil
}

func describeHeights(stretch streams.Stretch) string {
	if stretch.Endless {
		return fmt.Sprintf("from height %d", stretch.From)
	}
	return fmt.Sprintf("heights %d to %d", stretch.From, stretch.To)
}

func describeOrigin(stretch streams.Stretch) string {
	const mostNamed = 3
	copied := "copied from " + strings.Join(stretch.Donors, " and ")
	switch {
	case len(stretch.Donors) == 0:
		return "read from the node"
	case stretch.MayMissChildren:
		return copied + ", and read from the node for any address that is new"
	case len(stretch.Missing) > mostNamed:
		return fmt.Sprintf("%s, and read from the node for %d addresses", copied, len(stretch.Missing))
	case len(stretch.Missing) > 0:
		return copied + ", and read from the node for " + strings.Join(stretch.Missing, ", ")
	}
	return copied
}
