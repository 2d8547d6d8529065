package admin

import (
	"context"
	"embed"
	"encoding/json"
	"io/fs"
	"net"
	"net/http"
	"net/netip"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
)

//go:embed page
var files embed.FS

// JSON is how REST and the commands write messages: in snake_case, with zero values present.
var JSON = protojson.MarshalOptions{UseProtoNames: true, EmitUnpopulated: true}

// HTTP returns the handler for a listener at address.
func (a *Admin) HTTP(address net.Addr) http.Handler {
	service := a.service(address)
	marshaler := &runtime.JSONPb{MarshalOptions: JSON}
	gateway := runtime.NewServeMux(runtime.WithMarshalerOption(runtime.MIMEWildcard, marshaler), runtime.WithDisablePathLengthFallback())
	// Neither can fail: one only adds routes, and the other has a constant, valid path.
	_ = pb.RegisterAdminServiceHandlerServer(context.Background(), gateway, service)
	page, _ := fs.Sub(files, "page")

	mux := http.NewServeMux()
	mux.Handle("/v1/", http.MaxBytesHandler(gateway, maxRequestBytes))
	mux.Handle("GET /v1/", limitReads(gateway))
	mux.Handle("GET /v1/streams/{stream}/watch", service.serveWatch(gateway, marshaler))
	mux.Handle("GET /metrics", limitReads(promhttp.HandlerFor(a.Metrics, promhttp.HandlerOpts{})))
	mux.HandleFunc("GET /healthz", a.serveLiveness)
	mux.HandleFunc("GET /readyz", a.serveReadiness)
	mux.Handle("GET /links", limitReads(http.HandlerFunc(a.serveLinks)))
	mux.Handle("GET /{$}", http.FileServerFS(page))
	mux.Handle("GET /{file}", http.FileServerFS(page))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		if err := refuseForeign(r, service.loopback); err != nil {
			runtime.HTTPError(r.Context(), gateway, marshaler, w, r, err)
			return
		}
		mux.ServeHTTP(w, withPeer(r))
	})
}

// withPeer names the caller as gRPC does, for the log of changes.
func withPeer(r *http.Request) *http.Request {
	caller, _ := netip.ParseAddrPort(r.RemoteAddr)
	return r.WithContext(peer.NewContext(r.Context(), &peer.Peer{Addr: net.TCPAddrFromAddrPort(caller)}))
}

func (a *Admin) serveLinks(w http.ResponseWriter, r *http.Request) {
	links, err := a.Links(r.Context(), hostname(r))
	if err != nil {
		http.Error(w, "the GraphQL schema is not available", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(links) // fails only if the client has gone
}
