package aleo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
)

// Complete goes on past a few keys that fail, but not through an outage.
func (f *mappingFeed) Complete(ctx context.Context, pending []source.Raw) ([]source.Raw, error) {
	var (
		mu       sync.Mutex // guards arrived
		arrived  []source.Raw
		failures atomic.Int64
		group    source.Group
	)
	group.SetLimit(f.chain.concurrency)
	for _, raw := range pending {
		if failures.Load() > int64(f.chain.concurrency) {
			break
		}
		group.Go(func() error {
			got, err := f.readValue(ctx, raw)
			if err != nil {
				if !source.Classify(err).Refused {
					failures.Add(1)
				}
				return fmt.Errorf("key %.100s: %w", raw.Key, err)
			}
			record := source.Raw{Position: raw.Position, Key: raw.Key, Deleted: got.text == nil}
			if got.text != nil {
				record.Data = []byte(*got.text)
			}
			mu.Lock()
			defer mu.Unlock()
			arrived = append(arrived, record)
			return nil
		})
	}
	err := group.Wait()
	return arrived, err
}

// readValue reads a pending key, and compares the value with the write that made the key pending, if that is known.
func (f *mappingFeed) readValue(ctx context.Context, raw source.Raw) (reading, error) {
	read := func() (reading, error) {
		return ask(ctx, f.chain, func(n node) (reading, error) { return n.mappingValue(ctx, f.name, raw.Key, raw.Height) })
	}
	got, err := read()
	if err != nil || len(raw.Data) == 0 {
		return got, err
	}
	keyID := f.HashKey(raw.Key)
	switch {
	case got.is(keyID, string(raw.Data)):
		return got, nil
	case got.height == raw.Height:
		// A node reads the value before its height, so the value may be of the block before.
		return read()
	}
	return got, f.state().list.overwritten(keyID, raw.Height, got.height)
}

// A reading is a key's value at about a height. Its text is nil if the key is absent.
type reading struct {
	text   *string
	height int64
}

// is reports whether a reading shows what a write left. A value that does not parse cannot be told apart, and passes.
func (r reading) is(keyID, written string) bool {
	if r.text == nil {
		return written == removed
	}
	id, err := syntax.ValueID(keyID, *r.text)
	return err != nil || id == written
}

// mappingValue reads a key as it is at the node's head, which must have reached a height.
func (n node) mappingValue(ctx context.Context, name syntax.MappingName, key string, since int64) (reading, error) {
	path := fmt.Sprintf("/program/%s/mapping/%s/%s", name.Program, name.Mapping, url.PathEscape(key))
	var answer jsontext.Value
	err := n.decode(ctx, "mapping", path+"?metadata=true", &answer)
	if hasStatus(err, http.StatusBadRequest) {
		return reading{}, source.Refused(err)
	}
	if err != nil {
		return reading{}, err
	}
	var got struct {
		Data   jsontext.Value `json:"data"`
		Height int64          `json:"height"`
	}
	if answer.Kind() == '{' {
		err = json.Unmarshal(answer, &got, lenient)
	} else {
		// A gateway has dropped the query. Only a value that is read after the height is as new as that.
		got.Height, err = n.height(ctx)
		if err == nil {
			err = n.decode(ctx, "mapping", path, &got.Data)
		}
	}
	switch {
	case err != nil:
		return reading{}, err
	case got.Data == nil:
		return reading{}, errors.New("mapping: the answer has no data")
	case got.Height < since:
		return reading{}, errBehind(got.Height, since)
	}
	r := reading{height: got.Height}
	err = json.Unmarshal(got.Data, &r.text, lenient)
	return r, err
}

// list returns the whole mapping as records of a position, if the node allows that. The values may be newer,
// and every later write is read again. A listing only adds rows: none is ever deleted for being absent from one.
func (f *mappingFeed) list(ctx context.Context, at source.Position) ([]source.Raw, error) {
	entries, err := ask(ctx, f.chain, func(n node) ([][2]string, error) { return n.listing(ctx, f.name, at.Height) })
	if err != nil && ctx.Err() == nil {
		// The route is an extra, so its failure holds nothing up.
		f.unlisted.Store(new(fmt.Sprintf("%s could not be listed, so its table may lack keys that no call shows; "+
			"`indexerd verify --repair` tries again: %v", f.name, err)))
		return nil, nil
	}
	records := make([]source.Raw, len(entries))
	for i, entry := range entries {
		key, err := f.spell(entry[0])
		records[i] = source.Raw{Position: at, Key: key, Data: []byte(entry[1])}
		if err != nil {
			records[i] = lost(at, fmt.Sprintf("the listing's entry %.100q", entry[0]), err)
		}
	}
	return records, err
}

func (f *mappingFeed) ListKeys(ctx context.Context, since int64) ([]string, error) {
	records, err := f.list(ctx, source.Position{Height: since})
	keys := make([]string, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	return keys, err
}

// listing returns keys and values, or nothing if the node keeps the route closed, as snarkOS does without its operator's token.
func (n node) listing(ctx context.Context, name syntax.MappingName, since int64) ([][2]string, error) {
	var answer struct {
		Data   [][2]string `json:"data"`
		Height int64       `json:"height"`
	}
	path := fmt.Sprintf("/program/%s/mapping/%s?all=true&metadata=true", name.Program, name.Mapping)
	// The older APIs give the same 500 for a closed route, a passing fault and a rate limit.
	// The route counts as closed if it fails repeatedly, while the node answers other requests.
	const tries = 3
	err := n.decode(ctx, "listing", path, &answer)
	for try := 1; hasStatus(err, http.StatusInternalServerError); try++ {
		if _, err := n.height(ctx); err != nil {
			return nil, err
		}
		if try == tries {
			return nil, nil
		}
		err = n.decode(ctx, "listing", path, &answer)
	}
	_, wrongShape := errors.AsType[*json.SemanticError](err)
	switch {
	case errors.Is(err, source.ErrTimeout):
		return nil, source.Refused(err) // the node builds the whole answer in memory, so it is not asked again
	case unserved(err) && !isOutage(err), wrongShape, err == nil && answer.Data == nil:
		return nil, nil
	case err == nil && answer.Height < since:
		return nil, errBehind(answer.Height, since)
	case err != nil:
		return nil, err
	}
	return answer.Data, nil
}

func isOutage(err error) bool {
	status, ok := errors.AsType[*source.StatusError](err)
	return ok && status.Code >= http.StatusBadGateway
}
