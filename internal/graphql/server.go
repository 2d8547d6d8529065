// Package graphql serves streams, rollups and views as a read-only GraphQL API in Hasura's dialect.
//
// The schema is made from the config and PostgreSQL's catalog (catalog, model, sdl), and made again when either changes.
// A request arrives (http, socket), is validated (document, input) and is compiled (compile, list, filter, order, cursor)
// into one SQL statement, which returns the answer as JSON text. A subscription runs its statement again after each commit (live).
// At each stage, all requests share one budget of memory (limits, memory).
package graphql

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/indexerd/indexerd/internal/config"
	plan "github.com/indexerd/indexerd/internal/table"
)

const endpoint = "/graphql"

// A Server is the http.Handler of the GraphQL listener.
type Server struct {
	engine         *engine
	hub            *hub
	sockets        atomic.Int64
	loggingOrigins rate.Sometimes
	// open ends when the Server is closed.
	open  context.Context
	close context.CancelFunc
}

// New returns a Server for a database, or for the config's read replica of that database. It connects when the first request comes.
func New(ctx context.Context, settings config.Database, cfg *config.Config, log *slog.Logger) (*Server, error) {
	settings.URL = cmp.Or(cfg.GraphQL.DatabaseURL, settings.URL)
	db, err := openDatabase(ctx, settings)
	if err != nil {
		return nil, err
	}
	e := newEngine(db, log)
	s := &Server{engine: e, hub: newHub(e), loggingOrigins: rate.Sometimes{First: 10, Interval: time.Second}}
	s.open, s.close = context.WithCancel(context.Background())
	s.Apply(cfg)
	return s, nil
}

// Apply replaces the config, and the plans of those of its streams that have one. Subscriptions go on under the new config.
func (s *Server) Apply(cfg *config.Config, plans ...*plan.Plan) {
	s.engine.config.Store(&setup{cfg, findNeverNull(cfg, plans)})
}

// Wake tells subscriptions that a stream has committed.
func (s *Server) Wake(stream string) { s.hub.wake(stream) }

// Close ends the websockets, which http.Server.Shutdown leaves open, and waits for running statements.
func (s *Server) Close() {
	s.close()
	s.engine.db.pool.Close()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !s.admit(w, r) {
		return
	}
	switch {
	case r.URL.Path == "/":
		http.Redirect(w, r, endpoint, http.StatusTemporaryRedirect)
	case r.URL.Path != endpoint && r.URL.Path != "/v1"+endpoint: // the second is Hasura's
		refuse(w, http.StatusNotFound, "the API is at "+endpoint)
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
	case strings.Contains(r.Header.Get("Accept"), "text/html"):
		s.serveEditor(w, r)
	default:
		s.serveGet(w, r)
	}
}
