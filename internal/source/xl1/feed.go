package xl1

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// A feed yields the payloads of one schema.
type feed struct {
	chain   *chain
	schema  string
	senders []string // sorted; empty for any
	rules   *rules   // nil without a JSON Schema
	info    source.Info
	names   []string
}

func (f *feed) Info() source.Info { return f.info }

func (f *feed) Check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	return f.chain.check(ctx, seal)
}

func (f *feed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	blocks, err := f.chain.pages.Get(ctx, request)
	if err != nil {
		return source.Batch{}, err
	}
	var found []located
	for i := range blocks {
		found = append(found, f.pick(&blocks[i])...)
	}
	taken, err := f.chain.lake.fillPromptly(ctx, found)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return source.Batch{}, err
	}
	if taken < len(found) {
		blocks = blocks[:found[taken].raw.Height-request.From]
	}
	last := blocks[len(blocks)-1]
	batch := source.Batch{
		From: request.From, Parent: blocks[0].parent, Seal: source.Seal{Height: last.height, Hash: last.hash},
		Records: make([]source.Raw, taken),
	}
	for i := range batch.Records {
		batch.Records[i], err = found[i].encode()
		if err != nil {
			return source.Batch{}, err
		}
	}
	return batch, nil
}

func (f *feed) pick(b *block) []located {
	var found []located
	if f.schema == transferSchema {
		found = b.transfers()
	} else {
		found = b.references(f.schema)
	}
	if len(f.senders) == 0 {
		return found
	}
	return slices.DeleteFunc(found, func(l located) bool {
		_, wanted := slices.BinarySearch(f.senders, l.sender())
		return !wanted
	})
}

func (f *feed) Complete(ctx context.Context, pending []source.Raw) ([]source.Raw, error) {
	waiting := make([]located, len(pending))
	for i, raw := range pending {
		waiting[i].raw = raw
		if err := json.Unmarshal(raw.Data, &waiting[i].entry, lenient); err != nil {
			return nil, fmt.Errorf("unreadable pending record at height %d: %w", raw.Height, err)
		}
	}
	trouble := f.chain.lake.fillPatiently(ctx, waiting)
	var arrived []source.Raw
	for _, l := range slices.DeleteFunc(waiting, located.pending) {
		raw, err := l.encode()
		if err != nil {
			return nil, err
		}
		arrived = append(arrived, raw)
	}
	return arrived, trouble
}

func (f *feed) Decode(raw source.Raw) (source.Record, error) {
	var e entry
	if err := json.Unmarshal(raw.Data, &e, lenient); err != nil {
		return source.Record{}, fmt.Errorf("unreadable raw record: %w", err)
	}
	var record source.Record
	if e.Tx != nil {
		record.Tx = e.Tx.Hash
	}
	body, _ := value.ParseJSON(e.Body) // null unless it is there
	data, err := f.data(e, body)
	if err != nil {
		return record, fmt.Errorf("payload %s: %w", e.Hash, err)
	}
	var from value.Value
	sender := e.sender()
	if sender != "" {
		from = value.OfText(sender)
	}
	// The last field, a transfer's context, is cut off where the shape has none.
	fields := []value.Value{data, value.OfText(e.Hash), from, value.OfSmall(int64(e.Position)), e.Tx.value(), body}
	record.Value = value.OfStruct(f.names, fields[:len(f.names)])
	return record, nil
}

func (f *feed) data(e entry, body value.Value) (value.Value, error) {
	claimed := body.Field("schema")
	switch {
	case e.Fault != "":
		return value.Value{}, errors.New(e.Fault)
	case e.Transfer != nil:
		return e.Transfer.value()
	case claimed.String() != f.schema:
		return value.Value{}, fmt.Errorf("its schema is %.80q, but it was listed as %s", claimed, f.schema)
	case f.rules != nil:
		return body, f.rules.validate(body)
	}
	return body, nil
}
