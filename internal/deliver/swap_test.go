package deliver

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/value"
)

const wider = "events: {name: x}, columns: {n: {path: data, type: bigint}, m: {sql: n + 1}}"

// reconfigure begins the stream's next table, and returns the one in use.
func (f *fixture) reconfigure(keys string) (serving *storetest.Table) {
	f.t.Helper()
	f.stored.Configure("streams: {things: {source: chain, " + keys + "}}")
	plan := f.Plan
	f.Table = f.stored.Claim(stream)
	return f.stored.TableOf(f.Claim, f.Claim.State().Serving.ID, plan)
}

func (f *fixture) swap() {
	f.t.Helper()
	publisher := publish.Publisher{Store: f.stored.Store, InForce: func() *config.Config { return f.stored.Config }}
	must(f.t, publisher.SwapStream(f.t.Context(), f.Claim, *cmp.Or(f.Plan.Stream.End, new(int64(math.MaxInt64)))))
}

// expectBrief compares a reader's messages, each spelled as its type, the height that it rewinds from, its deleted keys and its rows' n.
func (f *fixture) expectBrief(r *reader, want ...string) {
	f.t.Helper()
	var got []string
	for body := f.next(r); body != ""; body = f.next(r) {
		var m struct {
			Type          string
			From          *Position
			Rows, Deleted []struct{ Key, N string }
		}
		must(f.t, json.Unmarshal([]byte(body), &m))
		words := []string{m.Type}
		if m.From != nil {
			words = append(words, fmt.Sprint(m.From.Height))
		}
		for _, row := range m.Deleted {
			words = append(words, "-"+row.Key)
		}
		for _, row := range m.Rows {
			words = append(words, row.N)
		}
		got = append(got, strings.Join(words, " "))
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("\n got %.300q\nwant %q", got, want)
	}
}

func TestARebuildSendsEventsAgainFromTheFirstThatDiffers(t *testing.T) {
	for name, c := range map[string]struct {
		keys        string
		whole, tail []string
	}{
		"no row differs": {events + ", where: n < 9", []string{"rebuild"}, []string{"rebuild"}},
		"a late row":     {events + ", where: n <> 3", []string{"rebuild", "rewind 3", "insert 4"}, []string{"rebuild", "rewind 3", "insert 4"}},
		"an early row":   {events + ", where: n <> 1", []string{"rebuild", "rewind 1", "insert 2 3 4"}, []string{"rebuild", "rewind 3", "insert 3 4"}},
		"a new column":   {wider, []string{"rebuild", "rewind 0", "insert 1 2 3 4"}, []string{"rebuild"}},
		"a new type":     {strings.Replace(events, "bigint", "numeric", 1), []string{"rebuild", "rewind 1", "insert 1 2 3 4"}, []string{"rebuild", "rewind 3", "insert 3 4"}},
		"an earlier end": {events + ", end: 3", []string{"rebuild", "rewind 4"}, []string{"rebuild", "rewind 4"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, events)
			f.Append(2, event(1, 0, "1"), event(2, 0, "2"))
			whole, tail := f.reader(true, ""), f.reader(false, "")
			f.Append(4, event(3, 0, "3"), event(4, 0, "4"))
			f.expectBrief(whole, "insert 1 2", "insert 3 4")
			f.expectBrief(tail, "insert 3 4")

			f.reconfigure(c.keys)
			_, _, err := f.Events.ReplayRest(t.Context(), *cmp.Or(f.Plan.Stream.End, new(int64(4))))
			must(t, err)
			f.swap()
			f.expectBrief(whole, c.whole...)
			f.expectBrief(tail, c.tail...)
		})
	}
}

func TestAForkDuringARefetchIsRewound(t *testing.T) {
	f := newFixture(t, events)
	r := f.reader(false, "")
	f.Append(2, event(1, 0, "1"), event(2, 0, "2"))
	f.expectBrief(r, "insert 1 2")

	f.reconfigure(strings.Replace(events, "name: x", "name: y", 1))
	f.Append(3, event(1, 0, "1"), event(2, 0, "20"), event(3, 0, "30"))
	f.swap()
	f.expectBrief(r, "rebuild", "rewind 2", "insert 20 30")
}

func TestRowsThatChangeAfterTheComparisonAreComparedAgain(t *testing.T) {
	f := newFixture(t, events)
	const heights = 25_000 // several pages
	var records []source.Raw
	for height := range int64(heights) {
		records = append(records, event(height, 0, "1"))
	}
	f.Append(heights-1, records...)
	serving := f.reconfigure(strings.Replace(events, "name: x", "name: y", 1))
	f.Append(heights-1, records...)
	r := f.reader(false, "")

	must(t, f.Claim.Compare(t.Context(), math.MaxInt64))
	late := event(heights-2, 1, "7")
	serving.Write(store.Range{From: late.Position, To: late.Position}, late)
	f.expectBrief(r, "insert 7")
	f.swap()
	f.expectBrief(r, "rebuild", "rewind 24998", "insert 1 1")
}

