package deliver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/supervisor"
)

const (
	stream = "things"

	defaultMemory config.Memory = 0
)

// A fixture is a real store with one stream, which the test writes in place of a pipeline.
type fixture struct {
	*storetest.Table
	t        *testing.T
	stored   *storetest.Fixture
	database string
	hub      *Hub
}

// newFixture takes the stream's keys in YAML's flow style.
func newFixture(t *testing.T, keys string) *fixture {
	t.Helper()
	t.Parallel()
	stored := storetest.New(t, "streams: {things: {source: chain, "+keys+"}}")
	return &fixture{Table: stored.Claim(stream), t: t, stored: stored, database: stored.URL, hub: NewHub(stored.DB, defaultMemory)}
}

var event = storetest.Event

func (f *fixture) reader(history bool, where string) *reader {
	f.t.Helper()
	r, err := f.hub.begin(f.t.Context(), stream, where, history)
	must(f.t, err)
	return r
}

// next returns the JSON of the next message, or "".
func (f *fixture) next(r *reader) string {
	f.t.Helper()
	m, err := r.next(f.t.Context())
	must(f.t, err)
	if m == nil {
		return ""
	}
	return string(m.JSON())
}

func (f *fixture) expect(r *reader, messages ...string) {
	f.t.Helper()
	for _, want := range append(messages, "") {
		if got := f.next(r); got != want {
			f.t.Fatalf("\n got %.600s\nwant %s", got, want)
		}
	}
}

// singleRun ends when it has caught up.
var singleRun = Follower{Name: "follower", Stream: stream, Finished: func() bool { return true }}

// attempt runs a job once. Each job stands for another replica.
func (f *fixture) attempt(job supervisor.Job) error {
	return job.Run(f.t.Context(), &supervisor.Attempt{Tracker: status.NewTracker(status.Blank(job.Name, job.Kind))})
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
		Type          string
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
	if message.Type == typeRewind {
		maps.DeleteFunc(m, func(id rowID, _ string) bool {
			id.Item = 0
			return message.From.compare(id) <= 0 && id.compare(message.To) <= 0
		})
	}
	for _, row := range message.Deleted {
		maps.DeleteFunc(m, func(id rowID, _ string) bool { return id.Height == row.Key })
	}
	for _, row := range message.Rows {
		if message.Type == typeUpdate {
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
