package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/indexerd/indexerd/examples/demo"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/embedded"
	"github.com/indexerd/indexerd/internal/progress"
	"github.com/indexerd/indexerd/internal/sim/evm"
)

// demoBlocks is enough history to watch a backfill.
const demoBlocks = 10_000

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Index a simulated ERC-20 token into a temporary database, offline",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return a.demo(command.Context()) },
	}
}

func (a *app) demo(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP) // a demo ends with its terminal
	defer stop()
	dir, err := os.MkdirTemp("", "indexerd-demo-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	database, err := embedded.Temporary(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = database.Close() }()
	node, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	a.configFile = filepath.Join(dir, "indexerd.yaml")
	if err := writeDemo(a.configFile, "http://"+node.Addr().String(), database.URL); err != nil {
		return err
	}
	cfg, err := a.load()
	if err != nil {
		return err
	}
	links := append(linksOf(cfg.Listen), progress.Link{Label: "Config", URL: a.configFile})
	var attrs []any
	for _, link := range links {
		attrs = append(attrs, strings.ToLower(link.Label), link.URL)
	}
	slog.Info("indexing a simulated token; edits to the config apply at once, and Ctrl-C removes it all", attrs...)

	// The node outlives the daemon, which would otherwise report its loss.
	serving, stopNode := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return evm.Serve(serving, node, demoChain()) })
	group.Go(func() error {
		defer stopNode()
		return a.run(ctx, cfg, links, false, true)
	})
	return group.Wait()
}

func demoChain() evm.Options {
	var o evm.Options
	o.Flags(new(pflag.FlagSet))
	o.Blocks = demoBlocks
	return o
}

var (
	nodeVariable = regexp.MustCompile(`\$\{NODE_URL:-[^}]*\}`)
	openingNote  = regexp.MustCompile(`\A(#.*\n)+`)
)

// writeDemo writes the example with nothing left to the environment, so that it
// cannot reach the user's own node or database, and other commands can use it too.
func writeDemo(file, nodeURL, databaseURL string) error {
	example := nodeVariable.ReplaceAllLiteralString(openingNote.ReplaceAllString(demo.Config, ""), nodeURL)
	text := fmt.Appendf(nil, "database:\n  url: %q\n\n%s", databaseURL, example)
	cfg, err := config.Parse(file, text)
	if err != nil {
		return err
	}
	text = append(text, "\nlisten:\n"...)
	for _, listener := range [][2]string{{"http", cfg.Listen.HTTP}, {"grpc", cfg.Listen.GRPC}, {"graphql", cfg.Listen.GraphQL}} {
		address, err := freeAddress(listener[1])
		if err := errors.Join(err, os.Unsetenv("INDEXERD_LISTEN_"+strings.ToUpper(listener[0]))); err != nil {
			return err
		}
		text = fmt.Appendf(text, "  %s: %q\n", listener[0], address)
	}
	return os.WriteFile(file, text, 0o600)
}

// freeAddress returns the wanted address, or another if its port is taken.
func freeAddress(wanted string) (string, error) {
	if wanted == "" {
		return "off", nil
	}
	listener, err := net.Listen("tcp", wanted)
	if err != nil {
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return "", err
		}
	}
	return listener.Addr().String(), listener.Close()
}
