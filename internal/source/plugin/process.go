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
	exited    chan struct{}
	err       error // why it exited
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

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

	p := &process{began: time.Now(), stop: stop, listening: make(chan struct{}), exited: make(chan struct{})}
	lastWords := make(chan string)
	go func() { lastWords <- l.relay(output) }()
	go func() { stop(l.watch(ctx, p.listening)) }()
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // ProcessState tells more
		stop(fmt.Errorf("the plugin ended with %s", cmd.ProcessState))
		g.end()
		_ = sink.Close() // never fails
		p.err = context.Cause(ctx)
		if !errors.Is(p.err, errStopped) {
			l.log.Warn(p.err.Error())
		}
		if words := <-lastWords; words != "" {
			p.err = fmt.Errorf("%w; its last output was %q", p.err, words)
		}
	}()
	return p, nil
}

// relay logs a plugin's output line by line, and returns its end.
func (l *launcher) relay(output io.Reader) string {
	var last string
	for lines := bufio.NewReaderSize(output, maxLineBytes); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return strings.TrimSpace(last)
		}
		if text := l.secrets.Error(errors.New(string(line))).Error(); strings.TrimSpace(text) != "" {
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
