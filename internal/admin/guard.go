package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	rpc "google.golang.org/grpc/status"
)

const tokenVariable = "INDEXERD_ADMIN_TOKEN"

// Token returns the admin token of the environment, without the line end that a secret's file may have given it.
func Token() string { return strings.TrimSpace(os.Getenv(tokenVariable)) }

// authorize decides whether a caller may change anything, or see a chain's data: rows, or records in quarantine.
func (s *service) authorize(ctx context.Context) error {
	if s.Token == "" {
		if s.loopback {
			return nil
		}
		return rpc.Error(codes.PermissionDenied, "this listener is not on loopback, so rows and changes need a token: start the daemon with "+tokenVariable+" set")
	}
	for _, header := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") && sameSecret(token, s.Token) {
			return nil
		}
	}
	return rpc.Error(codes.Unauthenticated, "the admin token is missing or wrong: send the daemon's "+tokenVariable+" as a bearer token")
}

// sameSecret compares digests, so that the time taken does not even tell the length.
func sameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// refuseForeign keeps out the pages that the operator's browser has open. Such a page gives itself away
// by its Origin or, if it has pointed its own domain at loopback, by the Host.
func refuseForeign(r *http.Request, loopback bool) error {
	if origin := r.Header.Get("Origin"); origin != "" {
		if u, err := url.Parse(origin); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return rpc.Error(codes.PermissionDenied, "a web page of another origin may not call the admin API")
		}
	}
	if host := hostname(r); loopback && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return rpc.Error(codes.PermissionDenied, "a loopback listener answers only if the Host header is localhost or a loopback address")
	}
	return nil
}

func hostname(r *http.Request) string {
	return strings.ToLower((&url.URL{Host: r.Host}).Hostname())
}
