package graphql

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
)

// admit applies CORS, to websockets too, for which browsers leave it to the server. It answers a request that it refuses.
func (s *Server) admit(w http.ResponseWriter, r *http.Request) bool {
	cfg := s.engine.config.Load().Config
	if slices.Contains(cfg.GraphQL.Origins, "*") {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		return true
	}
	w.Header().Add("Vary", "Origin")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin") // for the requests that a page makes without an Origin, as for a script
	origin := r.Header.Get("Origin")
	switch page := parseOrigin(origin); {
	case origin != "" && (isLoopback(page.Hostname()) || isListed(cfg, origin)):
		w.Header().Set("Access-Control-Allow-Origin", origin)
		return true
	case (origin == "" || strings.EqualFold(page.Host, r.Host)) && !mayBeRebound(cfg, r):
		return true
	}
	fix := fmt.Sprintf("to allow it, add %.200q to graphql.origins in the config", cmp.Or(origin, "http://"+r.Host))
	s.loggingOrigins.Do(func() { s.engine.log.Warn("refused a GraphQL request from a foreign origin: " + fix) })
	refuse(w, http.StatusForbidden, "this origin may not call the API: "+fix)
	return false
}

// mayBeRebound reports whether a request may come from a page that has pointed its own domain at a loopback listener.
// The browser takes such a page for the same origin, so only the Host gives it away. Under TLS, the certificate stops it.
func mayBeRebound(cfg *config.Config, r *http.Request) bool {
	listener, _, _ := net.SplitHostPort(cfg.Listen.GraphQL)
	host := parseOrigin("http://" + r.Host).Hostname()
	if !isLoopback(listener) || cfg.Listen.TLS.Cert != "" || isLoopback(host) || net.ParseIP(host) != nil {
		return false
	}
	return !slices.ContainsFunc(cfg.GraphQL.Origins, func(listed string) bool { return host != "" && parseOrigin(listed).Hostname() == host })
}

func isListed(cfg *config.Config, origin string) bool {
	return slices.ContainsFunc(cfg.GraphQL.Origins, func(listed string) bool { return strings.EqualFold(strings.TrimSuffix(listed, "/"), origin) })
}

// parseOrigin gives a URL without a host for text such as "null".
func parseOrigin(origin string) *url.URL {
	parsed, err := url.Parse(strings.ToLower(origin))
	if err != nil {
		return new(url.URL)
	}
	return parsed
}

func isLoopback(host string) bool {
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || net.ParseIP(host).IsLoopback()
}
