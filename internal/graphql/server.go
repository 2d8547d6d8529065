// Package graphql serves streams, rollups and views as a read-only GraphQL API in Hasura's dialect.
//
// The schema is made from the config and PostgreSQL's catalog (catalog, model, sdl), and made again when either changes.
// A request is validated (document, input) and compiled (compile, list, filter, order, cursor) into one SQL statement,
// which returns the answer as JSON text. A subscription runs its statement again after each commit (live).
package graphql

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	gqlgen "github.com/99designs/gqlgen/graphql"
	"github.com/99designs/gqlgen/graphql/handler/transport"
	"github.com/coder/websocket"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/indexerd/indexerd/internal/config"
)

const endpoint = "/graphql"

// A Server is the http.Handler of the GraphQL listener.
type Server struct {
	executor executor
	sockets  atomic.Int64
	// open ends when the Server is closed.
	open  context.Context
	close context.CancelFunc
}

// New returns a Server for a database. It connects when the first request comes.
func New(ctx context.Context, settings config.Database, cfg *config.Config, log *slog.Logger) (*Server, error) {
	db, err := openDatabase(ctx, settings)
	if err != nil {
		return nil, err
	}
	e := &engine{db: db, log: log, reading: make(chan struct{}, 1), logging: rate.Sometimes{Interval: time.Second}}
	h := &hub{engine: e, turns: semaphore.NewWeighted(connections / 2), queries: map[string]*liveQuery{}}
	s := &Server{executor: executor{engine: e, hub: h, outbox: newOutbox()}}
	s.open, s.close = context.WithCancel(context.Background())
	s.Apply(cfg)
	return s, nil
}

// Apply replaces the config. Subscriptions go on under the new one.
func (s *Server) Apply(cfg *config.Config) { s.executor.engine.config.Store(cfg) }

// Wake tells subscriptions that a stream has committed.
func (s *Server) Wake(stream string) { s.executor.hub.wake(stream) }

// Close ends the websockets, which http.Server.Shutdown leaves open, and waits for running statements.
func (s *Server) Close() {
	s.close()
	s.executor.engine.db.pool.Close()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	switch {
	case r.URL.Path == "/":
		http.Redirect(w, r, endpoint, http.StatusTemporaryRedirect)
	case r.URL.Path != endpoint && r.URL.Path != "/v1"+endpoint: // the second is Hasura's
		refuse(w, http.StatusNotFound, "the API is at "+endpoint)
	case !s.allowOrigin(w, r):
		refuse(w, http.StatusForbidden, "this origin is not among graphql.origins")
	case r.Method == http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
		w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
		w.Header().Set("Access-Control-Max-Age", "7200")
		w.WriteHeader(http.StatusNoContent)
	case strings.EqualFold(r.Header.Get("Upgrade"), "websocket"):
		s.serveSocket(w, r)
	case r.Method == http.MethodPost:
		s.servePost(w, r)
	case r.Method != http.MethodGet:
		w.Header().Set("Allow", "GET, POST, OPTIONS")
		refuse(w, http.StatusMethodNotAllowed, "use GET or POST")
	case !r.URL.Query().Has("query") && strings.Contains(r.Header.Get("Accept"), "text/html"):
		s.serveGraphiQL(w, r)
	default:
		transport.GET{}.Do(statusWriter{w}, r, s.executor)
	}
}

// allowOrigin applies CORS, to websockets too, for which browsers leave it to the server.
func (s *Server) allowOrigin(w http.ResponseWriter, r *http.Request) bool {
	origins, origin := s.executor.engine.config.Load().GraphQL.Origins, r.Header.Get("Origin")
	if slices.Contains(origins, "*") {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		return true
	}
	w.Header().Add("Vary", "Origin")
	if slices.ContainsFunc(origins, func(o string) bool { return strings.EqualFold(strings.TrimSuffix(o, "/"), origin) }) {
		w.Header().Set("Access-Control-Allow-Origin", origin)
		return true
	}
	_, host, _ := strings.Cut(origin, "://")
	return origin == "" || host == r.Host
}

func (s *Server) servePost(w http.ResponseWriter, r *http.Request) {
	r.Header.Del("Upgrade") // some clients offer HTTP/2 this way
	post := transport.POST{}
	if !post.Supports(r) {
		refuse(w, http.StatusUnsupportedMediaType, "send the request with Content-Type: application/json")
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if _, oversize := errors.AsType[*http.MaxBytesError](err); oversize {
		refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is larger than %d bytes", maxRequestBytes))
		return
	}
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		refuse(w, http.StatusBadRequest, "send one operation in each request: turn off the client's batching")
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body)) // one that was cut short is refused as bad JSON
	post.Do(statusWriter{w}, r, s.executor)
}

// socketKey marks the context of a websocket.
type socketKey struct{}

func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	defer s.sockets.Add(-1)
	if most := s.executor.engine.config.Load().GraphQL.MaxSubscribers; s.sockets.Add(1) > int64(most) {
		refuse(w, http.StatusServiceUnavailable, fmt.Sprintf("the server already has its maximum of %d websockets", most))
		return
	}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), socketKey{}, true))
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()
	transport.Websocket{
		Implementation:        transport.CoderWebsocketImplementation{AcceptOptions: websocket.AcceptOptions{InsecureSkipVerify: true}}, // see allowOrigin
		InitTimeout:           10 * time.Second,
		KeepAlivePingInterval: 20 * time.Second,
		PingPongInterval:      20 * time.Second,
		PayloadReadLimit:      new(int64(maxRequestBytes)),
	}.Do(w, r.WithContext(ctx), s.executor)
}

// A statusWriter answers an invalid query with 200 where gqlgen would say 422,
// as GraphQL over HTTP asks of application/json, and as Hasura's clients expect.
type statusWriter struct{ http.ResponseWriter }

func (w statusWriter) WriteHeader(status int) {
	if status == http.StatusUnprocessableEntity {
		status = http.StatusOK
	}
	w.ResponseWriter.WriteHeader(status)
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(gqlgen.Response{Errors: gqlerror.List{{Message: message}}}) // the client may have left
}
