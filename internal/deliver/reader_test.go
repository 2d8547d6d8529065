package deliver

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	events = "events: {name: x}, columns: {n: {path: data, type: bigint}}"
	items  = "events: {name: x}, each: data, columns: {n: {path: item, type: bigint}}"
	state  = "state: {name: s}, columns: {n: {path: data, type: bigint}}"

	stateItems = "state: {name: s}, each: data, columns: {n: {path: item, type: bigint}}"
)

func TestValuesAreSpelledAsInGraphQL(t *testing.T) {
	f := newFixture(t, `events: {name: x}, columns: {
		a: {path: data.a, type: numeric}, b: {path: data.b, type: integer}, c: {path: data.c, type: bytes}, d: {path: data.d, type: boolean},
		e: {path: data.e, type: json}, f: {path: data.f, type: text}, g: {path: data.g, type: double}, h: {path: data.h, type: text},
		i: {sql: "'NaN'::float8"}}`)
	testkit.Rows(t, f.database, `DO $$ BEGIN
		EXECUTE format('ALTER DATABASE %1$I SET DateStyle = German; ALTER DATABASE %1$I SET bytea_output = escape', current_database()); END $$`)
	f.hub = NewHub(storetest.Open(t, f.database), defaultMemory)
	r := f.reader(false, "")
	f.Write(store.Heights(0, 1), event(1, 2, `{"a": 18446744073709551617, "b": -1, "c": "0x00ff", "d": true, "e": [18446744073709551617], "f": "\"\n", "g": 0.5}`))
	f.expect(r, `{"type":"insert","stream":"things","rows":[{"_height":"1","_index":"2","_time":"2001-09-09T01:46:40+00:00","_tx":"tx",`+
		`"a":"18446744073709551617","b":-1,"c":"0x00ff","d":true,"e":[18446744073709551617],"f":"\"\n","g":0.5,"h":null,"i":"NaN"}]}`)
}

func TestStateMessages(t *testing.T) {
	f := newFixture(t, state)
	r := f.reader(false, "n > 0")
	f.Put(keyed(1, 1, "10"), keyed(2, 1, "20"), keyed(3, 1, "-30"))
	f.Put(keyed(1, 2, "11"), keyed(2, 2, ""))
	f.expect(r, `{"type":"update","stream":"things","rows":[{"key":"1","_height":"2","n":"11"}],"deleted":[{"key":"2"}]}`)
}

// follow writes at random while readers lag by random amounts, stop within changes, and resume from their cursors' text.
// In the end each must hold what the table does, and none may have had an event twice.
func follow(t *testing.T, f *fixture, columns string, write func(*rand.Rand)) {
	t.Helper()
	type follower struct {
		*reader
		mirror mirror
	}
	random := rand.New(rand.NewPCG(7, 7))
	followers := []*follower{{f.reader(false, ""), mirror{}}}
	step := func(fo *follower) bool {
		c, err := parseCursor(stream, fo.encode())
		must(t, err)
		fo.reader = f.hub.newReader(c, "")
		fo.limit = 1 + random.IntN(12)
		body := f.next(fo.reader)
		if body != "" {
			must(t, fo.mirror.apply(body))
		}
		return body != ""
	}
	for round := range 120 {
		write(random)
		if round%40 == 20 {
			followers = append(followers, &follower{f.reader(true, ""), mirror{}})
		}
		for i, fo := range followers {
			for steps := random.IntN(2 + i); steps > 0 && step(fo); steps-- {
			}
		}
	}
	want := testkit.Rows(t, f.database, "SELECT "+columns+", n FROM things ORDER BY 1, 2, 3")
	for i, fo := range followers {
		for step(fo) {
		}
		if got := fo.mirror.rows(); !slices.Equal(got, want) || len(want) < 10 {
			t.Errorf("reader %d\n got %v\nwant %v", i, got, want)
		}
	}
}

func TestReadersMirrorEvents(t *testing.T) {
	for name, c := range map[string]struct{ keys, columns, data string }{
		"plain": {events, "_height, _index, 0", "%d"},
		"each":  {items, "_height, _index, _item", "[%d, 1, 2]"},
	} {
		t.Run(name, func(t *testing.T) {
			f, tip := newFixture(t, c.keys), int64(-1)
			follow(t, f, c.columns, func(random *rand.Rand) {
				fill := func(from, to int64) (records []source.Raw) {
					for height := from; height <= to; height++ {
						for index := range random.Int64N(3) {
							records = append(records, event(height, index, fmt.Sprintf(c.data, random.Int64())))
						}
					}
					return records
				}
				switch kind, old := random.IntN(8), tip-random.Int64N(6); {
				case old < 1 || kind < 5: // an append
					to := tip + 1 + random.Int64N(3)
					f.Write(store.Heights(tip+1, to), fill(tip+1, to)...)
					tip = to
				case kind == 5: // a fork
					must(t, f.Events.Rewind(t.Context(), source.Seal{Height: old}))
					tip = old
				case kind == 6: // a repair
					f.Write(store.Heights(old-1, old), fill(old-1, old)...)
				default: // a late record
					late := event(old, 7, fmt.Sprintf(c.data, random.Int64()))
					f.Write(store.Range{From: late.Position, To: late.Position}, late)
				}
			})
		})
	}
}

