package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/publish"
)

// printEffects prints what a block's events would do to each projection. sampled holds the block's rows as JSON, by stream.
func (c *checker) printEffects(ctx context.Context, out io.Writer, block publish.Block, sampled map[string][]string) error {
	cfg := c.deployment.Config
	for _, wanted := range cfg.Projections {
		inputs, err := c.blockInputs(ctx, block, wanted, sampled)
		if err != nil {
			return err
		}
		effect, err := block.Apply(ctx, c.db.DB, cfg, wanted, inputs)
		if err != nil {
			return err
		}
		if err := printEffect(out, wanted.Name, effect); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) blockInputs(ctx context.Context, block publish.Block, wanted config.Projection, sampled map[string][]string) (inputs []publish.BlockInput, err error) {
	for _, rule := range wanted.Rules {
		stream, err := c.deployment.Stream(rule.Name)
		if err != nil {
			return nil, err
		}
		feed, err := stream.Open(ctx, c.stored)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", rule.Name, err)
		}
		in := publish.BlockInput{Plan: feed.Plan}
		in.Rows, in.Sampled = sampled[rule.Name]
		in.StoredThrough, err = block.StoredThrough(ctx, feed.Plan, feed.FetchKey)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, in)
	}
	return inputs, nil
}

func printEffect(out io.Writer, name string, effect publish.BlockEffect) error {
	type change struct {
		Projection string         `json:"projection"`
		Table      string         `json:"table"`
		Old        jsontext.Value `json:"old"`
		New        jsontext.Value `json:"new"`
	}
	for _, c := range effect.Changes {
		if err := printJSONLine(out, change{name, c.Table, jsontext.Value(c.Old), jsontext.Value(c.New)}); err != nil {
			return err
		}
	}
	for _, stream := range effect.LeftOut {
		fmt.Fprintf(os.Stderr, "%s: the events of %s are left out, since its table does not have this block\n", name, stream)
	}
	for _, r := range effect.Rejections {
		fmt.Fprintf(os.Stderr, "%s: index %d of %s would be rejected: %s\n", name, r.Index, r.Stream, printable(r.Reason))
	}
	fmt.Fprintf(os.Stderr, "%s: %d rows changed, %d events rejected, %s\n", name, len(effect.Changes), len(effect.Rejections), effect.Basis)
	return nil
}
