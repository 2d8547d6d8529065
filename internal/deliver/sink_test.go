package deliver

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestAMessageIsSpelledAsItsTagsSay(t *testing.T) {
	for _, m := range []*Message{
		{Type: typeStart, Stream: "a", Cursor: "c"},
		{Type: typeRewind, Stream: "a", From: &Position{1, 2}, To: &Position{3, math.MaxInt64}},
		{Type: typeUpdate, Stream: "a", Rows: []jsontext.Value{[]byte(`{"n":1}`), []byte(`{}`)}, Deleted: []jsontext.Value{}},
	} {
		want, err := json.Marshal(m)
		must(t, err)
		if got := m.JSON(); string(got) != string(want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRangesThatTouchAreMerged(t *testing.T) {
	got := merge([]Heights{{9, math.MaxInt64}, {3, 4}, {1, 2}, {6, 7}, {20, 30}})
	if want := []Heights{{1, 4}, {6, 7}, {9, math.MaxInt64}}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

// A listTopic notes the value of each record. Its first Send calls meanwhile before the records arrive.
type listTopic struct {
	values    *[]string
	meanwhile func()
}

func (*listTopic) State() string                                    { return "the same" }
func (*listTopic) Warnings() []string                               { return nil }
func (*listTopic) Keys(context.Context, func([][]byte) error) error { return nil }
func (*listTopic) Close()                                           {}

func (l *listTopic) Send(_ context.Context, records []Record) error {
	if l.meanwhile != nil {
		l.meanwhile()
		l.meanwhile = nil
	}
	for _, r := range records {
		var row struct {
			N string `json:"n"`
		}
		if err := json.Unmarshal(r.Value, &row); err != nil {
			return err
		}
		*l.values = append(*l.values, row.N)
	}
	return nil
}

func TestAnOvertakenReplicaHasItsSuccessorSendEverythingAgain(t *testing.T) {
	f := newFixture(t, events)
	var values []string
	// Each run is that of another replica.
	run := func(meanwhile func()) error {
		return f.attempt(f.hub.TopicJob(singleRun, func(context.Context, string) (Topic, error) { return &listTopic{&values, meanwhile}, nil }))
	}
	f.Append(1, event(1, 0, "1"))
	err := run(func() {
		f.Write(store.Heights(1, 1), event(1, 0, "2"))
		must(t, run(nil))
	})
	if !errors.Is(err, store.ErrConflict) {
		t.Fatalf("the overtaken replica ended with %v", err)
	}
	must(t, run(nil))
	must(t, run(nil))
	if got := fmt.Sprint(values); got != "[2 1 2]" {
		t.Errorf("the topic got %s", got)
	}
}

// A staleArchive notes the stale heights of each Update, unless it is down.
type staleArchive struct {
	stale []Heights
	down  bool
}

var errDown = errors.New("the destination is down")

func (*staleArchive) Close() error { return nil }

func (a *staleArchive) Update(_ context.Context, u Update) (Outcome, error) {
	if a.down {
		return Outcome{}, errDown
	}
	a.stale = append(a.stale, u.Stale...)
	return Outcome{}, nil
}

func TestAnArchiveThatIsDownStillLearnsThatItsCursorExpired(t *testing.T) {
	f := newFixture(t, events)
	archive := &staleArchive{}
	job := f.hub.ArchiveJob(singleRun, func(context.Context) (Archive, error) { return archive, nil })
	f.Append(1, event(1, 0, "1"))
	must(t, f.attempt(job))

	// Other commits have taken the numbers of those that the archive has seen.
	testkit.Rows(t, f.database, "UPDATE public_indexerd.changes SET time = time + interval '1 second'")
	f.Append(2, event(2, 0, "2"))
	*archive = staleArchive{down: true}
	if err := f.attempt(job); !errors.Is(err, errDown) {
		t.Fatalf("the attempt ended with %v", err)
	}
	archive.down = false
	must(t, f.attempt(job))
	if !slices.Equal(archive.stale, []Heights{AllHeights}) {
		t.Errorf("the stale heights are %v", archive.stale)
	}
}
