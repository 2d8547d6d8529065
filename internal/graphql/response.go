package graphql

import (
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"sync/atomic"

	"github.com/vektah/gqlparser/v2/gqlerror"
)

// A response has data or errors. Its data counts against a budget until each of its holders has called done.
type response struct {
	data    []byte
	errors  gqlerror.List
	release func() // nil without data
	// sharers counts the holders beyond the first.
	sharers atomic.Int64
}

func failure(errs gqlerror.List) *response { return &response{errors: errs} }

func (r *response) share() { r.sharers.Add(1) }

func (r *response) done() {
	if r.sharers.Add(-1) < 0 && r.release != nil {
		r.release()
	}
}

func (r *response) equal(other *response) bool {
	return bytes.Equal(r.data, other.data) && reflect.DeepEqual(r.errors, other.errors)
}

// write sends the data as it is, since a copy for each client would escape the budget.
func (r *response) write(w io.Writer) error {
	if r.errors != nil {
		return writeAll(w, []byte(`{"errors":`), r.errorsJSON(), []byte(`,"data":null}`))
	}
	return writeAll(w, []byte(`{"data":`), r.data, []byte(`}`))
}

func (r *response) errorsJSON() []byte {
	text, _ := json.Marshal(r.errors) // they hold only strings and numbers
	return text
}

func writeAll(w io.Writer, parts ...[]byte) error {
	for _, part := range parts {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}
