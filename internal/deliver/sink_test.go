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

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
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
		follower := Follower{Name: "bus.things", Stream: stream, Finished: func() bool { return true }}
		job := f.hub.TopicJob(follower, func(context.Context, string) (Topic, error) { return &listTopic{&values, meanwhile}, nil })
		return job.Run(t.Context(), &supervisor.Attempt{Tracker: status.NewTracker(status.Blank(job.Name, job.Kind))})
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
