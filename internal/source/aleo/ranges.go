package aleo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
)

// The most heights that each of the routes without `authority` gives at once.
const (
	transactionsPage = 160
	headersPage      = 320
	hashesPage       = 5000
)

// reprobeAfter is how long a route counts as missing. An outage can look the same, and whole blocks cost 30 times the bytes.
const reprobeAfter = 10 * time.Minute

var (
	errNoRoute    = errors.New("the node lacks the route")
	errWrongShape = errors.New("the answer is not an array with an element for each height")
)

// A rangeRoute is one of /blocks/transactions, /blocks/headers and /blocks/hashes, which not every node has.
type rangeRoute[T any] struct {
	name  string
	parse func(element []byte, height int64) (T, error)

	probes source.Flights[*source.Endpoint, bool]
	known  sync.Map // *source.Endpoint to probe
}

type probe struct {
	found bool
	at    time.Time
}

// rangePages reads a route in shared pages. Its error is errNoRoute on a node that lacks the route.
func rangePages[T any](transport *source.Transport, name string, longest int64, parse func([]byte, int64) (T, error)) *source.Pages[T] {
	r := &rangeRoute[T]{name: name, parse: parse}
	return source.NewPages(transport, longest, r.readPage)
}

func (r *rangeRoute[T]) readPage(ctx context.Context, e *source.Endpoint, from, to int64) ([]T, int, error) {
	found, err := r.probes.Do(ctx, e, func() (bool, error) { return r.exists(ctx, node{e}, to) })
	if err != nil {
		return nil, 0, err
	}
	if !found {
		return nil, 0, source.Lacking(errNoRoute)
	}
	elements, bytes, err := r.read(ctx, node{e}, from, to)
	if unserved(err) {
		r.known.Delete(e)
		// A gateway may forbid what it has stopped serving, and that is no reason to give up on the node.
		err = &source.Error{Err: err}
	}
	return elements, bytes, err
}

// exists takes a route for missing if it fails twice at a height that /blocks serves.
func (r *rangeRoute[T]) exists(ctx context.Context, n node, height int64) (bool, error) {
	stored, _ := r.known.Load(n.Endpoint)
	last, _ := stored.(probe)
	if last.found || time.Since(last.at) < reprobeAfter {
		return last.found, nil
	}
	_, _, err := r.read(ctx, n, height, height)
	if unserved(err) {
		if _, err := n.blocks(ctx, height, height); err != nil {
			return false, err
		}
		_, _, err = r.read(ctx, n, height, height)
	}
	if err != nil && !unserved(err) {
		return false, err
	}
	r.known.Store(n.Endpoint, probe{found: err == nil, at: time.Now()})
	return err == nil, nil
}

// unserved reports whether an error may stand for a route that a node lacks or keeps closed. Gateways give any status for one.
func unserved(err error) bool {
	_, answered := errors.AsType[*source.StatusError](err)
	return answered && source.Classify(err).Wait == 0 || errors.Is(err, errWrongShape)
}

// read never asks for allow_partial, so an answer of the right length is the node's claim to hold every height.
func (r *rangeRoute[T]) read(ctx context.Context, n node, from, to int64) (elements []T, bytes int, err error) {
	err = n.stream(ctx, r.name, fmt.Sprintf("/blocks/%s?start=%d&end=%d", r.name, from, to+1), func(body io.Reader) error {
		decoder := jsontext.NewDecoder(body, lenient)
		opening, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		if opening.Kind() != '[' {
			return errWrongShape
		}
		for height := from; decoder.PeekKind() != ']'; height++ {
			text, err := decoder.ReadValue()
			if err != nil {
				return err
			}
			if height > to {
				return errWrongShape
			}
			element, err := r.parse(text, height)
			if err != nil {
				return fmt.Errorf("%w: block %d: %w", errWrongShape, height, err)
			}
			const overhead = 128
			elements, bytes = append(elements, element), bytes+len(text)+overhead
		}
		if int64(len(elements)) <= to-from {
			return errWrongShape
		}
		return nil
	})
	return elements, bytes, err
}

// parseTransactions gives a block without its hashes and time.
func parseTransactions(text []byte, height int64) (*block, error) {
	b := &block{bytes: len(text)}
	b.Header.Metadata.Height = uint32(height)
	if err := json.Unmarshal(text, &b.Transactions, lenient); err != nil {
		return nil, err
	}
	return b, b.checkTransactions()
}

func parseHeader(text []byte, height int64) (h header, err error) {
	if err := json.Unmarshal(text, &h, lenient); err != nil {
		return h, err
	}
	if int64(h.Metadata.Height) != height {
		return h, fmt.Errorf("the header is of block %d", h.Metadata.Height)
	}
	return h, nil
}

func parseHash(text []byte, _ int64) (hash string, err error) {
	err = json.Unmarshal(text, &hash, lenient)
	if err == nil && hash == "" {
		err = errors.New("the hash is missing")
	}
	return hash, err
}
