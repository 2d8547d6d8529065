package source_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func transportTo(t *testing.T, cfg config.Source) *source.Transport {
	t.Helper()
	cfg.Concurrency = max(cfg.Concurrency, 1)
	if cfg.Timeout == 0 {
		cfg.Timeout = time.Minute
	}
	transport, err := source.NewTransport(cfg, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(transport.Close)
	return transport
}

func get(ctx context.Context, transport *source.Transport) (text string, err error) {
	err = transport.Try(ctx, func(e *source.Endpoint) error {
		return e.HTTP(ctx, source.HTTPRequest{Name: "get", Path: "/block?n=1"}, func(body io.Reader) error {
			read, err := io.ReadAll(body)
			text = string(read)
			return err
		})
	})
	return text, err
}

func TestAFailingOrRefusingEndpointIsPassedOver(t *testing.T) {
	answering := func(code int) string {
		return serve(t, func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(code); fmt.Fprint(w, r.URL) })
	}
	text, err := get(t.Context(), transportTo(t, config.Source{URL: []string{answering(500), answering(401), answering(200) + "/v2/?key=k"}}))
	if err != nil || text != "/v2/block?n=1&key=k" {
		t.Errorf("got %q, %v", text, err)
	}
	if _, err := get(t.Context(), transportTo(t, config.Source{URL: []string{answering(403)}})); !source.Classify(err).Permanent {
		t.Errorf("a refused key gives %v", err)
	}
	if _, err := get(t.Context(), transportTo(t, config.Source{URL: []string{answering(403), answering(503)}})); err == nil || source.Classify(err).Permanent {
		t.Errorf("one refusal and one outage give %v", err)
	}
}

func TestAnEndpointThatRefusedIsNotAskedAgainWhileAnotherRecovers(t *testing.T) {
	var refusals, requests atomic.Int32
	refusing := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		refusals.Add(1)
		w.WriteHeader(http.StatusUnauthorized)
	})
	down := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	recovering := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	if _, err := get(t.Context(), transportTo(t, config.Source{URL: []string{refusing, down, recovering}})); err != nil || refusals.Load() != 1 {
		t.Errorf("got %v after %d refusals", err, refusals.Load())
	}
}

func TestASilentNodeMeetsTheDeadline(t *testing.T) {
	var requests atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			<-r.Context().Done()
		}
		fmt.Fprint(w, "ok")
	})
	if text, err := get(t.Context(), transportTo(t, config.Source{URL: []string{url}, Timeout: time.Second})); err != nil || text != "ok" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	var allowedFrom atomic.Int64
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if allowedFrom.CompareAndSwap(0, time.Now().Add(time.Second).UnixNano()) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		} else if time.Now().UnixNano() < allowedFrom.Load() {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	if _, err := get(t.Context(), transportTo(t, config.Source{URL: []string{url}})); err != nil {
		t.Error(err)
	}
}

func TestConcurrencyIsBounded(t *testing.T) {
	var open atomic.Int32
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if open.Add(1) > 3 {
			w.WriteHeader(http.StatusForbidden)
		}
		time.Sleep(5 * time.Millisecond)
		open.Add(-1)
	})
	transport := transportTo(t, config.Source{URL: []string{url}, Concurrency: 3})
	var wg sync.WaitGroup
	for range 30 {
		wg.Go(func() {
			if _, err := get(t.Context(), transport); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for chunk, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = w.Write(chunk)
		}
	})
	transport := transportTo(t, config.Source{URL: []string{url}})
	err := transport.Try(t.Context(), func(e *source.Endpoint) error {
		return e.HTTP(t.Context(), source.HTTPRequest{Name: "get"}, func(io.Reader) error { return nil })
	})
	if !errors.Is(err, source.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestErrorsHoldNoSecretsEvenIfTheNodeEchoesThem(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprintln(r.URL, user, password, r.Header.Get("X-Key")), http.StatusForbidden)
	})
	url = strings.Replace(url, "//", "//user-secret:password-secret@", 1) + "/path-secret?key=query-secret"
	_, err := get(t.Context(), transportTo(t, config.Source{URL: []string{url}, Headers: map[string]string{"X-Key": "Bearer header-secret"}}))
	if told := fmt.Sprint(err, source.Classify(err).Endpoint); strings.Contains(told, "secret") || strings.Count(told, "[redacted]") != 5 {
		t.Errorf("got %s", told)
	}
}

func TestCacheSharesLoadsAndKeepsItsBudget(t *testing.T) {
	cache := source.NewCache[int, int](2500)
	var loads atomic.Int32
	ask := func(key int) {
		got, err := cache.Get(t.Context(), key, func() (int, int, error) { loads.Add(1); return -key, 900, nil })
		if got != -key || err != nil {
			t.Errorf("got %d, %v", got, err)
		}
	}
	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() { ask(1) })
	}
	wg.Wait()
	for _, key := range []int{2, 1, 3, 1, 2} { // 3 pushes out 2, which was used longest ago
		ask(key)
	}
	if loads.Load() != 4 {
		t.Errorf("%d loads, want 4", loads.Load())
	}
	if _, err := cache.Get(t.Context(), 9, func() (int, int, error) { return 0, 0, io.EOF }); err == nil {
		t.Error("the error is lost")
	}
	ask(9)
}

func TestALocalNodeCompressesOnlyIfTheHeadersSaySo(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept-Encoding") != "gzip" {
			fmt.Fprint(w, "plain")
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		fmt.Fprint(packed, "packed")
		_ = packed.Close()
	})
	for want, headers := range map[string]map[string]string{"plain": nil, "packed": {"accept-encoding": "gzip"}} {
		if got, err := get(t.Context(), transportTo(t, config.Source{URL: []string{url}, Headers: headers})); got != want || err != nil {
			t.Errorf("with the headers %v: got %q, %v", headers, got, err)
		}
	}
}

func TestRequestsThatWaitForAnAdmissionShareItsFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := transportTo(t, config.Source{URL: []string{"http://127.0.0.1:1", "http://127.0.0.1:2"}})
		var hangs atomic.Int32
		transport.Admit = func(_ context.Context, e *source.Endpoint) error {
			if !strings.HasSuffix(e.String(), ":1") {
				return nil
			}
			hangs.Add(1)
			time.Sleep(time.Minute)
			return source.ErrTimeout
		}
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				if err := transport.Try(t.Context(), func(*source.Endpoint) error { return nil }); err != nil {
					t.Error(err)
				}
			})
		}
		if wg.Wait(); hangs.Load() != 1 {
			t.Errorf("the endpoint that hangs was vetted %d times", hangs.Load())
		}
	})
}
