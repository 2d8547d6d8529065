package model_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/daemon"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

const tallHeight = 1<<32 + 5

// A shelf is a source with one block, far up, whose records decode to given values.
type shelf struct {
	data    value.Type
	records []string
	decode  func(record string) []value.Value
}

func (s shelf) Close() error                                               { return nil }
func (s shelf) Identity(context.Context) (string, error)                   { return "shelf", nil }
func (s shelf) Open(context.Context, source.Selector) (source.Feed, error) { return s, nil }
func (s shelf) Check(context.Context, source.Seal) (source.Verdict, error) { return source.Stands, nil }

func (s shelf) Head(context.Context) (source.Head, error) {
	return source.Head{Latest: tallHeight, Final: tallHeight}, nil
}

func (s shelf) Info() source.Info {
	return source.Info{FetchKey: "all", Start: tallHeight, Shape: value.StructOf(value.Field{Name: "data", Type: s.data})}
}

func (s shelf) Fetch(context.Context, source.Request) (source.Batch, error) {
	batch := source.Batch{From: tallHeight, Seal: source.Seal{Height: tallHeight}}
	for i, record := range s.records {
		batch.Records = append(batch.Records, source.Raw{Position: source.Position{Height: tallHeight, Index: int64(i)}, Data: []byte(record)})
	}
	return batch, nil
}

func (s shelf) Decode(raw source.Raw) (source.Record, error) {
	data := value.OfStruct(s.data.Names(), s.decode(string(raw.Data)))
	return source.Record{Value: value.OfStruct([]string{"data"}, []value.Value{data})}, nil
}

func (s shelf) index(w *world) error {
	driver := source.Driver{Type: "model", New: func(config.Source, *source.Transport) (source.Source, error) { return s, nil }}
	d, err := daemon.New(w.t.Context(), w.parse(w.database, "public", trades), daemon.Options{Drivers: []source.Driver{driver}, Once: true})
	if err != nil {
		return err
	}
	return errors.Join(d.Run(w.t.Context()), d.Close())
}

func TestTheEndsOfEveryIntegerTypeAreExact(t *testing.T) {
	const u256 = "115792089237316195423570985008687907853269984665640564039457584007913129639935"
	const i128 = "-170141183460469231731687303715884105728"
	w := newWorld(t, 0)
	member := func(name string, bits int, signed bool) value.Field {
		return value.Member(name, value.IntegerKind(bits, signed))
	}
	must(t, shelf{
		data:    value.StructOf(member("a", 32, true), member("b", 32, false), member("c", 64, true), member("d", 64, false), member("e", 256, true)),
		records: []string{"least", "greatest"},
		decode: func(record string) []value.Value {
			if record == "least" {
				return []value.Value{value.OfSmall(math.MinInt32), value.OfSmall(0), value.OfInt(math.MinInt64), value.OfUint(0), value.OfDecimal(i128)}
			}
			return []value.Value{value.OfSmall(math.MaxInt32), value.OfSmall(math.MaxUint32), value.OfInt(math.MaxInt64), value.OfUint(math.MaxUint64), value.OfDecimal(u256)}
		},
	}.index(w))
	w.want("SELECT _height, a, b, c, d, e FROM trades ORDER BY _index",
		"4294967301|-2147483648|0|-9223372036854775808|0|"+i128,
		"4294967301|2147483647|4294967295|9223372036854775807|18446744073709551615|"+u256)
}

func TestTextThatPostgreSQLRefuses(t *testing.T) {
	w := newWorld(t, 0)
	s := shelf{
		data:    value.StructOf(value.Member("plain", value.Text), value.Field{Name: "nested", Type: value.ListOf(value.Type{Kind: value.Text})}),
		records: []string{"ab", "ab\x00", "\xff"},
		decode: func(record string) []value.Value {
			return []value.Value{value.OfText(record), value.OfList([]value.Value{value.OfText(record)})}
		},
	}
	must(t, s.index(w))
	w.want("SELECT plain, nested ->> 0 FROM trades ORDER BY _index", "ab|ab", "ab\uFFFD00|ab\uFFFD00", "\uFFFDFF|\uFFFDFF")
	for i, spelt := range w.rawRecords(w.admin, "trades") {
		if !strings.HasSuffix(spelt, s.records[i]) {
			t.Errorf("raw record %d is %q", i, spelt)
		}
	}
}

func TestAwkwardFieldNamesWorkOrAreExplained(t *testing.T) {
	for _, names := range [][]string{{"id", "from", "order"}, {"_height"}, {""}, {"tokenId", "token_id"}} {
		t.Run(strings.Join(names, " "), func(t *testing.T) {
			w := newWorld(t, 0)
			s, values := shelf{data: value.StructOf(), records: []string{""}}, []value.Value{}
			for i, name := range names {
				s.data.Fields, values = append(s.data.Fields, value.Member(name, value.Text)), append(values, value.OfText(fmt.Sprint("value", i)))
			}
			s.decode = func(string) []value.Value { return values }
			err := s.index(w)
			if _, explained := errors.AsType[*config.Error](err); explained && strings.Contains(err.Error(), names[len(names)-1]) && names[0] != "id" {
				return
			}
			must(t, err)
			w.want("SELECT count(DISTINCT value) FROM trades t, jsonb_each_text(to_jsonb(t)) WHERE value LIKE 'value%'", fmt.Sprint(len(names)))
		})
	}
}
