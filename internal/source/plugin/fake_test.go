package plugin_test

import (
	"context"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/pluginv1"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/plugin"
)

// A fake is a plugin whose feeds are named by words in the selector. Height h has one
// record: for state it sets the key h%5 to h, or deletes it if h is a multiple of 7.
type fake struct {
	pb.UnimplementedSourceServiceServer
	url  string
	head atomic.Int64

	mu    sync.Mutex // guards calls
	calls map[string]int
}

// newFake serves a plugin, whose answers pass through tamper unless that is nil.
func newFake(t *testing.T, tamper func(response any) error) *fake {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	f := &fake{url: "http://" + listener.Addr().String(), calls: map[string]int{}}
	f.head.Store(40)
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		f.mu.Lock()
		f.calls[path.Base(info.FullMethod)]++
		f.mu.Unlock()
		response, err := handle(ctx, request)
		if err == nil && tamper != nil {
			err = tamper(response)
		}
		return response, err
	}))
	pb.RegisterSourceServiceServer(server, f)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return f
}

func (f *fake) count(method string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.calls[method]
}

func has(selector *pb.Selector, word string) bool { return strings.Contains(selector.Json, word) }
func hash(height int64) string                    { return fmt.Sprint("h", height) }
func document(n int64) string                     { return fmt.Sprintf(`{"tx":"t%d","data":{"n":%[1]d}}`, n) }

func record(selector *pb.Selector, h int64) *pb.Record {
	r := &pb.Record{Height: h, TimeMs: 1000 * h, Data: []byte(document(h))}
	if has(selector, "custom") {
		r.Data = fmt.Append(nil, h)
	}
	if selector.State {
		r.Key, r.Deleted = fmt.Sprint("k", h%5), h%7 == 0
	}
	return r
}

func (f *fake) Identity(context.Context, *pb.IdentityRequest) (*pb.IdentityResponse, error) {
	return &pb.IdentityResponse{Identity: "fake"}, nil
}

func (f *fake) Head(context.Context, *pb.HeadRequest) (*pb.HeadResponse, error) {
	head := f.head.Load()
	return &pb.HeadResponse{Latest: head, Final: head}, nil
}

func (f *fake) Hash(_ context.Context, r *pb.HashRequest) (*pb.HashResponse, error) {
	if r.Height > f.head.Load() {
		return &pb.HashResponse{}, nil
	}
	return &pb.HashResponse{Hash: hash(r.Height)}, nil
}

func (f *fake) Lookup(_ context.Context, r *pb.LookupRequest) (*pb.LookupResponse, error) {
	return &pb.LookupResponse{Data: []byte(r.Name + " 1")}, nil
}

func (f *fake) Open(_ context.Context, r *pb.OpenRequest) (*pb.OpenResponse, error) {
	if has(r.Selector, "custom") && r.Selector.Lookups["abi"] == nil {
		return &pb.OpenResponse{Needs: []string{"abi"}}, nil
	}
	return &pb.OpenResponse{
		Shape: `{"n": "bigint"}`, Linked: true, DecodeKey: string(r.Selector.Lookups["abi"]),
		Changes: has(r.Selector, "changes"), Snapshots: has(r.Selector, "snapshots"),
	}, nil
}

func (f *fake) Fetch(_ context.Context, r *pb.FetchRequest) (*pb.FetchResponse, error) {
	switch {
	case r.To-r.From > 20:
		return nil, status.Error(codes.ResourceExhausted, "too wide")
	case r.From > f.head.Load():
		return nil, status.Error(codes.InvalidArgument, "not yet")
	}
	through := min(r.To, f.head.Load())
	response := &pb.FetchResponse{Through: through, Hash: hash(through), ParentHash: hash(r.From - 1)}
	for h := r.From; h <= through; h++ {
		response.Records = append(response.Records, record(r.Selector, h))
		if has(r.Selector, "late") && h%7 == 3 {
			response.Records[h-r.From].Pending = true
		}
	}
	return response, nil
}

func (f *fake) Complete(_ context.Context, r *pb.CompleteRequest) (*pb.CompleteResponse, error) {
	return &pb.CompleteResponse{Records: []*pb.Record{record(r.Selector, r.Records[0].Height)}}, nil
}

// Snapshot has a page for each key, and does not know when one changed.
func (f *fake) Snapshot(_ context.Context, r *pb.SnapshotRequest) (*pb.SnapshotResponse, error) {
	key, head := int64(len(r.Cursor)), f.head.Load()
	response := &pb.SnapshotResponse{Height: head, Hash: hash(head)}
	if last := record(r.Selector, head-(head-key)%5); !last.Deleted {
		last.Height = 0
		response.Records = append(response.Records, last)
	}
	if key < 4 {
		response.NextCursor = r.Cursor + "."
	}
	return response, nil
}

func (f *fake) Decode(_ context.Context, r *pb.DecodeRequest) (*pb.DecodeResponse, error) {
	response := &pb.DecodeResponse{DecodeKey: string(r.Selector.Lookups["abi"])}
	for _, record := range r.Records {
		result := &pb.Decoded{}
		switch n, err := strconv.ParseInt(string(record.Data), 10, 64); {
		case err != nil:
			result.Outcome = &pb.Decoded_Error{Error: "no number"}
		case n%2 == 1:
			result.Outcome = &pb.Decoded_Skip{Skip: true}
		default:
			result.Outcome = &pb.Decoded_Json{Json: document(n)}
		}
		response.Results = append(response.Results, result)
	}
	return response, nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open opens a stream's `events` or `state` on a source with the given keys.
func open(t *testing.T, keys, selector string) (source.Source, source.Feed, error) {
	t.Helper()
	cfg, err := config.Parse("indexerd.yaml", fmt.Appendf(nil,
		"sources:\n  p: {type: plugin, poll_interval: 5ms, %s}\nstreams:\n  s: {source: p, %s}\n", keys, selector))
	must(t, err)
	transport, err := source.NewTransport(cfg.Sources[0], nil)
	must(t, err)
	t.Cleanup(transport.Close)
	src, err := plugin.Driver.New(cfg.Sources[0], transport)
	if err != nil {
		return nil, nil, err
	}
	t.Cleanup(func() { must(t, src.Close()) })
	chosen := source.Selector{Section: cfg.Streams[0].Events}
	if state := cfg.Streams[0].State; state.Present() {
		chosen = source.Selector{State: true, Section: state}
	}
	chosen.Recall = func(ctx context.Context, _ string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
		return fetch(ctx)
	}
	feed, err := src.Open(t.Context(), chosen)
	return src, feed, err
}
