package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/daemon"
	"github.com/indexerd/indexerd/internal/embedded"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
)

// checkTimeout is how long `check` waits for the nodes that it needs.
const checkTimeout = 15 * time.Second

type checker struct {
	sql, graphql bool
	block        int64

	deployment *streams.Deployment
	db         *daemon.Database // nil if the check needs none
	stored     *store.Store     // nil unless a daemon has used the database
}

func (a *app) checkCommand() *cobra.Command {
	var c checker
	command := &cobra.Command{
		Use:   "check",
		Short: "Validate the config, and say what running it would change",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			cfg, err := a.load()
			if err != nil {
				return err
			}
			if c.deployment, err = daemon.Compile(command.Context(), cfg, streams.Options{Drivers: drivers}, nil); err != nil {
				return err
			}
			defer c.close()
			return c.check(command.Context(), command.OutOrStdout())
		},
	}
	command.Flags().BoolVar(&c.sql, "sql", false, "print the DDL of the tables")
	command.Flags().BoolVar(&c.graphql, "graphql", false, "print the GraphQL schema")
	command.Flags().Int64Var(&c.block, "block", -1, "fetch the block at this `height`, and print the rows that it would give")
	command.MarkFlagsMutuallyExclusive("sql", "graphql", "block")
	return command
}

func (c *checker) close() {
	c.deployment.Close()
	if c.db != nil {
		_ = c.db.Close() // it was only read
	}
}

func (c *checker) connect(ctx context.Context) (err error) {
	if c.db == nil {
		if c.db, err = daemon.Borrow(ctx, c.deployment.Config); err == nil {
			c.stored, err = c.db.Stored(ctx)
		}
	}
	return err
}

func (c *checker) check(ctx context.Context, out io.Writer) error {
	cfg := c.deployment.Config
	if cfg.Database.URL != "" || embedded.Exists(cfg.File()) {
		if err := c.connect(ctx); err != nil {
			return err
		}
	}
	briefly, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	unplanned, err := c.deployment.Resolve(briefly, c.stored)
	if err != nil {
		return err
	}
	rehearsal, err := c.rehearse(ctx)
	if err != nil {
		return err
	}
	for _, warning := range rehearsal.Warnings {
		fmt.Fprintf(os.Stderr, "warning: %s\n", printable(warning.Error()))
	}
	if c.block >= 0 {
		return c.printBlock(ctx, out, c.block)
	}
	if c.sql {
		for _, statement := range rehearsal.DDL {
			fmt.Fprintf(out, "%s;\n\n", statement)
		}
		out = io.Discard
	}
	if c.graphql {
		fmt.Fprint(out, rehearsal.GraphQL)
		out = io.Discard
	}
	planned, err := c.printPlan(briefly, out, unplanned)
	if err != nil || c.sql || c.graphql {
		return err
	}
	forecasts, err := c.printForecasts(ctx, out, planned)
	if err != nil {
		return err
	}
	if err := c.printProbes(ctx); err != nil {
		return err
	}
	c.probeSinks(ctx, out)
	inquiryCalls := c.printQuestions(ctx, out)
	return printEstimates(ctx, out, c.deployment, c.stored, forecasts, inquiryCalls)
}

// rehearse has PostgreSQL check the config's SQL and relations, if it has any.
func (c *checker) rehearse(ctx context.Context) (r daemon.Rehearsal, err error) {
	if !c.graphql && !daemon.NeedsRehearsal(c.deployment) {
		for _, plan := range c.deployment.Plans() {
			r.DDL = append(r.DDL, publish.DDL(c.deployment.Config.Database.Schema, plan)...)
		}
		return r, nil
	}
	if err := c.connect(ctx); err != nil {
		return r, err
	}
	return c.db.Rehearse(ctx, c.deployment)
}

// warnings returns those of a stream's source, and those about its SQL.
func (c *checker) warnings(ctx context.Context, feed *streams.Feed) ([]string, error) {
	if !feed.Plan.UsesSQL() || c.db == nil {
		return feed.Info.Warnings, nil
	}
	aboutSQL, err := publish.Warnings(ctx, c.db.DB, feed.Plan)
	return slices.Concat(feed.Info.Warnings, aboutSQL), err
}

// A plannedStream is a stream with its feed, and the dataset that it would go on with.
type plannedStream struct {
	*streams.Stream
	feed    *streams.Feed
	dataset store.Dataset
}

// printPlan returns the streams that it could plan against a database.
func (c *checker) printPlan(ctx context.Context, out io.Writer, unplanned map[string]error) (planned []plannedStream, _ error) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "STREAM\tPLAN\tWHY")
	for _, s := range c.deployment.Streams {
		name, decision := s.Config.Name, store.Decision{Action: store.Created}
		feed, err := s.Planned(), unplanned[s.Config.Name]
		if err == nil && c.stored != nil {
			feed, err = s.Open(ctx, c.stored)
		}
		if source.Classify(err).Permanent {
			return nil, fmt.Errorf("stream %s: %w", name, err)
		}
		if err != nil {
			fmt.Fprintf(w, "%s\tunknown\tits node is needed\n", name)
			fmt.Fprintf(os.Stderr, "warning: %s was not fully checked, since that needs its node: %s\n", name, printable(err.Error()))
			continue
		}
		if c.stored != nil {
			decision, err = publish.Decide(context.WithoutCancel(ctx), c.stored, feed.Plan, feed.FetchKey)
			if err != nil {
				return nil, err
			}
			planned = append(planned, plannedStream{s, feed, decision.Build.Dataset})
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", name, decision.Action, strings.Join(decision.Reasons, "; "))
		warnings, err := c.warnings(context.WithoutCancel(ctx), feed)
		if err != nil {
			return nil, err
		}
		for _, warning := range warnings {
			fmt.Fprintf(os.Stderr, "warning: %s: %s\n", name, printable(warning))
		}
	}
	return planned, w.Flush()
}
