// Package admin serves the operator: AdminService over gRPC and REST, probes, metrics and the status page.
package admin

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

const (
	maxRequestBytes = 64 << 10
	maxHeaderBytes  = 16 << 10
	probeTimeout    = 3 * time.Second
	readTimeout     = 15 * time.Second
	// ChangeTimeout is the longest that a call may take. A rewind may have many rows to remove.
	ChangeTimeout = 10 * time.Minute
)

// An Engine runs the streams.
type Engine interface {
	Status() status.Status
	Ready(ctx context.Context) error
}

// An Admin is what the admin listeners serve.
type Admin struct {
	Engine  Engine
	Store   *store.Store
	Hub     *deliver.Hub
	Metrics *status.Metrics
	Version string
	// Token, if set, is needed for rows and for every change.
	Token string
	// Links returns the address of a GraphQL query for each table and view that has one, for a browser that came by host.
	Links func(ctx context.Context, host string) (map[string]string, error)
	// Changed is called after each change, so that the engine need not wait to notice it.
	Changed func()
}

// GRPC returns the server for a listener at address.
func (a *Admin) GRPC(address net.Addr, options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.InTapHandle(limitCalls()),
		grpc.ChainUnaryInterceptor(containUnaryPanic),
		grpc.ChainStreamInterceptor(containStreamPanic),
		grpc.MaxConcurrentStreams(256),
		grpc.ConnectionTimeout(readTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: 5 * time.Minute, Time: time.Minute}),
	)...)
	pb.RegisterAdminServiceServer(server, a.service(address))
	grpc_health_v1.RegisterHealthServer(server, health{engine: a.Engine})
	reflection.Register(server)
	return server
}

func (a *Admin) service(address net.Addr) *service {
	tcp, ok := address.(*net.TCPAddr)
	return &service{Admin: a, loopback: ok && tcp.IP.IsLoopback()}
}
