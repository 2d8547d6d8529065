package httpjson

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

// A span is an inclusive range of heights.
type span struct{ from, to int64 }

var (
	placeholder = regexp.MustCompile(`\{([A-Za-z_]+)(?::(\w+))?\}`)
	meanings    = map[string]func(span) int64{
		"height": func(s span) int64 { return s.from },
		"from":   func(s span) int64 { return s.from },
		"to":     func(s span) int64 { return s.to },
		"until":  func(s span) int64 { return s.to + 1 },
		"count":  func(s span) int64 { return s.to - s.from + 1 },
	}
)

// fill replaces the placeholders of a template. Other braces, such as those of a GraphQL query, stay.
func fill(template string, s span) string {
	return placeholder.ReplaceAllStringFunc(template, func(written string) string {
		name, format, _ := strings.Cut(written[1:len(written)-1], ":")
		meaning := meanings[name]
		switch {
		case meaning == nil:
			return written
		case format == "hex":
			return "0x" + strconv.FormatInt(meaning(s), 16)
		default:
			return strconv.FormatInt(meaning(s), 10)
		}
	})
}

// A question is a request with placeholders, and the place of the wanted value in its answer.
type question struct {
	name   string // its key in the config
	route  string
	method string
	// body is a JSON-RPC method's parameters, or else what is posted.
	body string
	path path
}

// newQuestion checks a request, which must use one of the placeholders if any are given, and no other.
func newQuestion(name string, o questionOptions, placeholders ...string) (*question, error) {
	q := &question{name: name, route: cmp.Or(o.Get, o.Post), method: o.Method, path: o.Path}
	ways := slices.DeleteFunc([]string{o.Get, o.Method, o.Post}, func(way string) bool { return way == "" })
	switch {
	case len(ways) != 1:
		return nil, o.At.Errorf("needs exactly one of `get`, `method` (JSON-RPC) and `post`")
	case o.Params.Present() && o.Method == "":
		return nil, o.Params.Errorf("goes only with `method`")
	case o.Body.Present() != (o.Post != ""):
		return nil, o.At.Errorf("`post` and `body` go together")
	case q.route != "" && (q.route[0] != '/' || strings.ContainsAny(q.route, " #")):
		return nil, o.At.Errorf("the path is added to the source's url, so it begins with / and has no space or #")
	case slices.Contains(q.path, wildcard):
		return nil, o.At.Get("path").Errorf("must lead to one value, so it has no [*]")
	}
	if err := q.readBody(o); err != nil {
		return nil, err
	}
	return q, q.checkPlaceholders(o.At, placeholders)
}

func (q *question) readBody(o questionOptions) error {
	switch {
	case q.method != "":
		q.body = cmp.Or(o.Params.Text(), "[]")
		unquoted := o.Params.Text() == "" && len(o.Params.Items()) > 0
		_, err := q.params(span{})
		if err != nil || unquoted {
			return o.Params.Errorf(`must be a JSON array in single quotes, as in '["{height:hex}", true]'; for named parameters, use post and body`)
		}
	case o.Body.Present():
		q.body = o.Body.Text()
		if !jsontext.Value(fill(q.body, span{})).IsValid() {
			return o.Body.Errorf(`must be JSON in single quotes, as in '{"number": {height}}'`)
		}
	}
	return nil
}

func (q *question) checkPlaceholders(at config.Section, allowed []string) error {
	used := false
	for _, m := range placeholder.FindAllStringSubmatch(q.route+" "+q.body, -1) {
		written, name, format := m[0], m[1], m[2]
		switch {
		case meanings[name] == nil && !strings.Contains(q.route, written):
		case len(allowed) == 0:
			return at.Errorf("this request has no placeholders, so %s means nothing", written)
		case !slices.Contains(allowed, name):
			return at.Errorf("%s is not one of this request's placeholders: {%s}", written, strings.Join(allowed, "}, {"))
		case format != "" && format != "hex":
			return at.Errorf("%s: a placeholder is decimal, or hex as in {%s:hex}", written, name)
		default:
			used = true
		}
	}
	if len(allowed) > 0 && !used {
		return at.Errorf("the request must say what it wants, with {%s}", strings.Join(allowed, "}, {"))
	}
	return nil
}

func (q *question) params(s span) ([]any, error) {
	var list []jsontext.Value
	err := json.Unmarshal([]byte(fill(q.body, s)), &list)
	params := make([]any, len(list))
	for i, param := range list {
		params[i] = param
	}
	return params, err
}

// ask returns the wanted value, which is not null.
func (q *question) ask(ctx context.Context, endpoint *source.Endpoint, s span) (*node, error) {
	answer := &node{}
	if err := q.send(ctx, endpoint, s, &answer.text); err != nil {
		return nil, err
	}
	wanted := answer.at(q.path)
	if wanted.kind() == 'n' {
		return nil, fmt.Errorf("the answer to `%s` lacks the wanted value: %s", q.name, answer.explain(q.path))
	}
	return wanted, nil
}

func (q *question) send(ctx context.Context, endpoint *source.Endpoint, s span, answer *jsontext.Value) error {
	if q.method != "" {
		params, err := q.params(s)
		if err != nil {
			return err
		}
		return jsonrpc.Do(ctx, endpoint, q.method, answer, params...)
	}
	request := source.HTTPRequest{Name: q.name, Path: fill(q.route, s)}
	if q.body != "" {
		request.Body = []byte(fill(q.body, s))
	}
	return endpoint.HTTP(ctx, request, func(body io.Reader) error { return json.UnmarshalRead(body, answer, lenient) })
}

func (q *question) askHeight(ctx context.Context, endpoint *source.Endpoint) (int64, error) {
	answer, err := q.ask(ctx, endpoint, span{})
	if err != nil {
		return 0, err
	}
	height, err := answer.scalar().Int()
	if err != nil || height < -1 {
		return 0, fmt.Errorf("the answer to `%s` is not a height, so check its `path`: %s", q.name, answer.explain(nil))
	}
	return height, nil
}
