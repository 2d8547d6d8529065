package jsonrpc_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// exchange sends calls once to a server that gives response, and returns the request's body.
func exchange(t *testing.T, response string, calls ...*jsonrpc.Call) (request string, err error) {
	t.Helper()
	return exchangeWithStatus(t, http.StatusOK, response, calls...)
}

func exchangeWithStatus(t *testing.T, status int, response string, calls ...*jsonrpc.Call) (request string, err error) {
	t.Helper()
	requests := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- string(body)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, response)
	}))
	defer server.Close()
	transport, err := source.NewTransport(config.Source{URL: []string{server.URL}, Concurrency: 1, Timeout: time.Minute}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer transport.Close()
	_ = transport.Try(t.Context(), func(e *source.Endpoint) error {
		err = jsonrpc.Batch(t.Context(), e, calls...)
		return nil
	})
	return <-requests, err
}

func TestALoneCallIsAnObject(t *testing.T) {
	var got string
	request, err := exchange(t, `{"result":"yes","id":1}`, &jsonrpc.Call{Method: "m", Result: &got})
	if want := `{"jsonrpc":"2.0","id":1,"method":"m","params":[]}`; request != want || got != "yes" || err != nil {
		t.Errorf("sent %s, got %q, %v", request, got, err)
	}
}

func TestAnswersAreMatchedByID(t *testing.T) {
	results := make([]*int, 5)
	var calls []*jsonrpc.Call
	for i := range results {
		results[i] = new(-1)
		calls = append(calls, &jsonrpc.Call{Method: "m", Result: &results[i]})
	}
	_, err := exchange(t, `[{"result":20,"id":"2"},{"id":4,"result":null,"error":{"code":-5,"message":"no","data":{}}},
		{"id":3,"result":null},{"id":1,"error":null,"result":10},{"id":5}]`, calls...)
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); !ok || refusal.Code != -5 {
		t.Errorf("error = %v, want the fourth call's", err)
	}
	if *results[0] != 10 || *results[1] != 20 || results[2] != nil || calls[2].Err != nil {
		t.Errorf("results = %d, %d, %v (%v)", *results[0], *results[1], results[2], calls[2].Err)
	}
	if !errors.Is(calls[4].Err, jsonrpc.ErrUnanswered) {
		t.Errorf("a call without a result has the error %v", calls[4].Err)
	}
}

func TestBadResponsesAreErrors(t *testing.T) {
	for response, want := range map[string]string{
		``:                           "not JSON-RPC",
		`<html>`:                     "not JSON-RPC",
		`[7]`:                        "not JSON-RPC",
		`[{"id":1,"result":1}]`:      "unanswered",
		`[{"id":9,"result":1}]`:      "not made",
		`[{"id":1,"result":"text"}]`: `unexpected kind at "/0/result"`,
		`[{"id":1,"result":1},{"id":2,"result":2}`:        "EOF",
		`{"id":null,"error":{"message":"batch limit 1"}}`: "batch limit 1",
	} {
		_, err := exchange(t, response, &jsonrpc.Call{Result: new(int)}, &jsonrpc.Call{Result: new(int)})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", response, err, want)
		}
	}
}

func TestAnHTTP429IsARateLimitUnlessItSpeaksOnlyOfSize(t *testing.T) {
	for body, throttled := range map[string]bool{
		`{"error":{"message":"block range too large"}}`:           false,
		`query returned more than 10000 results`:                  false,
		`{"error":{"message":"rate limit: 100 blocks a second"}}`: true,
		`<html>outside the allowed range</html>`:                  true,
		``:                                                        true,
	} {
		_, err := exchangeWithStatus(t, http.StatusTooManyRequests, body, &jsonrpc.Call{Result: new(int)}, &jsonrpc.Call{Result: new(int)})
		if err == nil || (source.Classify(err).Wait > 0) != throttled {
			t.Errorf("%s: error = %v, wait = %s", body, err, source.Classify(err).Wait)
		}
	}
}

func TestRefusalsInEveryForm(t *testing.T) {
	for _, c := range []struct {
		item, want string
		throttled  bool
	}{
		{`{"code":-32005,"message":"Too Many Requests","data":{"see":"x"}}`, "Too Many Requests", true},
		{`{"id":null,"error":{"code":-32007,"message":"25/second request limit reached"}}`, "25/second", true},
		{`{"id":1,"error":{"code":429,"message":"slow down"}}`, "slow down", true},
		{`{"id":1,"error":"daily quota used"}`, "daily quota", true},
		{`{"id":1,"error":{"code":"-32005","message":"request limit: range of 100 blocks"}}`, "error -32005", false},
		{`{"id":1,"error":{"code":3,"message":"execution reverted: rate limit"}}`, "reverted", false},
		{`{"id":1,"error":{"reason":"no"}}`, "reason", false},
	} {
		var second int
		_, err := exchange(t, `[`+c.item+`,{"id":2,"result":7}]`, &jsonrpc.Call{Result: new(int)}, &jsonrpc.Call{Result: &second})
		if err == nil || !strings.Contains(err.Error(), c.want) || (source.Classify(err).Wait > 0) != c.throttled || second != 7 {
			t.Errorf("%s: error = %v, wait = %s, second result = %d", c.item, err, source.Classify(err).Wait, second)
		}
	}
}
