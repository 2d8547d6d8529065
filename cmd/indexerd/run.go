package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/daemon"
	"github.com/indexerd/indexerd/internal/progress"
	"github.com/indexerd/indexerd/internal/table"
)

const watchInterval = 300 * time.Millisecond

func (a *app) runCommand() *cobra.Command {
	var once, watch bool
	command := &cobra.Command{
		Use:   "run",
		Short: "Index the streams, follow the chain, and serve the APIs",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if once && watch {
				return usagef("--once and --watch exclude each other")
			}
			cfg, err := a.load()
			if err != nil {
				return err
			}
			var links []progress.Link
			if !once {
				links = linksOf(cfg.Listen)
			}
			return a.run(command.Context(), cfg, links, once, watch)
		},
	}
	command.Flags().BoolVar(&once, "once", false, "exit when every stream has reached its end, or the head seen at the start")
	command.Flags().BoolVar(&watch, "watch", false, "apply edits to the config and its files, as SIGHUP does")
	return command
}

func (a *app) run(ctx context.Context, cfg *config.Config, links []progress.Link, once, watch bool) error {
	hangups := make(chan os.Signal, 1)
	if !once {
		signal.Notify(hangups, syscall.SIGHUP)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(cfg.Memory.Heap())
	}
	// An edit that is saved while the daemon starts must count as a change.
	loaded := contents(cfg.Files())
	d, err := daemon.New(ctx, cfg, daemon.Options{Drivers: drivers, Version: version, Once: once})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go a.reloadOnChange(ctx, d, loaded, hangups, watch)
	defer a.showProgress(ctx, d, links)()
	return errors.Join(d.Run(ctx), d.Close())
}

// reloadOnChange compares contents, not times, which also follows an editor's rename and a ConfigMap's symlink.
func (a *app) reloadOnChange(ctx context.Context, d *daemon.Daemon, loaded string, hangups <-chan os.Signal, watch bool) {
	var ticks <-chan time.Time
	if watch {
		ticks = time.Tick(watchInterval)
	}
	latest := d.Config()
	tried := loaded
	for previous := tried; ; {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
		case <-ticks:
			// A file that is still being written differs from one tick to the next.
			current := contents(latest.Files())
			if settled := current == previous; !settled || current == tried {
				previous = current
				continue
			}
		}
		tried = contents(latest.Files())
		cfg, err := a.load()
		if err != nil {
			d.Refuse(err)
			continue
		}
		d.Reload(ctx, cfg)
		latest = cfg
	}
}

func contents(files []string) string {
	texts := map[string][]byte{}
	for _, file := range files {
		texts[file], _ = os.ReadFile(file) // a missing file is a change too
	}
	return table.Digest(texts)
}
