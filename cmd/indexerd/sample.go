package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/streams"
)

// printBlock prints the rows that each stream would get from one height.
func (c *checker) printBlock(ctx context.Context, out io.Writer, height int64) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	var errs []error
	for _, stream := range c.deployment.Streams {
		if err := c.printSample(ctx, out, stream, height); errors.Is(err, streams.ErrNoSample) {
			fmt.Fprintf(os.Stderr, "%s: %v\n", stream.Config.Name, err)
		} else if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", stream.Config.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (c *checker) printSample(ctx context.Context, out io.Writer, stream *streams.Stream, height int64) error {
	type line struct {
		Stream string         `json:"stream"`
		Row    jsontext.Value `json:"row"`
	}
	feed, yield, err := stream.Sample(ctx, c.stored, height)
	if err != nil {
		return err
	}
	rows, refused, err := publish.Sample(ctx, c.db.DB, feed.Plan, yield.Rows)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if err := printJSONLine(out, line{stream.Config.Name, jsontext.Value(row)}); err != nil {
			return err
		}
	}
	refused = append(yield.Rejects, refused...)
	for _, r := range refused {
		fmt.Fprintf(os.Stderr, "%s: index %d would be quarantined: %s\n", stream.Config.Name, r.Index, printable(r.Reason))
	}
	fmt.Fprintf(os.Stderr, "%s: %d rows, %d skipped, %d quarantined\n", stream.Config.Name, len(rows), yield.Skips, len(refused))
	return nil
}
