package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/streams"
)

func (a *app) conformanceCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "conformance [STREAM...]",
		Short: "Check that the streams' sources, such as a plugin, keep their contract",
		RunE: func(command *cobra.Command, names []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			chosen, err := chooseStreams(cfg, names)
			if err != nil {
				return err
			}
			// Mistakes in the config are not the source's.
			deployment, err := streams.Compile(command.Context(), cfg, streams.Options{Drivers: drivers}, nil)
			if err != nil {
				return err
			}
			deployment.Close()
			failed := 0
			for _, stream := range chosen {
				failed += printConformance(command.Context(), command.OutOrStdout(), cfg, stream)
			}
			if failed > 0 {
				return fmt.Errorf("%d of the checks failed", failed)
			}
			return nil
		},
	}
}

// chooseStreams returns the named streams, or all of them.
func chooseStreams(cfg *config.Config, names []string) ([]config.Stream, error) {
	var known []string
	for _, stream := range cfg.Streams {
		known = append(known, stream.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, usagef("unknown stream %q; %s", name, config.Suggest(name, known))
		}
	}
	return slices.DeleteFunc(slices.Clone(cfg.Streams), func(s config.Stream) bool { return len(names) > 0 && !slices.Contains(names, s.Name) }), nil
}

func printConformance(ctx context.Context, out io.Writer, cfg *config.Config, stream config.Stream) (failed int) {
	node := cfg.Sources[slices.IndexFunc(cfg.Sources, func(s config.Source) bool { return s.Name == stream.Source })]
	driver := drivers[slices.IndexFunc(drivers, func(d source.Driver) bool { return d.Type == node.Type })]
	fmt.Fprintln(out, stream.Name)
	for result := range conformance.Run(ctx, driver, cfg, stream) {
		switch {
		case result.Err != nil:
			failed++
			fmt.Fprintf(out, "  FAIL  %s: %s\n", result.Check, printable(result.Err.Error()))
		case !result.Skipped:
			fmt.Fprintf(out, "  ok    %s\n", result.Check)
		}
	}
	return failed
}
