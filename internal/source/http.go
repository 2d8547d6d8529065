package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// An HTTPRequest is a GET, or with a body a POST of JSON.
type HTTPRequest struct {
	// Name labels the request in errors and metrics, so it holds no heights or keys.
	Name string
	// Path is appended to the endpoint's URL. It is already escaped, and may end in a query.
	Path string
	Body []byte
	// Calls is how many calls a batch holds. It may be 0 for a request that is no batch.
	Calls int
	// RefusesSize, unless nil, tells from the body of an HTTP 429 that the request was too large, and not too soon.
	RefusesSize func(body []byte) bool
}

// A StatusError is an answer other than 200.
type StatusError struct {
	Code int
	Body []byte // its beginning
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("HTTP %d: %.300q", e.Code, bytes.TrimSpace(e.Body))
}

// ErrTooLarge means that an answer passed MaxResponseBytes.
var ErrTooLarge = fmt.Errorf("the answer is larger than %d MiB", MaxResponseBytes>>20)

func newHTTPClient(concurrency int) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, concurrency
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: keepaliveAfter}
	return &http.Client{
		Transport: transport,
		// A redirect would carry the source's headers to a host that the config does not name.
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if next.URL.Host != via[0].URL.Host || len(via) > 5 {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

// HTTP makes one request, and streams the body of a 200 to read. Any other status is a *StatusError.
// If read returns a Throttled error, it may be called again with the answer to a repeated request.
func (e *Endpoint) HTTP(ctx context.Context, request HTTPRequest, read func(body io.Reader) error) error {
	return e.call(ctx, request.Name, max(request.Calls, 1), func(ctx context.Context) error {
		response, err := e.send(ctx, request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return statusError(request, response)
		}
		body := &answerReader{ctx: ctx, body: http.MaxBytesReader(nil, response.Body, MaxResponseBytes), usage: e.transport.usage}
		defer body.release()
		err = read(body)
		if err == nil {
			// Reading to the end shows that the answer was whole, and frees the connection.
			_, err = io.Copy(io.Discard, body)
		}
		_, capped := errors.AsType[*http.MaxBytesError](err)
		if capped {
			return Refused(ErrTooLarge)
		}
		return err
	})
}

// ordinaryAnswer is the size up to which the source's concurrency alone bounds the answers in flight.
const ordinaryAnswer = 8 << 20

// An answerReader counts the bytes of an answer, and holds memory for those beyond ordinaryAnswer.
type answerReader struct {
	ctx        context.Context
	body       io.Reader
	usage      *Usage
	read, held int
}

func (r *answerReader) Read(into []byte) (int, error) {
	n, err := r.body.Read(into)
	r.usage.Bytes.Add(int64(n))
	r.read += n
	if r.read > ordinaryAnswer {
		r.held += n
		if err := Hold(r.ctx, n); err != nil {
			return n, err
		}
	}
	return n, err
}

func (r *answerReader) release() {
	_ = Hold(r.ctx, -r.held) // the request is over, whether or not its context has ended
}

func (e *Endpoint) send(ctx context.Context, request HTTPRequest) (*http.Response, error) {
	method := http.MethodGet
	if request.Body != nil {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(ctx, method, e.resolve(request.Path), bytes.NewReader(request.Body))
	if err != nil {
		return nil, withoutURL(err)
	}
	r.Header.Set("User-Agent", "indexerd")
	if request.Body != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	// A node on this machine would spend longer compressing than sending.
	host := e.url.Hostname()
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		r.Header.Set("Accept-Encoding", "identity")
	}
	for name, text := range e.transport.cfg.Headers {
		r.Header.Set(name, text)
	}
	if r.Header.Get("Accept-Encoding") == "gzip" {
		r.Header.Del("Accept-Encoding") // the client unpacks only what it has asked for by itself
	}
	response, err := e.transport.client.Do(r)
	return response, withoutURL(err)
}

// resolve appends a path, and keeps the URL's own query, which may hold its key.
func (e *Endpoint) resolve(path string) string {
	if path == "" {
		return e.url.String()
	}
	base := *e.url
	base.RawQuery, base.Fragment = "", ""
	full := strings.TrimSuffix(base.String(), "/") + path
	switch {
	case e.url.RawQuery == "":
		return full
	case strings.Contains(path, "?"):
		return full + "&" + e.url.RawQuery
	}
	return full + "?" + e.url.RawQuery
}

func withoutURL(err error) error {
	e, ok := errors.AsType[*url.Error](err)
	if ok {
		return e.Err
	}
	return err
}

func statusError(request HTTPRequest, response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10)) // the status says enough without it
	err := &StatusError{Code: response.StatusCode, Body: body}
	wait := RetryAfter(response.Header.Get("Retry-After"))
	switch {
	case err.Code == http.StatusUnauthorized || err.Code == http.StatusForbidden:
		return Permanent(fmt.Errorf("%w; check the source's url and headers", err))
	case wait <= 0 && request.RefusesSize != nil && request.RefusesSize(body):
		return err
	case err.Code == http.StatusTooManyRequests || wait > 0:
		return Throttled(err, wait)
	}
	return err
}

// RetryAfter reads the HTTP header of that name. It gives 0 for none.
func RetryAfter(header string) time.Duration {
	seconds, err := strconv.ParseInt(header, 10, 32)
	if err == nil {
		return time.Duration(seconds) * time.Second
	}
	date, err := http.ParseTime(header)
	if err == nil {
		return time.Until(date)
	}
	return 0
}