func TestARebuildOfStateNamesTheKeysThatAreGone(t *testing.T) {
	f := newFixture(t, state)
	f.Put(keyed(1, 1, "10"), keyed(2, 1, "20"))
	r := f.reader(true, "")
	f.expectBrief(r, "update 10 20")

	f.reconfigure(strings.Replace(state, "name: s", "name: y", 1))
	f.Put(keyed(2, 1, "21"))
	f.swap()
	f.expectBrief(r, "rebuild", "update 21", "update -1")
}

func TestALaggingReaderSurvivesANewTypeOfKey(t *testing.T) {
	f := newFixture(t, events)
	f.stored.Key = source.Key{Name: "key", Kind: value.Text, Value: value.OfText}
	f.reconfigure(state)
	f.swap()
	r := f.reader(true, "")
	word := keyed(0, 1, "10")
	word.Key = "word"
	f.Put(word)

	f.stored.Key = source.Key{Name: "key", Kind: value.Bigint, Value: value.OfDecimal}
	f.reconfigure(strings.Replace(state, "name: s", "name: y", 1))
	f.Put(keyed(2, 1, "20"))
	f.swap()
	f.expectBrief(r, "rebuild", "update 20")
}

func TestAStreamChangesItsKind(t *testing.T) {
	f := newFixture(t, events)
	r := f.reader(true, "")
	f.Append(1, event(1, 0, "1"))
	f.expectBrief(r, "insert 1")
	f.Append(2, event(2, 0, "2"))

	f.reconfigure(state)
	_, err := f.Keys.Put(t.Context(), store.Put{Progress: store.Progress{Seals: []source.Seal{{Height: 2}}, FinalThrough: new(int64(2))}})
	must(t, err)
	f.Put(keyed(5, 2, "50"))
	f.swap()
	f.expectBrief(r, "rebuild", "rewind 0", "update 50")
	f.Put(keyed(6, 2, "60"))

	f.reconfigure(events)
	f.swap()
	f.expectBrief(r, "rebuild", "rewind 0", "insert 1 2")
}

func TestAFilterMayUseAColumnOfTheNextTable(t *testing.T) {
	f := newFixture(t, events)
	r := f.reader(false, "m > 2")
	f.Append(2, event(1, 0, "1"), event(2, 0, "2"))
	f.reconfigure(wider)
	f.expectBrief(r)
	f.Replay()
	f.swap()
	f.expectBrief(r, "insert 2", "rebuild")
}

func TestARowThatLeavesTheFilterLeavesTheCopy(t *testing.T) {
	f := newFixture(t, state)
	f.Put(keyed(1, 1, "10"))
	r := f.reader(true, "n > 0")
	f.expectBrief(r, "update 10")
	f.Put(keyed(1, 2, "-10"))
	f.expectBrief(r, "update -1")
}

func TestACursorThatHasSeenLostCommitsIsRefused(t *testing.T) {
	f := newFixture(t, state)
	f.Put(keyed(1, 1, "10"))
	r := f.reader(true, "")
	f.Put(keyed(1, 2, "11"))
	f.next(r) // the history, which has the second commit's row, though the cursor is still before that commit

	// Another commit has taken the number of the second.
	f.stored.Rows("UPDATE public_indexerd.changes SET time = now() WHERE sequence = 2")
	err := f.hub.Watch(t.Context(), stream, r.encode(), false, func(*Message) error { return errors.New("a message was sent") })
	if r.Sequence != 1 || !errors.Is(err, ErrCursorExpired) {
		t.Errorf("after the change %d: %v", r.Sequence, err)
	}
}

func TestCursorsOfFormat1GoOn(t *testing.T) {
	f := newFixture(t, events)
	f.Append(3, event(1, 0, "1"), event(2, 0, "2"), event(3, 0, "3"))
	f.Append(4, event(4, 0, "4"))
	for text, want := range map[string][]string{
		`{"stream":"things","sequence":1,"above":-1}`:                              {"insert 4"},
		`{"stream":"things","sequence":0,"within":{"h":1},"above":-1}`:             {"insert 2 3 4"},
		`{"stream":"things","sequence":1,"history":3,"within":{"h":2},"above":-1}`: {"insert 3", "insert 4"},
		`{"stream":"things","sequence":0,"above":2}`:                               {"insert 3 4"},
	} {
		var c cursor
		must(t, json.Unmarshal([]byte(text), &c))
		f.expectBrief(f.hub.newReader(c, ""), want...)
	}
}
