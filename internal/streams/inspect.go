package streams

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// ErrNoSample is the error of Sample for a mirror, and for a factory's child.
var ErrNoSample = errors.New("its rows do not follow from one block alone")

// Sample fetches one height, and returns the stream's feed and what the records there yield.
func (s *Stream) Sample(ctx context.Context, db *store.Store, height int64) (*Feed, table.Output, error) {
	feed, err := s.Open(ctx, db)
	if err != nil {
		return nil, table.Output{}, err
	}
	_, mirrors := feed.Feed.(source.Mirror)
	if mirrors || s.parents != nil {
		return nil, table.Output{}, ErrNoSample
	}
	head, err := s.node.head(ctx)
	if err != nil {
		return nil, table.Output{}, fmt.Errorf("asking the node for its head: %w", err)
	}
	if head.Latest < height {
		return nil, table.Output{}, fmt.Errorf("the node's head is %d", head.Latest)
	}
	feed.Plan.Start = height
	feed.Plan.Stream.End = nil

	var out table.Output
	err = s.reread(ctx, feed, nil, height, span{height, height}, func(p *piece) (err error) {
		out, err = feed.sampleRows(ctx, p.records)
		return err
	})
	return feed, out, err
}

// sampleRows returns the rows of one height's records, with those of its pending records that have arrived.
func (f *Feed) sampleRows(ctx context.Context, records []source.Raw) (table.Output, error) {
	pending := slices.DeleteFunc(slices.Clone(records), func(r source.Raw) bool { return !r.Pending })
	completer, completes := f.Feed.(source.Completer)
	if completes && len(pending) > 0 {
		arrived, err := completer.Complete(ctx, pending)
		if err != nil {
			return table.Output{}, fmt.Errorf("reading the pending records: %w", err)
		}
		records = append(records, arrived...)
	}
	if f.Plan.IsState() {
		records = newestByKey(records)
	}
	return f.Rows(ctx, records)
}

// Stored calls use with the stream's raw records in some heights, a batch at a time.
func (s *Stream) Stored(ctx context.Context, db *store.Store, from, to int64, use func([]source.Raw) error) error {
	st, err := db.State(ctx, s.Config.Name)
	if err != nil {
		return err
	}
	build := st.Active()
	dataset := build.Dataset
	switch {
	case build.ID == 0:
		return nil
	case build.Definition.IsState():
		return storedState(ctx, db, dataset.ID, span{from, to}, use)
	}
	return storedEvents(ctx, db, dataset.ID, span{max(from, dataset.Start), min(to, dataset.Tip)}, use)
}

func storedState(ctx context.Context, db *store.Store, dataset int64, heights span, use func([]source.Raw) error) error {
	isOutside := func(r source.Raw) bool { return r.Height < heights.from || r.Height > heights.to }
	after := ""
	for {
		records, err := db.EntriesAfter(ctx, dataset, after, verifyPage, true)
		if err != nil || len(records) == 0 {
			return err
		}
		after = records[len(records)-1].Key
		if err := use(slices.DeleteFunc(records, isOutside)); err != nil {
			return err
		}
	}
}

func storedEvents(ctx context.Context, db *store.Store, dataset int64, heights span, use func([]source.Raw) error) error {
	for heights.from <= heights.to {
		batch, err := db.Events(ctx, dataset, heights.from, heights.to)
		if err != nil {
			return err
		}
		if err := use(batch.Records); err != nil {
			return err
		}
		heights.from = batch.Seal.Height + 1
	}
	return nil
}
