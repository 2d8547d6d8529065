package graphql

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A request is an operation and its variables. These stay text until they are compiled, since values take a hundred times the room.
type request struct {
	Query     string         `json:"query"`
	Operation string         `json:"operationName"`
	Variables jsontext.Value `json:"variables"`
	// Extensions must be an object, and has no effect.
	Extensions *struct{} `json:"extensions"`
}

// A requestKey is equal for equal requests.
type requestKey [sha256.Size]byte

func (r request) key() requestKey {
	hash := sha256.New()
	fmt.Fprintf(hash, "%d %d %s%s", len(r.Operation), len(r.Query), r.Operation, r.Query)
	hash.Write(r.Variables)
	return requestKey(hash.Sum(nil))
}

func (r request) size() int { return len(r.Query) + len(r.Operation) + len(r.Variables) }

// lenient reads JSON as JavaScript does.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func parseRequest(text []byte) (request, error) {
	var r request
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if jsontext.Value(text).Kind() == '[' {
		return r, errors.New("send one operation in each request: turn off the client's batching")
	}
	if err := json.Unmarshal(text, &r, lenient); err != nil {
		return r, fmt.Errorf(`the request must be JSON such as {"query": "…", "variables": {…}}: %.200w`, err)
	}
	return r, r.checkVariables()
}

func (r request) checkVariables() error {
	kind := r.Variables.Kind()
	if len(r.Variables) == 0 || (kind == '{' || kind == 'n') && r.Variables.IsValid(lenient) {
		return nil
	}
	return errors.New("variables must be a JSON object")
}

// receive reads the text of a request, whose length is -1 if it is not known. The reader must stop at maxRequestBytes.
// Past its first few bytes, a request is read only once there is room for all of it.
func (e *engine) receive(ctx context.Context, from io.Reader, length int64) (text []byte, release func(), err error) {
	text, err = io.ReadAll(io.LimitReader(from, smallRequestBytes+1))
	if err != nil {
		return nil, nil, err
	}
	if len(text) <= smallRequestBytes {
		release, err = e.requests.take(ctx, max(len(text), leastRequestBytes), e.timeout())
		return text, release, err
	}
	if length < 0 || length > maxRequestBytes {
		length = maxRequestBytes
	}
	release, err = e.requests.take(ctx, int(length), e.timeout())
	if err != nil {
		return nil, nil, err
	}
	whole := bytes.NewBuffer(append(make([]byte, 0, length+bytes.MinRead), text...))
	if _, err := whole.ReadFrom(from); err != nil {
		release()
		return nil, nil, err
	}
	return whole.Bytes(), release, nil
}