func TestReadersMirrorState(t *testing.T) {
	for name, c := range map[string]struct {
		keys, columns string
		data          []string
	}{
		"plain": {state, "key, 0, 0", []string{"", "H", "-H"}},
		"each":  {stateItems, "key, 0, _item", []string{"", "[]", "[H]", "[1, H, 3, 4, -H]"}},
	} {
		t.Run(name, func(t *testing.T) {
			f, height := newFixture(t, c.keys), int64(0)
			follow(t, f, c.columns, func(random *rand.Rand) {
				height++
				var records []source.Raw
				for _, key := range random.Perm(60)[:random.IntN(12)] {
					records = append(records, keyed(key, height, strings.ReplaceAll(c.data[random.IntN(len(c.data))], "H", fmt.Sprint(height))))
				}
				f.Put(records...)
			})
		})
	}
}

func TestAKeyWithItemsIsDeletedAndWrittenAnew(t *testing.T) {
	f := newFixture(t, stateItems)
	r := f.reader(false, "")
	r.Above = 1
	f.Put(keyed(1, 1, "[10, 11, 12]"), keyed(2, 1, "[20]"))
	f.expect(r)
	f.Put(keyed(1, 2, "[11, 12]"))
	f.expect(r, `{"type":"update","stream":"things","rows":[{"key":"1","_height":"2","_item":0,"n":"11"},{"key":"1","_height":"2","_item":1,"n":"12"}],`+
		`"deleted":[{"key":"1"}]}`)
}

func TestMessagesAreBoundedInSize(t *testing.T) {
	f := newFixture(t, "events: {name: x}, columns: {n: {path: data, type: text}}")
	r, got := f.reader(false, ""), mirror{}
	var records []source.Raw
	for i := range int64(5000) {
		records = append(records, event(1, i, `"`+strings.Repeat("x", []int{10, 5000, 10}[min(2, i/100)])+`"`))
	}
	f.Write(store.Heights(0, 1), records...)
	messages := 0
	for body := f.next(r); body != ""; body = f.next(r) {
		if must(t, got.apply(body)); len(body) > 100_000 {
			t.Errorf("a message has %d bytes", len(body))
		}
		messages++
	}
	if len(got) != len(records) || messages > 25 {
		t.Errorf("%d rows in %d messages", len(got), messages)
	}
}

func TestRowsAtOrBelowTheFloorAreNotSent(t *testing.T) {
	f := newFixture(t, events)
	r := f.reader(false, "n <> 7")
	r.Above = 5
	f.Write(store.Heights(0, 3), event(3, 0, "3"))
	must(t, f.Events.Rewind(t.Context(), source.Seal{Height: 2}))
	f.Write(store.Heights(3, 7), event(5, 0, "5"), event(6, 0, "6"), event(7, 0, "7"))
	f.expect(r, `{"type":"insert","stream":"things","rows":[{"_height":"6","_index":"0","_time":"2001-09-09T01:46:40+00:00","_tx":"tx","n":"6"}]}`)
	must(t, f.Events.Rewind(t.Context(), source.Seal{Height: 4}))
	f.expect(r, `{"type":"rewind","stream":"things","from":{"_height":"5","_index":"0"},"to":{"_height":"7","_index":"9223372036854775807"}}`)
}

func TestWatchRefusesBadCursors(t *testing.T) {
	f := newFixture(t, events)
	for height := range int64(3) {
		f.Write(store.Heights(height, height), event(height, 0, "1"))
	}
	testkit.Rows(t, f.database, "DELETE FROM public_indexerd.changes WHERE sequence = 1")
	for text, want := range map[string]error{
		"junk":                                       ErrBadCursor,
		cursor{Stream: "other"}.encode():             ErrBadCursor,
		cursor{Stream: stream}.encode():              ErrCursorExpired,
		cursor{Stream: stream, Sequence: 9}.encode(): ErrCursorExpired,
	} {
		err := f.hub.Watch(t.Context(), stream, text, false, func(*Message) error { return errors.New("a message was sent") })
		if !errors.Is(err, want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}
