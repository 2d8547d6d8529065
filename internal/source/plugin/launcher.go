package plugin

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/redact"
	"github.com/indexerd/indexerd/internal/source"
)

// relaunchAfter is the least time between two launches.
const relaunchAfter = 500 * time.Millisecond

// A launcher runs a plugin's command: from the first call on, and again after each exit.
type launcher struct {
	command, env []string
	dir, socket  string
	timeout      time.Duration
	log          *slog.Logger
	secrets      *redact.Redactor

	mu      sync.Mutex // guards the rest
	current *process
	closed  bool
}

func newLauncher(cfg config.Source, o options) *launcher {
	l := &launcher{
		command: o.Command,
		dir:     cfg.At.Dir(),
		socket:  filepath.Join(os.TempDir(), "indexerd-"+rand.Text()[:12], "plugin"),
		timeout: cfg.Timeout,
		log:     slog.With("source", cfg.Name),
		secrets: redact.New(slices.Collect(maps.Values(o.Env)), o.Env),
	}
	// A plugin has no business with the database or the admin token.
	l.env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"DATABASE_URL=", "PGPASSWORD=", "INDEXERD_"}, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
	for name, text := range o.Env {
		l.env = append(l.env, name+"="+text)
	}
	l.env = append(l.env, "INDEXERD_PLUGIN_ADDRESS=unix://"+l.socket)
	return l
}

// do runs ask once the plugin listens. If the plugin exits meanwhile, that is the error.
func (l *launcher) do(ctx context.Context, ask func(context.Context) error) error {
	p, err := l.running(ctx)
	if err != nil {
		return err
	}
	select {
	case <-p.listening:
	case <-p.ended.Done():
		return source.Permanent(p.err)
	case <-ctx.Done():
		return ctx.Err()
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ended, cancel)()
	err = ask(asking)
	if hasCode(err, codes.Unavailable) {
		// A broken connection is noticed a moment before the exit that explains it.
		_ = source.Sleep(asking, 200*time.Millisecond)
	}
	if err != nil && p.hasExited() {
		return p.err
	}
	return l.secrets.Error(err)
}

func (l *launcher) running(ctx context.Context) (*process, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, source.Permanent(errors.New("the plugin has been stopped"))
	}
	if l.current != nil {
		if !l.current.hasExited() {
			return l.current, nil
		}
		if err := source.Sleep(ctx, relaunchAfter-time.Since(l.current.began)); err != nil {
			return nil, err
		}
	}
	p, err := l.launch()
	if err != nil {
		return nil, source.Permanent(l.secrets.Error(err))
	}
	l.current = p
	return p, nil
}

func (l *launcher) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.current != nil {
		l.current.stop(errStopped)
		<-l.current.ended.Done()
	}
}
