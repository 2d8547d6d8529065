package plugin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/indexerd/indexerd/api/gen/pluginv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// chunkBytes keeps a request well below the 4 MiB that gRPC servers accept by default.
const chunkBytes = 1 << 20

// chunks groups records into requests.
func chunks(raws []source.Raw) iter.Seq[[]*pluginv1.Record] {
	const overhead = 48
	return func(yield func([]*pluginv1.Record) bool) {
		var chunk []*pluginv1.Record
		size := 0
		for i, r := range raws {
			record := &pluginv1.Record{Height: r.Height, Index: r.Index, Data: r.Data, Key: r.Key, Pending: r.Pending}
			if !r.Time.IsZero() {
				record.TimeMs = r.Time.UnixMilli()
			}
			chunk, size = append(chunk, record), size+len(r.Data)+len(r.Key)+overhead
			if i == len(raws)-1 || size+len(raws[i+1].Data) > chunkBytes {
				if !yield(chunk) {
					return
				}
				chunk, size = nil, 0
			}
		}
	}
}

func (f *feed) Decode(raw source.Raw) (source.Record, error) {
	decoded, err := f.DecodeAll(context.Background(), []source.Raw{raw})
	if err != nil {
		return source.Record{}, err
	}
	return decoded[0].Record, decoded[0].Err
}

func (f *feed) DecodeAll(ctx context.Context, raws []source.Raw) ([]source.Decoded, error) {
	decoded := make([]source.Decoded, 0, len(raws))
	if f.opened.DecodeKey == "" {
		for _, raw := range raws {
			record, err := f.parse(raw.Data)
			decoded = append(decoded, source.Decoded{Record: record, Err: err})
		}
		return decoded, nil
	}
	for records := range chunks(raws) {
		answer, err := call(ctx, f.plugin, client.Decode, &pluginv1.DecodeRequest{Selector: f.selector, Records: records})
		if err != nil {
			return nil, err
		}
		if err := unchanged("decode_key", f.opened.DecodeKey, answer.DecodeKey); err != nil {
			return nil, err
		}
		if len(answer.Results) != len(records) {
			return nil, breach("Decode gave %d results for %d records", len(answer.Results), len(records))
		}
		for _, result := range answer.Results {
			d, err := f.outcome(result)
			if err != nil {
				return nil, breach("Decode's result for %s: %w", describe(raws[len(decoded)]), err)
			}
			decoded = append(decoded, d)
		}
	}
	return decoded, nil
}

func (f *feed) outcome(result *pluginv1.Decoded) (source.Decoded, error) {
	switch {
	case result.GetSkip():
		return source.Decoded{Err: source.ErrSkip}, nil
	case result.GetError() != "":
		return source.Decoded{Err: fmt.Errorf("the plugin says %.500q", result.GetError())}, nil
	case result.GetJson() == "":
		return source.Decoded{}, errors.New("it has none of json, skip and error")
	}
	record, err := f.parse([]byte(result.GetJson()))
	return source.Decoded{Record: record}, err
}

var recordNames = []string{"data"}

// parse reads the JSON of a decoded record, and holds it to the feed's shape.
func (f *feed) parse(text []byte) (source.Record, error) {
	v, err := value.ParseJSON(text)
	if err != nil {
		return source.Record{}, fmt.Errorf("it is not JSON: %w", err)
	}
	tx := v.Field("tx")
	if !slices.Contains(v.Names(), "data") || !tx.IsNull() && tx.Kind() != value.Text {
		return source.Record{}, fmt.Errorf(`%.80q does not look like {"tx": "…", "data": …}`, text)
	}
	data, err := f.data.Convert(v.Field("data"))
	if err != nil {
		return source.Record{Tx: tx.String()}, fmt.Errorf("its data has the wrong shape: %w", err)
	}
	return source.Record{Tx: tx.String(), Value: value.OfStruct(recordNames, []value.Value{data})}, nil
}
