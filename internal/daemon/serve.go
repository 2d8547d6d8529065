package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/indexerd/indexerd/internal/admin"
	"github.com/indexerd/indexerd/internal/config"
)

// drainTimeout is how long requests may go on once the daemon is told to stop.
const drainTimeout = 5 * time.Second

// servers run until their context ends. A listener that is off is nil, and so is secure without TLS.
type servers struct {
	http, grpc, graphql net.Listener
	secure              *tls.Config
}

// listen takes all the addresses, or none.
func listen(cfg *config.Config) (s servers, err error) {
	s.secure, err = loadTLS(cfg)
	if err != nil {
		return s, err
	}
	var attrs []any
	for _, l := range []struct {
		key, address string
		listener     *net.Listener
	}{{"http", cfg.Listen.HTTP, &s.http}, {"grpc", cfg.Listen.GRPC, &s.grpc}, {"graphql", cfg.Listen.GraphQL, &s.graphql}} {
		if l.address == "" {
			continue
		}
		*l.listener, err = net.Listen("tcp", l.address)
		if err != nil {
			s.close()
			return s, fmt.Errorf("%w; give listen.%s or INDEXERD_LISTEN_%s another address, or off", err, l.key, strings.ToUpper(l.key))
		}
		attrs = append(attrs, l.key, (*l.listener).Addr().String())
	}
	if attrs != nil {
		slog.Info("listening", attrs...)
	}
	return s, nil
}

func (s servers) close() {
	for _, listener := range []net.Listener{s.http, s.grpc, s.graphql} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

// loadTLS reads the files again as they are used, so that a renewal needs no restart.
func loadTLS(cfg *config.Config) (*tls.Config, error) {
	files := cfg.Listen.TLS
	if files.Cert == "" {
		return nil, nil
	}
	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err == nil {
			current.Store(&pair)
		}
		return err
	}
	if err := load(); err != nil {
		return nil, cfg.At.Get("listen").Get("tls").Errorf("cert and key must be the PEM files of one pair: %v", err)
	}
	renewal := rate.Sometimes{Interval: time.Second}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		renewal.Do(func() {
			if err := load(); err != nil {
				slog.Warn("the old TLS certificate stays", "error", err)
			}
		})
		return current.Load(), nil
	}}, nil
}

// serve starts the servers in a group. They stop when ctx ends.
func (d *Daemon) serve(ctx context.Context, group *errgroup.Group) error {
	s, err := listen(d.Config())
	if err != nil {
		return err
	}
	a := &admin.Admin{
		Engine: d, Store: d.Store, Hub: d.Hub, Metrics: d.Metrics, Version: d.version, Token: admin.Token(), Changed: d.Supervisor.Nudge,
		Links: func(ctx context.Context, host string) (map[string]string, error) { return d.links(ctx, s, host) },
	}
	if s.http != nil {
		group.Go(func() error {
			return s.serveHTTP(ctx, s.http, a.HTTP(s.http.Addr()), admin.ChangeTimeout, maxConnections)
		})
	}
	if s.graphql != nil {
		limits := d.Config().GraphQL
		group.Go(func() error {
			return s.serveHTTP(ctx, s.graphql, d.GraphQL, limits.Timeout, maxConnections+limits.MaxSubscribers)
		})
	}
	if s.grpc != nil {
		group.Go(func() error { return s.serveGRPC(ctx, a) })
	}
	return nil
}

// serveHTTP gives the handler the time that it needs, and the client a minute more to read the answer.
func (s servers) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler, needs time.Duration, connections int) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      needs + time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	if s.secure != nil {
		listener = tls.NewListener(listener, s.secure)
	}
	listener = limitClients(server, listener, connections)
	return until(ctx, func() error { return server.Serve(listener) }, func() {
		draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		if server.Shutdown(draining) != nil {
			_ = server.Close()
		}
	})
}

// serveGRPC does not drain, since watchers never finish. A change that is cut short is rolled back.
func (s servers) serveGRPC(ctx context.Context, a *admin.Admin) error {
	var options []grpc.ServerOption
	if s.secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.secure)))
	}
	server := a.GRPC(s.grpc.Addr(), options...)
	return until(ctx, func() error { return server.Serve(netutil.LimitListener(s.grpc, maxConnections)) }, server.Stop)
}

// until runs a server until it fails, or ctx ends and stop has returned.
func until(ctx context.Context, serve func() error, stop func()) error {
	defer stop()
	failed := make(chan error, 1)
	go func() { failed <- serve() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

// links returns the URL of a GraphQL query for each table and view, as reached from a browser that knows this machine as host.
func (d *Daemon) links(ctx context.Context, s servers, host string) (map[string]string, error) {
	links := map[string]string{}
	if s.graphql == nil {
		return links, nil
	}
	bound := s.graphql.Addr().(*net.TCPAddr)
	link := url.URL{Scheme: "http", Host: bound.String(), Path: "/graphql"}
	if s.secure != nil {
		link.Scheme = "https"
	}
	if bound.IP.IsUnspecified() || s.secure != nil {
		link.Host = net.JoinHostPort(cmp.Or(host, "localhost"), fmt.Sprint(bound.Port))
	}
	examples, err := d.GraphQL.Examples(ctx)
	for stream, query := range examples {
		link.RawQuery = url.Values{"query": {query}}.Encode()
		links[stream] = link.String()
	}
	return links, err
}
