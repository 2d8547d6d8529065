// Package embedded runs a private PostgreSQL server for a config that names no database.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"
)

const (
	// sharedDir is where root keeps clusters: the server runs as nobody, who cannot enter root's home.
	sharedDir = "/var/lib/indexerd"
	// scratchDir is short enough for a socket and open to nobody, which TMPDIR may not be.
	scratchDir = "/tmp"

	pollInterval = 10 * time.Millisecond
)

var errLeftOut = errors.New("this build has no embedded database; set DATABASE_URL, or database.url in the config, to a PostgreSQL 15 or newer")

// A Cluster is a running server. If this process started it, it ends with this process.
type Cluster struct {
	// URL reaches the server as its superuser, through a socket that other users cannot open.
	URL     string
	closers []func() error
}

// Close stops the server if this process started it, and returns once it has ended.
func (c *Cluster) Close() error {
	var err error
	for _, closer := range slices.Backward(c.closers) {
		err = errors.Join(err, closer())
	}
	c.closers = nil
	return err
}

func (c *Cluster) onClose(closer func() error) { c.closers = append(c.closers, closer) }

func open(setUp func(*Cluster) error) (*Cluster, error) {
	if !builtIn {
		return nil, errLeftOut
	}
	c := new(Cluster)
	if err := setUp(c); err != nil {
		return nil, errors.Join(fmt.Errorf("embedded database: %w", err), c.Close())
	}
	return c, nil
}

// Start runs a config file's cluster for a daemon, and creates it if need be. A second daemon is refused.
func Start(ctx context.Context, configFile string) (*Cluster, error) {
	return StartWith(ctx, configFile)
}

// StartWith is Start with some of PostgreSQL's settings, each as name=value.
func StartWith(ctx context.Context, configFile string, settings ...string) (*Cluster, error) {
	return open(func(c *Cluster) error {
		h, err := makeHome(configFile)
		if err != nil {
			return err
		}
		// Attach holds this lock for an instant, to see whether it is free.
		briefly, cancel := context.WithTimeout(ctx, 50*pollInterval)
		defer cancel()
		daemon := h.daemonLock()
		if _, err := daemon.TryLockContext(briefly, pollInterval); errors.Is(err, context.DeadlineExceeded) {
			return errors.New("another `indexerd run` is using it; stop that one, or give both a DATABASE_URL to run them as replicas")
		} else if err != nil {
			return err
		}
		c.onClose(daemon.Close)
		return await(ctx, func() (bool, error) { return c.tryServe(ctx, h, settings...) })
	})
}

// Attach reaches a config file's cluster for a short command: the daemon's, or else one that runs until Close.
func Attach(ctx context.Context, configFile string) (*Cluster, error) {
	return open(func(c *Cluster) error {
		h, err := makeHome(configFile)
		if err != nil {
			return err
		}
		return await(ctx, func() (bool, error) {
			if !h.hasDaemon() {
				return c.tryServe(ctx, h)
			}
			running := readPIDFile(dataDir(h.serverDir()))
			c.URL = socketURL(running.socketDir)
			return running.state == "ready" && running.answers(), nil
		})
	})
}

// Exists reports whether a config file has a cluster yet.
func Exists(configFile string) bool {
	_, err := os.Stat(dataDir(homeOf(configFile).serverDir()))
	return err == nil
}

// Temporary runs a new cluster that trades durability for speed.
// Its files go at Close or when this process ends, however it ends. Each setting is name=value.
func Temporary(ctx context.Context, settings ...string) (*Cluster, error) {
	return open(func(c *Cluster) error {
		tools, err := findTools(ctx, "")
		if err != nil {
			return err
		}
		dir, err := c.scratch(tools)
		if err != nil {
			return err
		}
		return c.serve(ctx, server{tools: tools, dir: dir, log: filepath.Join(dir, "postgres.log"), disposable: true, settings: settings})
	})
}

// scratch makes a directory of the server's, and a shell that removes it, with any cluster in it,
// once its input closes. Even SIGKILL of this process does that.
func (c *Cluster) scratch(tools tools) (string, error) {
	dir, err := os.MkdirTemp(scratchDir, "indexerd-")
	if err != nil {
		return "", err
	}
	const script = `read -r _; "$1" stop -m immediate -D "$2"; rm -rf "$3"`
	sweeper := unprivileged(exec.Command("/bin/sh", "-c", script, "sh", tools.path("pg_ctl"), dataDir(dir), dir))
	input, err := sweeper.StdinPipe()
	if err != nil {
		return "", err
	}
	if err := sweeper.Start(); err != nil {
		return "", err
	}
	c.onClose(func() error { return errors.Join(input.Close(), sweeper.Wait()) })
	return dir, handOver(dir)
}

// tryServe starts the server, unless another process has it.
func (c *Cluster) tryServe(ctx context.Context, h home, settings ...string) (bool, error) {
	lock := h.serverLock()
	if locked, err := lock.TryLock(); !locked {
		return false, err
	}
	c.onClose(lock.Close)
	tools, err := findTools(ctx, majorVersion(dataDir(h.serverDir())))
	if err != nil {
		return false, err
	}
	if err := os.MkdirAll(h.serverDir(), 0o700); err != nil {
		return false, err
	}
	if err := handOver(h.serverDir()); err != nil {
		return false, err
	}
	return true, c.serve(ctx, server{tools: tools, dir: h.serverDir(), log: filepath.Join(string(h), "postgres.log"), settings: settings})
}

// await repeats try until it is done or fails.
func await(ctx context.Context, try func() (done bool, err error)) error {
	const patience = 300
	for attempt := 1; ; attempt++ {
		if done, err := try(); done || err != nil {
			return err
		}
		if attempt == patience {
			slog.Info("waiting for the embedded database, which is starting or in use by another command")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}
