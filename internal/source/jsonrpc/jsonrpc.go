// Package jsonrpc makes JSON-RPC 2.0 calls over HTTP. Results are decoded as they arrive.
package jsonrpc

import (
	"context"
	"errors"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source"
)

// A Call is one question and, once it is sent, its outcome.
type Call struct {
	Method string
	Params []any
	// Result points to what the result is decoded into. A pointer to a pointer tells null from a value.
	Result any
	// Accept, unless nil, says which refusals are answers, and so no errors.
	Accept func(*Error) bool
	// Err is the node's *Error for this call, or ErrUnanswered.
	Err error
}

// Do makes one call, and decodes its result into the pointer result.
func Do(ctx context.Context, endpoint *source.Endpoint, method string, result any, params ...any) error {
	return Batch(ctx, endpoint, &Call{Method: method, Params: params, Result: result})
}

// Batch makes calls in one HTTP request, which is named after the last. A lone call is not sent as an array.
// The error is that of the request or else the first call's that has one; other calls may have succeeded.
// A refusal that speaks of a rate limit is marked as source.Throttled.
func Batch(ctx context.Context, endpoint *source.Endpoint, calls ...*Call) error {
	body, err := encode(calls)
	if err != nil {
		return err
	}
	for _, call := range calls {
		call.Err = ErrUnanswered
	}
	request := source.HTTPRequest{Name: calls[len(calls)-1].Method, Body: body, Calls: len(calls), RefusesSize: refusesSize}
	err = endpoint.HTTP(ctx, request, func(body io.Reader) error { return readResponse(body, calls) })
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.isRateLimit() {
		return source.Throttled(err, 0)
	}
	return err
}

// encode numbers the calls from 1.
func encode(calls []*Call) ([]byte, error) {
	type request struct {
		Version string `json:"jsonrpc"`
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  []any  `json:"params"`
	}
	requests := make([]request, len(calls))
	for i, call := range calls {
		requests[i] = request{"2.0", i + 1, call.Method, call.Params}
	}
	if len(requests) == 1 {
		return json.Marshal(requests[0])
	}
	return json.Marshal(requests)
}
