// Package redact keeps the keys in URLs and headers out of logs, status and errors.
package redact

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// shortestSecret spares harmless parts such as /v2 and /mainnet, which would garble messages.
const shortestSecret = 8

// URL returns only the scheme and host of a URL, since a key can be in any other part.
func URL(text string) string {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		return "(invalid URL)"
	}
	return u.Scheme + "://" + u.Host
}

// A Redactor removes secrets from text, such as an error page that echoes the request.
type Redactor struct{ replacer *strings.Replacer }

// New returns a Redactor for the secrets in URLs and in headers' values.
func New(urls []string, headers map[string]string) *Redactor {
	var secrets []string
	for _, text := range urls {
		if u, err := url.Parse(text); err == nil {
			password, _ := u.User.Password()
			secrets = append(secrets, u.User.Username(), password)
			secrets = append(secrets, strings.Split(u.Path+"/"+u.EscapedPath(), "/")...)
			for name, values := range u.Query() {
				for _, v := range values {
					secrets = append(secrets, cmp.Or(v, name), url.QueryEscape(v))
				}
			}
		}
	}
	for _, v := range headers {
		secrets = append(secrets, strings.Fields(v)...)
	}
	// A secret that contains another must go first.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, s := range secrets {
		if len(s) >= shortestSecret {
			pairs = append(pairs, s, "[redacted]")
		}
	}
	return &Redactor{strings.NewReplacer(pairs...)}
}

// Error returns an error that wraps err, and whose message has no secrets.
func (r *Redactor) Error(err error) error {
	if err == nil {
		return nil
	}
	return &redacted{message: r.replacer.Replace(err.Error()), cause: err}
}

type redacted struct {
	message string
	cause   error
}

func (e *redacted) Error() string { return e.message }
func (e *redacted) Unwrap() error { return e.cause }
