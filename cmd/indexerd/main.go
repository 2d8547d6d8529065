// Indexerd turns a blockchain into PostgreSQL tables and a GraphQL API, from one YAML file.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/progress"
)

// version is set when a release is linked.
var version = "dev"

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() { os.Exit(execute()) }

func execute() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal kills

	a, accepted := &app{display: progress.New(os.Stderr)}, false
	root := &cobra.Command{
		Use:              "indexerd",
		Short:            "Turn a blockchain into PostgreSQL tables and a GraphQL API, from one YAML file",
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { accepted = true },
	}
	root.PersistentFlags().StringVarP(&a.configFile, "config", "c", "indexerd.yaml", "the config `file`")
	root.AddCommand(
		a.runCommand(),
		a.statusCommand(),
		a.checkpointCommand(),
		a.streamCommand(),

		a.checkCommand(),
		a.conformanceCommand(),
		a.rawCommand(),
		a.quarantineCommand(),
		a.verifyCommand(),
		a.pruneCommand(),
		a.resetCommand(),

		a.demoCommand(),
		a.initCommand(),
		a.sqlCommand(),
		simulateCommand(),
		schemaCommand(),
		versionCommand(),
	)
	a.completeStreams(root)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "indexerd:", printable(err.Error()))
	if _, misused := errors.AsType[usageError](err); misused || !accepted {
		fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", command.CommandPath())
		return exitUsage
	}
	if _, misconfigured := errors.AsType[*config.Error](err); misconfigured {
		return exitUsage
	}
	return exitFailure
}
