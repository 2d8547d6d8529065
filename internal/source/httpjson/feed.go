package httpjson

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// A feed yields what a path leads to in each block. A raw record is the JSON of `data` and the extras.
type feed struct {
	chain     *chain
	info      source.Info
	records   path
	optional  bool
	with      []extra
	decodings []decoding
	matches   []match
	tx, key   path
}

// An extra is a field that a record takes from its block, or from an element that holds it.
type extra struct {
	name string
	path path
	// paired says that the path's [*] is in another list than the record, and stands for the element at the same position.
	paired bool
}

// usualExtra is room for an extra's name and value.
const usualExtra = 96

type match struct {
	path   path
	values []string
}

func (f *feed) Info() source.Info { return f.info }

func (f *feed) Check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	return f.chain.check(ctx, seal)
}

func (f *feed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	blocks, err := f.chain.blocks(ctx, request)
	if err != nil {
		return source.Batch{}, err
	}
	batch := source.Batch{From: request.From, Parent: blocks[0].parent}
	total := 0
	for _, b := range blocks {
		records, size, err := f.extract(ctx, b)
		if err != nil {
			return source.Batch{}, fmt.Errorf("block %d: %w", b.height, err)
		}
		batch.Records = append(batch.Records, records...)
		batch.Seal = source.Seal{Height: b.height, Hash: b.hash}
		total += size
		if total > source.MaxBatchBytes {
			break
		}
	}
	if f.info.Key != nil {
		batch.Records = f.keyed(batch.Records)
	}
	return batch, nil
}

// Until it is committed, a record takes about this many times its bytes (raw, packed and as a row), and this much beside.
const (
	recordCopies   = 3
	recordOverhead = 256
)

// extract returns a block's records, and their size.
func (f *feed) extract(ctx context.Context, b block) (records []source.Raw, size int, err error) {
	if b.skipped() {
		return nil, 0, nil
	}
	if err := f.checkPresent(b.root); err != nil {
		f.chain.forget() // the next answer may be whole
		return nil, 0, err
	}
	partners, err := f.partners(b.root)
	if err != nil {
		return nil, 0, err
	}
	var count, memory int64
	most := f.chain.memory.OneHeight()
	err = b.root.walk(f.records, make([]*node, 0, len(f.records)+1), func(trail []*node) error {
		data, err := f.encode(trail, partners)
		if err != nil {
			return err
		}
		cost := recordCopies*len(data) + recordOverhead
		count++
		memory += int64(cost)
		if memory > most {
			return errTooManyRecords
		}
		size += len(data)
		records = append(records, source.Raw{Position: source.Position{Height: b.height, Index: count - 1}, Time: b.time, Data: data})
		return source.Hold(ctx, cost)
	})
	if errors.Is(err, errTooManyRecords) {
		return nil, 0, source.Permanent(fmt.Errorf("%w: the first %d take the %d MiB that is half of `memory`; raise `memory`, or take less through `records` and `with`", err, count, most>>20))
	}
	return records, size, err
}

var errTooManyRecords = errors.New("its records do not fit in memory")

// checkPresent refuses a block that may have been served without its records. Null is how some nodes write an empty list.
func (f *feed) checkPresent(root *node) error {
	outer := f.records.fixed()
	found := root.at(outer)
	switch {
	case found == nil && !f.optional:
		return fmt.Errorf("it has no %s: %s; correct `records`, or set `optional: true` if blocks may lack it", outer, root.explain(outer))
	case len(outer) < len(f.records) && found.kind() != '[' && found.kind() != 'n':
		return fmt.Errorf("`records` needs a list at %s: %s", outer, root.explain(outer))
	}
	return nil
}

// partners returns the elements of the list that each paired extra reads, by the extra's name.
func (f *feed) partners(root *node) (map[string][]*node, error) {
	partners := map[string][]*node{}
	for _, e := range f.with {
		if !e.paired {
			continue
		}
		other := e.path.fixed()
		found := root.at(other)
		if !found.isList() && root.at(f.records.fixed()).length() > 0 {
			return nil, fmt.Errorf("`with` needs a list at %s: %s", other, root.explain(other))
		}
		partners[e.name] = slices.Collect(found.parts())
	}
	return partners, nil
}

func (f *feed) encode(trail []*node, partners map[string][]*node) ([]byte, error) {
	record := trail[len(trail)-1].text
	out := append(append(make([]byte, 0, len(record)+len(`{"data":}`)+usualExtra*len(f.with)), `{"data":`...), record...)
	for _, e := range f.with {
		shared := len(e.path.wild())
		var holder *node
		if e.paired {
			// The source has checked that the two lists are equally long.
			holder = partners[e.name][trail[len(f.records.fixed())+1].position]
		} else {
			holder = trail[shared]
		}
		found := holder.at(e.path[shared:])
		if found != nil {
			out, _ = jsontext.AppendQuote(append(out, ','), e.name) // a config is valid UTF-8
			out = append(append(out, ':'), found.text...)
		}
	}
	// Two nodes may indent the same record differently.
	compact := jsontext.Value(append(out, '}'))
	if !slices.ContainsFunc([]byte(" \t\r\n"), func(space byte) bool { return bytes.IndexByte(compact, space) >= 0 }) {
		return compact, nil
	}
	err := compact.Compact(lenient)
	return compact, err
}

// keyed keeps the records that are state: those that are selected and have a key.
func (f *feed) keyed(records []source.Raw) []source.Raw {
	for i, raw := range records {
		// An invalid record still replaces its key's older one, and is quarantined in its turn.
		record, err := f.open(raw)
		if !errors.Is(err, source.ErrSkip) {
			records[i].Key = textAt(record, f.key)
		}
	}
	return slices.DeleteFunc(records, func(raw source.Raw) bool { return raw.Key == "" })
}

func (f *feed) Decode(raw source.Raw) (source.Record, error) {
	record, err := f.open(raw)
	return source.Record{Tx: textAt(record, f.tx), Value: record}, err
}

// open returns as much of a record as decodes. One that is not selected is no fault, even if a decoder fails.
func (f *feed) open(raw source.Raw) (value.Value, error) {
	record, err := value.ParseJSON(raw.Data)
	if err != nil {
		return record, fmt.Errorf("unreadable raw record: %w", err)
	}
	var failure error
	for _, d := range f.decodings {
		record, err = d.apply(record, d.path)
		failure = cmp.Or(failure, err)
	}
	for _, m := range f.matches {
		found, err := record.At(value.Path(m.path))
		if err == nil && (found.IsNull() || !slices.Contains(m.values, found.String())) {
			return record, source.ErrSkip
		}
	}
	return record, failure
}

func textAt(record value.Value, p path) string {
	if len(p) == 0 {
		return ""
	}
	found, _ := record.At(value.Path(p)) // null where a decoder failed
	return found.String()
}
