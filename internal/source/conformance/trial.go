package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// SampleHeights bounds the sample of a stream that has no end.
const SampleHeights = 1000

// A trial is what the checks of one stream have learnt so far.
type trial struct {
	driver source.Driver
	file   *config.Config
	cfg    config.Source
	stream config.Stream

	requests atomic.Int64
	recalled sync.Map // name to []byte
	closers  []func()

	source   source.Source
	head     source.Head
	feed     source.Feed
	info     source.Info
	from, to int64
	children *source.Children
	seals    []source.Seal
	// fetched is the sample as it came, and records what it holds to decode.
	fetched, records []source.Raw
}

func newTrial(driver source.Driver, file *config.Config, stream config.Stream) *trial {
	at := slices.IndexFunc(file.Sources, func(s config.Source) bool { return s.Name == stream.Source })
	return &trial{driver: driver, file: file, cfg: file.Sources[at], stream: stream}
}

func (t *trial) close() {
	for _, release := range slices.Backward(t.closers) {
		release()
	}
}

// connect makes a source that shares no cache with the earlier ones.
func (t *trial) connect() (source.Source, error) {
	transport, err := source.NewTransport(t.cfg, func(string, string, time.Duration, error) { t.requests.Add(1) })
	if err != nil {
		return nil, err
	}
	t.closers = append(t.closers, transport.Close)
	src, err := t.driver.New(t.cfg, transport)
	if err != nil {
		return nil, err
	}
	t.closers = append(t.closers, func() { _ = src.Close() }) // no verdict depends on it
	return src, nil
}

func (t *trial) selector(stream config.Stream, recall source.Recall) source.Selector {
	selector := source.Selector{Section: stream.Events, Recall: recall}
	if stream.State.Present() {
		selector.State, selector.Section = true, stream.State
	}
	start := cmp.Or(stream.Start, t.cfg.Start)
	_, err := strconv.ParseInt(start, 10, 64)
	if err == nil || start == "latest" {
		selector.HasStart = true
	} else {
		selector.Start = start
	}
	return selector
}

func (t *trial) recall(ctx context.Context, name string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
	recalled, known := t.recalled.Load(name)
	if known {
		return recalled.([]byte), nil
	}
	data, err := fetch(ctx)
	if err == nil {
		t.recalled.Store(name, data)
	}
	return data, err
}

// reopen opens the stream on a new source, as a restart does.
func (t *trial) reopen(ctx context.Context, recall source.Recall) (source.Feed, error) {
	src, err := t.connect()
	if err != nil {
		return nil, err
	}
	return src.Open(ctx, t.selector(t.stream, recall))
}

func (t *trial) checkIdentity(ctx context.Context) (err error) {
	t.source, err = t.connect()
	if err != nil {
		return err
	}
	first, err := t.source.Identity(ctx)
	if err != nil {
		return err
	}
	if first == "" {
		return errors.New("the identity is empty")
	}
	other, err := t.connect()
	if err != nil {
		return err
	}
	second, err := other.Identity(ctx)
	if err == nil && first != second {
		return fmt.Errorf("the identity was %q and, after a restart, %q", first, second)
	}
	return err
}

func (t *trial) checkHead(ctx context.Context) (err error) {
	t.head, err = t.source.Head(ctx)
	if err != nil {
		return err
	}
	switch {
	case t.head.Final > t.head.Latest:
		return fmt.Errorf("the final height %d is above the latest, %d", t.head.Final, t.head.Latest)
	case t.head.Final < 0:
		return errors.New("no height is final yet, so there is nothing to check")
	}
	return nil
}

func (t *trial) checkOpen(ctx context.Context) (err error) {
	selector := t.selector(t.stream, t.recall)
	t.feed, err = t.source.Open(ctx, selector)
	if err != nil {
		return err
	}
	t.info = t.feed.Info()
	_, fetches := t.feed.(source.Fetcher)
	_, mirrors := t.feed.(source.Mirror)
	switch {
	case t.info.FetchKey == "":
		return errors.New("the fetch key is empty")
	case t.info.Shape.Kind != value.Struct:
		return fmt.Errorf("the shape is a %s, not a struct", t.info.Shape.Kind)
	case selector.State != (t.info.Key != nil):
		return errors.New("a state feed must have a key, and an event feed must not")
	case !fetches && (!mirrors || !selector.State):
		return errors.New("the feed can neither be fetched nor mirrored")
	}
	for _, column := range t.info.Columns {
		if _, err := t.info.Shape.At(column.Path); err != nil {
			return fmt.Errorf("default column %s: %w", column.Name, err)
		}
	}
	return nil
}

// bounds returns the final heights of a stream that are sampled.
func (t *trial) bounds(stream config.Stream, info source.Info) (from, to int64) {
	start := cmp.Or(stream.Start, t.cfg.Start)
	from, err := strconv.ParseInt(start, 10, 64)
	switch {
	case start == "latest":
		from = max(0, t.head.Final-SampleHeights+1)
	case err != nil:
		from = info.Start
	}
	to = from + SampleHeights - 1
	if stream.End != nil {
		to = *stream.End
	}
	return from, min(to, t.head.Final)
}
