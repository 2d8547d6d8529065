package plugin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	// stopGrace is the time between SIGTERM and SIGKILL.
	stopGrace = 2 * time.Second
	// lastWordsBytes is how much of a plugin's output goes into the error about its exit.
	lastWordsBytes = 1000
	maxLineBytes   = 64 << 10
)

var errStopped = errors.New("the plugin was stopped")

// A process is one run of a plugin's command.
type process struct {
	began     time.Time
	stop      context.CancelCauseFunc
	listening chan struct{}
	// ended is done once the process has exited, and err says why.
	ended context.Context
	err   error
}

func (p *process) hasExited() bool { return p.ended.Err() != nil }

func (l *launcher) launch() (*process, error) {
	g, err := startGuard(filepath.Dir(l.socket))
	if err != nil {
		return nil, fmt.Errorf("preparing to launch the plugin: %w", err)
	}
	ctx, stop := context.WithCancelCause(context.Background())
	output, sink := io.Pipe()
	cmd := exec.CommandContext(ctx, l.command[0], l.command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = l.dir, l.env, sink, sink
	cmd.SysProcAttr, cmd.Cancel, cmd.WaitDelay = g.join(), func() error { return g.signal(syscall.SIGTERM) }, stopGrace
	if err := cmd.Start(); err != nil {
		stop(nil)
		g.end()
		return nil, fmt.Errorf("launching the plugin: %w", err)
	}
	l.log.Debug("launched the plugin", "pid", cmd.Process.Pid)

	ended, end := context.WithCancel(context.Background())
	p := &process{began: time.Now(), stop: stop, listening: make(chan struct{}), ended: ended}
	var lastWords string
	var relaying, supervising source.Group
	relaying.Go(func() error {
		defer func() { _ = output.Close() }() // or after a bug in relay, the plugin would block on its output
		lastWords = l.relay(output)
		return nil
	})
	supervising.Go(func() error {
		stop(source.Guard(func() error { return l.watch(ctx, p.listening) }))
		return nil
	})
	supervising.Go(func() error {
		defer end()
		p.err = errors.New("the plugin ended")
		_ = cmd.Wait() // ProcessState tells more
		stop(fmt.Errorf("the plugin ended with %s", cmd.ProcessState))
		g.end()
		_ = sink.Close() // never fails
		p.err = context.Cause(ctx)
		if !errors.Is(p.err, errStopped) {
			l.log.Warn(p.err.Error())
		}
		if relaying.Wait() == nil && lastWords != "" {
			p.err = fmt.Errorf("%w; its last output was %q", p.err, lastWords)
		}
		return nil
	})
	return p, nil
}

// relay logs a plugin's output line by line, and returns its end.
func (l *launcher) relay(output io.Reader) string {
	var last string
	lines := bufio.NewReaderSize(output, maxLineBytes)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return strings.TrimSpace(last)
		}
		text := l.secrets.Error(errors.New(string(line))).Error()
		if strings.TrimSpace(text) != "" {
			l.log.Info("plugin output", "line", text)
			last += text + "\n"
			last = last[max(0, len(last)-lastWordsBytes):]
		}
	}
}

// watch returns when the plugin no longer answers. A slow node does not count, so the
// question is one that a gRPC server answers by itself, if only with UNIMPLEMENTED.
func (l *launcher) watch(ctx context.Context, listening chan<- struct{}) error {
	const redial = 20 * time.Millisecond
	conn, err := grpc.NewClient((&url.URL{Scheme: "unix", Path: l.socket}).String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: redial, Multiplier: 1, MaxDelay: redial}, MinConnectTimeout: l.timeout}))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	answers := func() bool {
		began := time.Now()
		bounded, cancel := context.WithTimeout(ctx, l.timeout)
		defer cancel()
		_, _ = grpc_health_v1.NewHealthClient(conn).Check(bounded, &grpc_health_v1.HealthCheckRequest{}, grpc.WaitForReady(true))
		return ctx.Err() == nil && time.Since(began) < l.timeout
	}
	if !answers() {
		return fmt.Errorf("the plugin did not serve gRPC at $INDEXERD_PLUGIN_ADDRESS within %s", l.timeout)
	}
	close(listening)
	for answers() {
		select {
		case <-time.After(l.timeout / 4):
		case <-ctx.Done():
		}
	}
	return fmt.Errorf("the plugin answered nothing for %s, and was ended", l.timeout)
}
