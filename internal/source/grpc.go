package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"path"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// keepaliveAfter is the silence after which a connection is pinged.
const keepaliveAfter = 30 * time.Second

var _ grpc.ClientConnInterface = (*Endpoint)(nil)

// Invoke makes one gRPC call, within the source's limits. With NewStream it lets generated clients use an Endpoint.
func (e *Endpoint) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	conn, err := e.connect()
	if err != nil {
		return err
	}
	return e.call(ctx, path.Base(method), func(ctx context.Context) error {
		return classifyStatus(conn.Invoke(e.withHeaders(ctx), method, request, reply, options...))
	})
}

// NewStream opens a subscription. It has no deadline, and does not count against the source's concurrency.
func (e *Endpoint) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	conn, err := e.connect()
	if err != nil {
		return nil, err
	}
	if err := e.transport.limiter.Wait(ctx); err != nil {
		return nil, err
	}
	stream, err := conn.NewStream(e.withHeaders(ctx), desc, method, options...)
	return stream, classifyStatus(err)
}

func (e *Endpoint) withHeaders(ctx context.Context) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.New(e.transport.cfg.Headers))
}

func classifyStatus(err error) error {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.Unauthenticated, codes.PermissionDenied:
		return Permanent(err)
	}
	return err
}

func (e *Endpoint) connect() (*grpc.ClientConn, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.conn != nil {
		return e.conn, nil
	}
	security, port := insecure.NewCredentials(), "80"
	if e.url.Scheme == "https" {
		security, port = credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12}), "443"
	}
	target := "passthrough:///" + net.JoinHostPort(e.url.Hostname(), cmp.Or(e.url.Port(), port))
	if e.url.Scheme == "unix" {
		target = e.url.String()
	}
	var err error
	e.conn, err = grpc.NewClient(target,
		grpc.WithTransportCredentials(security),
		grpc.WithUserAgent("indexerd"),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: keepaliveAfter, Timeout: keepaliveAfter / 3}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxResponseBytes)),
		// Try does the backing off, so the connection must be ready to go whenever it is.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstRetry, Multiplier: 2, MaxDelay: longestRetry},
			MinConnectTimeout: e.transport.cfg.Timeout,
		}),
	)
	return e.conn, err
}

func (e *Endpoint) disconnect() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.conn != nil {
		_ = e.conn.Close() // fails only when already closed
		e.conn = nil
	}
}
