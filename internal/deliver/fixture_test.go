package deliver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/value"
)

const stream = "things"

// A fixture is a real store with one stream, which the test writes in place of a pipeline.
type fixture struct {
	t        *testing.T
	database string
	store    *store.Store
	hub      *Hub
	plan     *table.Plan
	writer   *store.Writer
}

var shape = value.StructOf(value.Member("data", value.JSON))

// newFixture takes the stream's keys in YAML's flow style. Its records are JSON under `data`.
func newFixture(t *testing.T, keys string) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{t: t, database: testkit.Postgres(t)}
	cfg, err := config.Parse("indexerd.yaml", []byte("sources: {chain: {type: any, url: 'http://127.0.0.1:1'}}\nstreams: {things: {source: chain, "+keys+"}}"))
	must(t, err)
	info := source.Info{Shape: shape}
	if cfg.Streams[0].State.Present() {
		info.Key = &source.Key{Name: "key", Kind: value.Bigint, Value: value.OfDecimal}
	}
	f.plan, err = table.NewPlan(cfg.Streams[0], info)
	must(t, err)
	f.store = open(t, f.database)
	f.hub = NewHub(f.store)
	must(t, f.store.Migrate(t.Context()))
	must(t, f.store.Join(t.Context(), "config", []string{stream}, []string{stream}))
	_, err = f.store.Trade(t.Context(), nil, []string{stream}, 1)
	must(t, err)
	f.writer, _, err = f.store.Claim(t.Context(), f.plan, "all")
	must(t, err)
	return f
}

func open(t *testing.T, url string) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), config.Database{URL: url, Schema: "public", Timeout: time.Minute})
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func event(height, index int64, data string) source.Raw {
	return source.Raw{Position: source.Position{Height: height, Index: index}, Time: time.Unix(1e9, 0), Data: []byte(data)}
}

func (f *fixture) decode(records []source.Raw) (out table.Output) {
	for _, raw := range records {
		if !raw.Deleted {
			data, err := value.ParseJSON(raw.Data)
			f.plan.Add(&out, raw, source.Record{Tx: "tx", Value: value.OfStruct(shape.Names(), []value.Value{data})}, err)
		}
	}
	if len(out.Rejects) > 0 {
		f.t.Fatal(out.Rejects[0].Reason)
	}
	return out
}

// write replaces a range with some events.
func (f *fixture) write(r store.Range, records ...source.Raw) {
	f.t.Helper()
	_, err := f.writer.Write(f.t.Context(), store.Write{Range: &r, Raw: store.Pack(records), Output: f.decode(records)})
	must(f.t, err)
}

func (f *fixture) put(records ...source.Raw) {
	f.t.Helper()
	_, err := f.writer.Put(f.t.Context(), store.Put{Records: records, Output: f.decode(records)})
	must(f.t, err)
}

func (f *fixture) reader(history bool, where string) *reader {
	f.t.Helper()
	c, _, err := f.hub.begin(f.t.Context(), stream, history)
	must(f.t, err)
	return f.hub.newReader(c, where)
}

// next returns the JSON of the next message, or "".
func (f *fixture) next(r *reader) string {
	f.t.Helper()
	m, err := r.next(f.t.Context())
	must(f.t, err)
	if m == nil {
		return ""
	}
	body, err := m.JSON()
	must(f.t, err)
	return string(body)
}

func (f *fixture) expect(r *reader, messages ...string) {
	f.t.Helper()
	for _, want := range append(messages, "") {
		if got := f.next(r); got != want {
			f.t.Fatalf("\n got %.600s\nwant %s", got, want)
		}
	}
}

// A mirror is a receiver that keeps a copy of the column n.
type mirror map[rowID]string

type rowID struct {
	Height int64 `json:"_height,string"`
	Index  int64 `json:"_index,string"`
	Item   int64 `json:"_item"`
}

func (a rowID) compare(b rowID) int {
	return cmp.Or(cmp.Compare(a.Height, b.Height), cmp.Compare(a.Index, b.Index), cmp.Compare(a.Item, b.Item))
}

// apply fails on an event that it already has.
func (m mirror) apply(body string) error {
	var message struct {
		Type          Type
		From, To      rowID
		Rows, Deleted []struct {
			rowID
			Key int64 `json:",string"`
			N   string
		}
	}
	if err := json.Unmarshal([]byte(body), &message); err != nil {
		return err
	}
	if message.Type == Rewind {
		maps.DeleteFunc(m, func(id rowID, _ string) bool {
			id.Item = 0
			return message.From.compare(id) <= 0 && id.compare(message.To) <= 0
		})
	}
	for _, row := range message.Deleted {
		maps.DeleteFunc(m, func(id rowID, _ string) bool { return id.Height == row.Key })
	}
	for _, row := range message.Rows {
		if message.Type == Update {
			row.rowID = rowID{Height: row.Key, Item: row.Item}
		} else if _, again := m[row.rowID]; again {
			return fmt.Errorf("%v came twice", row.rowID)
		}
		m[row.rowID] = row.N
	}
	return nil
}

func (m mirror) rows() (rows []string) {
	for _, id := range slices.SortedFunc(maps.Keys(m), rowID.compare) {
		rows = append(rows, fmt.Sprintf("%d|%d|%d|%s", id.Height, id.Index, id.Item, m[id]))
	}
	return rows
}

func keyed(key int, height int64, data string) source.Raw {
	raw := event(height, 0, data)
	raw.Key, raw.Deleted = strconv.Itoa(key), data == ""
	return raw
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
