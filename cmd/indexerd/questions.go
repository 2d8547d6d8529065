package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
)

// printQuestions says what each stream's `reads` and `with` will ask of the node. That is only advice, so a failure is only mentioned.
// It returns, by stream, the calls for the blocks that are yet to be read.
func (c *checker) printQuestions(ctx context.Context, out io.Writer) map[string]int64 {
	unreadCalls := map[string]int64{}
	for _, s := range c.deployment.Streams {
		if s.Planned() == nil || s.Planned().Info.Inquiry == nil {
			continue
		}
		name := s.Config.Name
		_, reachable := lastHeight(ctx, s)
		if !reachable {
			fmt.Fprintf(out, "\nThe calls for the `reads` and `with` of %s are not known, since its node does not answer.\n", name)
			continue
		}
		forecast, err := c.forecastQuestions(ctx, s)
		if forecast.Lack != nil {
			fmt.Fprintf(os.Stderr, "warning: %s: %s\n", name, printable(forecast.Lack.Error()))
		}
		if err != nil {
			fmt.Fprintf(out, "\nThe calls for the `reads` and `with` of %s are not known: %s\n", name, printable(err.Error()))
			continue
		}
		unread := "about " + humanize.Comma(twoDigits(forecast.ForUnread))
		if forecast.UnreadUnknown {
			unread = "a number that depends on its factory"
		}
		fmt.Fprintf(out, "\nGoing by a sample, the `reads` and `with` of %s take about %s calls for stored records, and %s for blocks that are yet to be read.\n",
			name, humanize.Comma(twoDigits(forecast.ForStored)), unread)
		unreadCalls[name] = forecast.ForUnread
	}
	return unreadCalls
}

func (c *checker) forecastQuestions(ctx context.Context, s *streams.Stream) (streams.QuestionForecast, error) {
	ctx, cancel := context.WithTimeout(ctx, estimateTimeout)
	defer cancel()
	feed, err := s.Open(ctx, c.stored)
	if err != nil {
		return streams.QuestionForecast{}, err
	}
	var decision store.Decision
	if c.stored != nil {
		decision, err = publish.Decide(ctx, c.stored, feed.Plan, feed.FetchKey)
		if err != nil {
			return streams.QuestionForecast{}, err
		}
	}
	return s.ForecastQuestions(ctx, c.stored, feed, decision.Build)
}
