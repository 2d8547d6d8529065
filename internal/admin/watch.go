package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	rpc "google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// sendTimeout is how long a watcher over HTTP may leave a message unread.
const sendTimeout = time.Minute

func (s *service) Watch(request *pb.WatchRequest, stream grpc.ServerStreamingServer[pb.Change]) error {
	return s.watch(stream.Context(), request, func(m *deliver.Message) error {
		return stream.Send(&pb.Change{
			Type: m.Type, Stream: m.Stream, Cursor: m.Cursor, From: position(m.From), To: position(m.To),
			Rows: convert(m.Rows, jsontext.Value.String), Deleted: convert(m.Deleted, jsontext.Value.String),
		})
	})
}

func position(p *deliver.Position) *pb.Position {
	if p == nil {
		return nil
	}
	return &pb.Position{Height: p.Height, Index: p.Index}
}

// mustHaveLog accepts a projection's tables in place of the projection.
func (s *service) mustHaveLog(name string) error {
	var known []string
	for _, st := range s.Engine.Status().Streams {
		if st.Kind != status.KindProjection {
			known = append(known, st.Name)
		} else if st.Name == name && !slices.Contains(st.Tables, name) {
			return rpc.Errorf(codes.NotFound, "%s is a projection; watch one of its tables: %s", name, strings.Join(st.Tables, ", "))
		}
		known = append(known, st.Tables...)
	}
	return mustBeAmong(known, name)
}

// watch returns only with an error.
func (s *service) watch(ctx context.Context, request *pb.WatchRequest, send func(*deliver.Message) error) error {
	if err := s.authorize(ctx); err != nil {
		return err
	}
	if err := s.mustHaveLog(request.Stream); err != nil {
		return err
	}
	err := s.Hub.Watch(ctx, request.Stream, request.Cursor, request.History, send)
	switch {
	case errors.Is(err, deliver.ErrBadCursor):
		return rpc.Error(codes.InvalidArgument, err.Error())
	case errors.Is(err, deliver.ErrCursorExpired):
		return rpc.Error(codes.OutOfRange, err.Error()+"; empty your copy, and start again with history and no cursor")
	case errors.Is(err, deliver.ErrTooManyWatchers):
		return rpc.Error(codes.ResourceExhausted, err.Error())
	case errors.Is(err, store.ErrUnknownStream): // it is in the config, and the daemon is still starting
		return rpc.Error(codes.Unavailable, "the stream has not started yet")
	default:
		return explain(err)
	}
}

// serveWatch is Watch as lines of JSON. The gateway cannot stream from a service in its own process, and would quote the rows.
func (s *service) serveWatch(gateway *runtime.ServeMux, marshaler runtime.Marshaler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query, control, started := r.URL.Query(), http.NewResponseController(w), false
		history, err := strconv.ParseBool(cmp.Or(query.Get("history"), "false"))
		if err != nil {
			runtime.HTTPError(r.Context(), gateway, marshaler, w, r, rpc.Error(codes.InvalidArgument, "history must be true or false"))
			return
		}
		request := &pb.WatchRequest{Stream: r.PathValue("stream"), Cursor: query.Get("cursor"), History: history}
		ctx := metadata.NewIncomingContext(r.Context(), metadata.MD{"authorization": r.Header.Values("Authorization")})
		var line []byte
		err = s.watch(ctx, request, func(m *deliver.Message) error {
			w.Header().Set("Content-Type", "application/x-ndjson")
			started = true
			_ = control.SetWriteDeadline(time.Now().Add(sendTimeout)) // if the connection is closed, the write says so
			line = append(m.AppendJSON(line[:0]), '\n')
			if _, err := w.Write(line); err != nil {
				return err
			}
			return errors.Join(control.Flush(), control.SetWriteDeadline(time.Time{}))
		})
		if started {
			panic(http.ErrAbortHandler) // a clean end would tell the client that there is no more
		}
		runtime.HTTPError(r.Context(), gateway, marshaler, w, r, err)
	}
}
