package httpjson

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A question is a request with placeholders, and the place of the wanted value in its answer.
type question struct {
	name   string // its key in the config
	route  template
	method string
	// body is a JSON-RPC method's parameters, or else what is posted.
	body template
	path path
	// skipped holds the answers which say that there is no block at the height.
	skipped skipOptions
}

// newQuestion checks a request, which must use one of the placeholders if any are given, and no other.
func newQuestion(name string, at config.Section, o requestOptions, placeholders ...string) (*question, error) {
	route := cmp.Or(o.Get, o.Post)
	ways := slices.DeleteFunc([]string{o.Get, o.Method, o.Post}, func(way string) bool { return way == "" })
	switch {
	case len(ways) != 1:
		return nil, at.Errorf("needs exactly one of `get`, `method` (JSON-RPC) and `post`")
	case o.Params.Present() && o.Method == "":
		return nil, o.Params.Errorf("goes only with `method`")
	case o.Body.Present() != (o.Post != ""):
		return nil, at.Errorf("`post` and `body` go together")
	case route != "" && (route[0] != '/' || strings.ContainsAny(route, " #")):
		return nil, at.Errorf("the path is added to the source's url, so it begins with / and has no space or #")
	case slices.Contains(o.Path, wildcard):
		return nil, at.Get("path").Errorf("must lead to one value, so it has no [*]")
	}
	body := o.Body.Text()
	if o.Method != "" {
		body = cmp.Or(o.Params.Text(), "[]")
	}
	q := &question{name: name, method: o.Method, path: o.Path}
	var routeErr, bodyErr error
	q.route, routeErr = parseTemplate(route, inURL, placeholders)
	q.body, bodyErr = parseTemplate(body, inJSON, placeholders)
	if err := cmp.Or(routeErr, bodyErr); err != nil {
		return nil, at.Errorf("%w", err)
	}
	if err := q.checkBody(o); err != nil {
		return nil, err
	}
	if len(placeholders) > 0 && len(q.slots()) == 0 {
		return nil, at.Errorf("the request must say what it wants, with %s", spellPlaceholders(placeholders))
	}
	return q, nil
}

func (q *question) checkBody(o requestOptions) error {
	switch {
	case q.method != "":
		unquoted := o.Params.Text() == "" && len(o.Params.Items()) > 0
		_, err := splitParams(q.body.sample())
		if err != nil || unquoted {
			return o.Params.Errorf(`must be a JSON array in single quotes, as in '["{height:hex}", true]'; for named parameters, use post and body`)
		}
	case o.Body.Present() && !jsontext.Value(q.body.sample()).IsValid():
		return o.Body.Errorf(`must be JSON in single quotes, as in '{"number": {height}}'`)
	}
	return nil
}

func (q *question) slots() []slot { return slices.Concat(q.route.slots, q.body.slots) }

// uses reports whether the request has one of some placeholders.
func (q *question) uses(names ...string) bool {
	return slices.ContainsFunc(q.slots(), func(s slot) bool { return slices.Contains(names, s.name) })
}

func splitParams(array string) ([]any, error) {
	var list []jsontext.Value
	err := json.Unmarshal([]byte(array), &list)
	params := make([]any, len(list))
	for i, param := range list {
		params[i] = param
	}
	return params, err
}

// errSkipped is the error of ask for one of the answers in `skipped`.
var errSkipped = errors.New("the height is skipped")

// ask returns the wanted value, which is not null.
func (q *question) ask(ctx context.Context, endpoint *source.Endpoint, values scope) (*node, error) {
	answer, err := q.send(ctx, endpoint, values)
	if err != nil {
		return nil, err
	}
	wanted := answer.at(q.path)
	switch {
	case wanted.kind() != 'n':
		return wanted, nil
	case wanted != nil && q.skipped.Empty:
		return nil, errSkipped
	}
	return nil, fmt.Errorf("the answer to `%s` lacks the wanted value: %s", q.name, answer.explain(q.path))
}

// send returns the whole answer, or for a method its result.
func (q *question) send(ctx context.Context, endpoint *source.Endpoint, values scope) (*node, error) {
	route, routeErr := q.route.fill(values)
	body, bodyErr := q.body.fill(values)
	if err := cmp.Or(routeErr, bodyErr); err != nil {
		return nil, fmt.Errorf("`%s`: %w", q.name, err)
	}
	if q.method != "" {
		return q.call(ctx, endpoint, body)
	}
	request := source.HTTPRequest{Name: q.name, Path: route}
	if body != "" {
		request.Body = []byte(body)
	}
	answer := &node{}
	err := endpoint.HTTP(ctx, request, func(body io.Reader) error { return json.UnmarshalRead(body, &answer.text, lenient) })
	status, refused := errors.AsType[*source.StatusError](err)
	switch {
	case refused && slices.Contains(q.skipped.Status, status.Code):
		return nil, errSkipped
	case err != nil:
		return nil, err
	}
	return answer, q.errorIn(answer)
}

func (q *question) call(ctx context.Context, endpoint *source.Endpoint, array string) (*node, error) {
	params, err := splitParams(array)
	if err != nil {
		return nil, fmt.Errorf("the params of `%s`: %w", q.name, err)
	}
	answer := &node{}
	skipped := false
	accept := func(refusal *jsonrpc.Error) bool {
		skipped = slices.Contains(q.skipped.Code, int64(refusal.Code))
		return skipped
	}
	err = jsonrpc.Batch(ctx, endpoint, &jsonrpc.Call{Method: q.method, Params: params, Result: &answer.text, Accept: accept})
	if err == nil && skipped {
		return nil, errSkipped
	}
	return answer, err
}

// errorIn returns the error that stands in place of the wanted value, where `get` or `post` reaches a JSON-RPC server.
func (q *question) errorIn(answer *node) error {
	if answer.at(q.path).kind() != 'n' {
		return nil
	}
	refusal := answer.child("error")
	if refusal.kind() == 'n' {
		return nil
	}
	code, err := refusal.child("code").scalar().Int()
	if err == nil && slices.Contains(q.skipped.Code, code) {
		return errSkipped
	}
	return fmt.Errorf("the answer to `%s` is an error: %.500q", q.name, []byte(refusal.text))
}

func (q *question) askHeight(ctx context.Context, endpoint *source.Endpoint) (int64, error) {
	answer, err := q.ask(ctx, endpoint, scope{})
	if err != nil {
		return 0, err
	}
	height, err := answer.scalar().Int()
	if err != nil || height < -1 {
		return 0, fmt.Errorf("the answer to `%s` is not a height, so check its `path`: %s", q.name, answer.explain(nil))
	}
	return height, nil
}
