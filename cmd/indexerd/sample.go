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
	"github.com/indexerd/indexerd/internal/table"
)

// printBlock prints the rows that each stream would get from one height, and what those would do to each projection.
func (c *checker) printBlock(ctx context.Context, out io.Writer, height int64) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	var (
		samples []streamSample
		errs    []error
	)
	// A lookup may need the rows of any other stream.
	block := publish.Block{Height: height, Rows: map[string][]table.Row{}, Stored: c.stored}
	for _, stream := range c.deployment.Streams {
		name := stream.Config.Name
		feed, yield, err := stream.Sample(ctx, c.stored, height)
		switch {
		case errors.Is(err, streams.ErrNoSample):
			fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		default:
			block.Rows[name] = yield.Rows
			samples = append(samples, streamSample{feed.Plan, yield})
		}
	}
	printed := map[string][]string{}
	for _, sample := range samples {
		name := sample.plan.Stream.Name
		rows, err := c.printSample(ctx, out, block, sample)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
		printed[name] = rows
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	return c.printEffects(ctx, out, block, printed)
}

// A streamSample is what a block's records yield for one stream.
type streamSample struct {
	plan  *table.Plan
	yield table.Output
}

func (c *checker) printSample(ctx context.Context, out io.Writer, block publish.Block, sample streamSample) (rows []string, err error) {
	type line struct {
		Stream string         `json:"stream"`
		Row    jsontext.Value `json:"row"`
	}
	name := sample.plan.Stream.Name
	tried, err := block.Sample(ctx, c.db.DB, sample.plan)
	if err != nil {
		return nil, err
	}
	for _, input := range tried.Unindexed {
		fmt.Fprintf(os.Stderr, "%s: its lookups see only this block of %s, which is not indexed that far for this config\n", name, input)
	}
	for _, row := range tried.Objects {
		if err := printJSONLine(out, line{name, jsontext.Value(row)}); err != nil {
			return nil, err
		}
	}
	refused := append(sample.yield.Rejects, tried.Refused...)
	for _, r := range refused {
		fmt.Fprintf(os.Stderr, "%s: index %d would be quarantined: %s\n", name, r.Index, printable(r.Reason))
	}
	fmt.Fprintf(os.Stderr, "%s: %d rows, %d skipped, %d quarantined\n", name, len(tried.Objects), sample.yield.Skips, len(refused))
	return tried.Objects, nil
}
