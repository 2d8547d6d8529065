package streams

import (
	"cmp"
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
	if _, mirrors := feed.Feed.(source.Mirror); mirrors || s.parent != nil {
		return nil, table.Output{}, ErrNoSample
	}
	if head, err := s.node.head(ctx); err != nil || head.Latest < height {
		return nil, table.Output{}, cmp.Or(err, fmt.Errorf("the node's head is %d", head.Latest))
	}
	feed.Plan.Start, feed.Plan.Stream.End = height, nil
	var out table.Output
	err = s.reread(ctx, feed, nil, height, span{height, height}, func(p *piece) (err error) {
		pending := slices.DeleteFunc(slices.Clone(p.records), func(r source.Raw) bool { return !r.Pending })
		if completer, ok := feed.Feed.(source.Completer); ok && len(pending) > 0 {
			if pending, err = completer.Complete(ctx, pending); err != nil {
				return err
			}
			p.records = append(p.records, pending...)
		}
		if feed.Plan.IsState() {
			p.records = newestByKey(p.records)
		}
		out, err = feed.Rows(ctx, p.records)
		return err
	})
	return feed, out, err
}

// Stored hands use the stream's raw records in some heights, a batch at a time.
func (s *Stream) Stored(ctx context.Context, db *store.Store, from, to int64, use func([]source.Raw) error) error {
	st, err := db.State(ctx, s.Config.Name)
	if err != nil || st.Active().ID == 0 {
		return err
	}
	d := st.Active().Dataset
	for after := ""; st.Active().Definition.IsState(); {
		records, err := db.EntriesAfter(ctx, d.ID, after, verifyPage, true)
		if err != nil || len(records) == 0 {
			return err
		}
		after = records[len(records)-1].Key
		if err := use(slices.DeleteFunc(records, func(r source.Raw) bool { return r.Height < from || r.Height > to })); err != nil {
			return err
		}
	}
	for rest := (span{max(from, d.Start), min(to, d.Tip)}); rest.from <= rest.to; {
		batch, err := db.Events(ctx, d.ID, rest.from, rest.to)
		if err == nil {
			err = use(batch.Records)
		}
		if err != nil {
			return err
		}
		rest.from = batch.Seal.Height + 1
	}
	return nil
}
