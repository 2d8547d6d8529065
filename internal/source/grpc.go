package source

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"path"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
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
	return e.call(ctx, path.Base(method), 1, func(ctx context.Context) error {
		var header, trailer metadata.MD
		all := append([]grpc.CallOption{grpc.Header(&header), grpc.Trailer(&trailer)}, options...)
		err := conn.Invoke(e.withHeaders(ctx), method, request, reply, all...)
		if isRateLimit(err) {
			return Throttled(err, retryAfter(header, trailer))
		}
		return classifyStatus(err)
	})
}

// NewStream opens a subscription. It has no deadline, and once open does not count against the source's concurrency.
func (e *Endpoint) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	conn, err := e.connect()
	if err != nil {
		return nil, err
	}
	if err := e.acquire(ctx, 1); err != nil {
		return nil, err
	}
	e.release()
	stream, err := conn.NewStream(e.withHeaders(ctx), desc, method, options...)
	if err != nil {
		return nil, classifyStatus(err)
	}
	return subscription{stream, e}, nil
}

// A subscription is a stream that a rate limit may refuse or end. Either shows only when a message is read.
type subscription struct {
	grpc.ClientStream
	endpoint *Endpoint
}

func (s subscription) RecvMsg(message any) error {
	err := s.ClientStream.RecvMsg(message)
	if !isRateLimit(err) {
		return err
	}
	header, _ := s.Header() // the stream has ended, so this does not wait
	refusal := Throttled(err, retryAfter(header, s.Trailer()))
	s.endpoint.noteRefusal(time.Now(), refusal)
	return refusal
}

func (e *Endpoint) withHeaders(ctx context.Context) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.New(e.transport.cfg.Headers))
}

// rateLimitWording also matches grpc-go's account of an HTTP 429 from a proxy.
var rateLimitWording = regexp.MustCompile(`(?i)rate.?limit|too many requests`)

// isRateLimit goes by the message, since the same codes also stand for an answer that is too large, or a node that is down.
func isRateLimit(err error) bool {
	s := status.Convert(err)
	return (s.Code() == codes.ResourceExhausted || s.Code() == codes.Unavailable) && rateLimitWording.MatchString(s.Message())
}

func retryAfter(header, trailer metadata.MD) time.Duration {
	values := metadata.Join(header, trailer).Get("retry-after")
	if len(values) == 0 {
		return 0
	}
	return RetryAfter(values[0])
}

func classifyStatus(err error) error {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.Unauthenticated, codes.PermissionDenied:
		return Permanent(err)
	}
	return err
}

// byteCounter is a stats.Handler that adds the size of each received message to a source's usage.
type byteCounter struct{ usage *Usage }

func (c byteCounter) HandleRPC(_ context.Context, event stats.RPCStats) {
	message, ok := event.(*stats.InPayload)
	if ok {
		c.usage.Bytes.Add(int64(message.Length))
	}
}

func (byteCounter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (byteCounter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (byteCounter) HandleConn(context.Context, stats.ConnStats)                       {}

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
		grpc.WithStatsHandler(byteCounter{e.transport.usage}),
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
