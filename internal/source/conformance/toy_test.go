package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

const toyHead = 60

// A toy is a source with a record at every third height, and at most one flaw.
type toy struct {
	flaw      string
	serial    int64
	transport *source.Transport
	spoilt    atomic.Bool
	release   <-chan struct{}
}

func toyDriver(flaw string, release <-chan struct{}) source.Driver {
	var made atomic.Int64
	return source.Driver{Type: "toy", New: func(_ config.Source, transport *source.Transport) (source.Source, error) {
		return &toy{flaw: flaw, serial: made.Add(1), transport: transport, release: release}, nil
	}}
}

// pick returns bad if the toy has the flaw.
func pick[T any](s *toy, flaw string, bad, good T) T {
	if s.flaw == flaw {
		return bad
	}
	return good
}

func (s *toy) Close() error { return nil }

func (s *toy) Identity(context.Context) (string, error) {
	return pick(s, "drifting identity", fmt.Sprint(s.serial), "toy"), nil
}

func (s *toy) Head(context.Context) (source.Head, error) {
	return source.Head{Latest: toyHead, Final: pick[int64](s, "final above latest", toyHead+1, toyHead)}, nil
}

func (s *toy) Open(ctx context.Context, selector source.Selector) (source.Feed, error) {
	ask := func(ctx context.Context) ([]byte, error) {
		return nil, s.transport.Try(ctx, func(e *source.Endpoint) error {
			return e.HTTP(ctx, source.HTTPRequest{Name: "abi"}, func(io.Reader) error { return nil })
		})
	}
	if _, err := selector.Recall(ctx, "abi", ask); err != nil {
		return nil, err
	}
	if s.flaw == "asks the node" {
		if _, err := ask(ctx); err != nil {
			return nil, err
		}
	}
	f := &toyFeed{toy: s, info: source.Info{
		FetchKey: pick(s, "drifting fetch key", fmt.Sprint(s.serial), pick(s, "no fetch key", "", "all")),
		Shape:    value.StructOf(value.Member("data", pick(s, "wrong shape", value.Boolean, value.Bigint))),
		Linked:   true,
		Page:     25,
	}}
	if selector.State {
		f.info.Key = &source.Key{Name: "id", Kind: value.Text, Value: func(key string) value.Value {
			return value.OfText(pick(s, "colliding keys", "k", key))
		}}
	}
	switch selector.Section.Get("name").Text() {
	case "mirror":
		return toyMirror{f}, nil
	case "child":
		f.info.Factory = source.Factory{{Stream: "events", Column: "n"}}
	}
	return toyFetcher{f}, nil
}

type toyFeed struct {
	*toy
	info    source.Info
	decodes atomic.Int64
}

func (f *toyFeed) Info() source.Info { return f.info }

func (f *toyFeed) Decode(raw source.Raw) (source.Record, error) {
	n, err := strconv.ParseInt(string(raw.Data), 10, 64)
	switch {
	case err != nil && f.flaw == "panics on garbage":
		panic(err)
	case f.flaw == "skips all":
		err = source.ErrSkip
	case f.flaw == "impure":
		n += f.decodes.Add(1)
	case f.flaw == "changes its input":
		clear(raw.Data)
	}
	return source.Record{Value: value.OfStruct([]string{"data"}, []value.Value{value.OfInt(n)})}, err
}

func hash(height int64) string { return fmt.Sprint("h", height) }

func (f *toyFeed) Check(_ context.Context, seal source.Seal) (source.Verdict, error) {
	switch {
	case seal.Height > toyHead:
		return pick(f.toy, "lag is a fork", source.Forked, source.Unknown), nil
	case seal.Hash == hash(seal.Height):
		return pick(f.toy, "nothing stands", source.Unknown, source.Stands), nil
	}
	return pick(f.toy, "all stands", source.Stands, pick(f.toy, "never forks", source.Unknown, source.Forked)), nil
}

func (f *toyFeed) record(height int64) source.Raw {
	r := source.Raw{Position: source.Position{Height: height}, Data: fmt.Append(nil, height)}
	if f.info.Key != nil {
		r.Key = fmt.Sprint("k", height%7)
	}
	return r
}

type toyFetcher struct{ *toyFeed }

func (f toyFetcher) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	switch {
	case ctx.Err() != nil:
		f.spoilt.Store(f.flaw == "remembers a cancellation")
		if f.flaw == "hangs" {
			<-f.release
		}
		return source.Batch{}, ctx.Err()
	case f.spoilt.Load():
		return source.Batch{}, context.Canceled
	case request.From/f.info.Page != request.To/f.info.Page:
		return source.Batch{}, errors.New("the request crosses a page")
	case request.To-request.From > 15:
		return source.Batch{}, source.Refused(errors.New("too wide"))
	case request.From > toyHead && f.flaw != "empty past the head":
		return source.Batch{}, errors.New("not yet")
	}
	to := min(request.To, request.From+9, max(request.From, toyHead))
	batch := source.Batch{From: request.From, Seal: source.Seal{Height: to, Hash: hash(to)}, Parent: hash(request.From - 1)}
	for h := request.From; h <= to; h++ {
		if h%3 == 0 && (f.info.Factory == nil || request.Children.Has("30", h)) {
			r := f.record(h)
			if h == 33 {
				r.Pending, r.Data = true, nil
			}
			batch.Records = append(batch.Records, r)
		}
	}
	f.spoil(&batch)
	return batch, nil
}

func (f toyFetcher) spoil(batch *source.Batch) {
	if len(batch.Records) == 0 {
		return
	}
	switch first := &batch.Records[0]; f.flaw {
	case "no records":
		batch.Records = nil
	case "out of order":
		batch.Records = append(batch.Records, *first)
	case "out of range":
		first.Height = batch.Seal.Height + 1
	case "no key":
		first.Key = ""
	case "no parent":
		batch.Parent = ""
	case "wrong parent":
		batch.Parent = "other"
	case "index counts the batch":
		for i := range batch.Records {
			batch.Records[i].Index = int64(i)
		}
	case "differs by process":
		first.Index = min(f.serial-1, 1)
	}
}

func (f toyFetcher) Complete(_ context.Context, pending []source.Raw) ([]source.Raw, error) {
	r := f.record(pending[0].Height)
	r.Index = pending[0].Index + pick[int64](f.toy, "completes another", 1, 0)
	return []source.Raw{r}, nil
}

type toyMirror struct{ *toyFeed }

func (f toyMirror) Mirror(ctx context.Context, replica source.Replica) error {
	stored, err := replica.Versions(ctx, "", 100)
	if err != nil || f.flaw == "gives up" {
		return err
	}
	var records []source.Raw
	for _, r := range stored {
		if f.flaw != "keeps ghosts" {
			records = append(records, source.Raw{Position: r.Position, Key: r.Key, Deleted: true})
		}
	}
	for h := int64(1); h < 6 && (len(stored) == 0 || f.flaw != "lists only once"); h++ {
		records = append(records, f.record(h))
	}
	if err := replica.Advance(ctx, records, source.Seal{Height: toyHead, Hash: hash(toyHead)}); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}
