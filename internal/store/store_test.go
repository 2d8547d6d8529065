package store_test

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
	"github.com/indexerd/indexerd/internal/value"
)

const (
	things  = "streams: {things: {source: chain, events: {a: 1}, columns: {n: {path: data, type: bigint}}}}"
	doubled = "streams: {things: {source: chain, events: {a: 1}, columns: {n: {path: data, type: bigint}, twice: {sql: 2 * n}}}}"
)

var event = storetest.Event

func newFixture(t *testing.T, yaml string) *storetest.Fixture {
	t.Parallel()
	return storetest.New(t, yaml)
}

func TestAWriterThatWasTakenOverFromWritesNothing(t *testing.T) {
	f := newFixture(t, things)
	first := f.Claim("things")
	first.Append(1, event(1, 0, "1"))
	f.Claim("things")
	err := first.TryWrite(store.Heights(2, 2), store.Progress{}, event(2, 0, "2"))
	if !errors.Is(err, store.ErrConflict) {
		t.Errorf("got %v", err)
	}
	f.Expect("SELECT n FROM things", "1")
}

func TestOnlyTheHolderOfTheLeaseClaims(t *testing.T) {
	f := newFixture(t, things)
	f.Rows("UPDATE public_indexerd.leases SET owner = 'another'")
	_, _, err := f.Store.Claim(t.Context(), f.Plan("things"), "all")
	if !errors.Is(err, store.ErrNotOwner) {
		t.Errorf("got %v", err)
	}
}

func TestADatabaseErrorNamesItsStep(t *testing.T) {
	f := newFixture(t, things)
	table := f.Claim("things")
	f.Rows("ALTER TABLE things DROP n")
	err := table.TryWrite(store.Heights(0, 0), store.Progress{}, event(0, 0, "1"))
	if err == nil || !strings.HasPrefix(err.Error(), "database: writing events of things: inserting rows: ") {
		t.Errorf("got %v", err)
	}
}

func TestEachEditTakesTheCheapestAction(t *testing.T) {
	for name, c := range map[string]struct {
		yaml string
		want store.Action
	}{
		"nothing":          {things, store.Unchanged},
		"a column":         {doubled, store.Rebuilt},
		"a lower end":      {strings.Replace(things, "source: chain", "source: chain, end: 3", 1), store.Rebuilt},
		"a higher end":     {strings.Replace(things, "source: chain", "source: chain, end: 30", 1), store.Unchanged},
		"another selector": {strings.Replace(things, "a: 1", "a: 2", 1), store.Refetched},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, things)
			f.Claim("things").Append(10, event(5, 0, "5"))
			f.Configure(c.yaml)
			got := f.Claim("things").Decision.Action
			if got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestARefusedRowIsQuarantinedAloneUntilItsHeightIsRewound(t *testing.T) {
	f := newFixture(t, strings.Replace(doubled, "2 * n", "10 / n", 1))
	table := f.Claim("things")
	table.Append(3, event(1, 0, "5"), event(2, 0, "0"), event(3, 0, `"text"`), event(3, 1, "2"))
	f.Expect("SELECT twice FROM things ORDER BY _height", "2", "5")
	f.Expect("SELECT height FROM public_indexerd.quarantine ORDER BY 1", "2", "3")
	table.Rewind(2)
	f.Expect("SELECT height, reason FROM public_indexerd.quarantine", "2|division by zero")
	if got := table.Events.Build().Quarantined; got != 1 {
		t.Errorf("it counts %d", got)
	}
}

// rebuild begins a rebuild from raw records, and returns the table in use and the next one.
func rebuild(f *storetest.Fixture, from, to string) (serving, next *storetest.Table) {
	f.Configure(from)
	oldPlan := f.Plan("things")
	f.Configure(to)
	next = f.Claim("things")
	return f.TableOf(next.Claim, next.Claim.State().Serving.ID, oldPlan), next
}

func TestAReplayThatAWriteHasOvertakenIsRefused(t *testing.T) {
	f := newFixture(t, things)
	f.Claim("things").Append(4, event(1, 0, "1"), event(4, 0, "4"))
	serving, next := rebuild(f, things, doubled)
	next.Events.BeginReplay()
	batch, err := f.Store.Events(t.Context(), next.Events.Build().Dataset.ID, 0, 4)
	f.Must(err)
	serving.Write(store.Heights(3, 3), event(3, 0, "3"))
	_, err = next.Events.Replay(t.Context(), 0, 4, next.Decode(batch.Records))
	if !errors.Is(err, store.ErrStale) {
		t.Errorf("got %v", err)
	}
}

// Whatever is written while a table is replayed, both tables end with the rows of the raw records.
func TestBothTablesOfARebuildFollowEveryWrite(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newFixture(t, things)
			random := rand.New(rand.NewPCG(seed, 0))
			var truth []source.Raw
			replace := func(table *storetest.Table, from, to int64) {
				var records []source.Raw
				for height := from; height <= to; height++ {
					for index := range random.Int64N(3) {
						records = append(records, event(height, index, fmt.Sprint(random.IntN(100))))
					}
				}
				r := store.Heights(from, to)
				first, end := r.Within(truth)
				truth = slices.Replace(truth, first, end, records...)
				table.Write(r, records...)
			}
			replace(f.Claim("things"), 0, 30)
			serving, next := rebuild(f, things, doubled)
			for range 40 {
				tip := serving.Events.Build().Height
				switch height := random.Int64N(tip + 1); random.IntN(4) {
				case 0:
					replace(serving, tip+1, tip+3)
				case 1:
					replace(serving, height, min(height+2, tip))
				case 2:
					height = max(height, tip-4)
					serving.Rewind(height)
					truth = slices.DeleteFunc(truth, func(r source.Raw) bool { return r.Height > height })
				default:
					_, _, err := next.Events.ReplayRest(t.Context(), next.Events.Build().Height+8)
					f.Must(err)
				}
			}
			next.Replay()
			var want []string
			for _, r := range truth {
				want = append(want, fmt.Sprintf("%d|%d|%s", r.Height, r.Index, r.Data))
			}
			f.Expect("SELECT _height, _index, n FROM things ORDER BY 1, 2", want...)
			f.Expect("SELECT _height, _index, twice / 2 FROM "+store.Aside(f.DB, next.Events.Build().ID)+" ORDER BY 1, 2", want...)
		})
	}
}

func keyed(key string, height int64, data string) source.Raw {
	raw := event(height, 0, data)
	raw.Key = key
	raw.Deleted = data == ""
	return raw
}

func TestTheNewestVersionOfAKeyWinsAndADeleteIsRemembered(t *testing.T) {
	f := newFixture(t, strings.Replace(things, "events", "state", 1))
	table := f.Claim("things")
	table.Put(keyed("1", 5, "50"), keyed("2", 5, "50"))
	table.Put(keyed("1", 4, "40"), keyed("2", 7, ""))
	table.Put(keyed("2", 6, "60"))
	f.Expect("SELECT key, n FROM things", "1|50")
}

func TestALongKeyKeepsItsRecordAndStaysQuarantinedThroughARebuild(t *testing.T) {
	from, to := strings.Replace(things, "events", "state", 1), strings.Replace(doubled, "events", "state", 1)
	f := newFixture(t, from)
	f.Key = source.Key{Name: "key", Kind: value.Text, Value: value.OfText}
	replay := func(table *storetest.Table) {
		for table.Keys.Build().ReplayKey != nil {
			_, _, err := table.Keys.Replay(t.Context())
			f.Must(err)
		}
	}
	prefix := ""
	for len(prefix) < 4000 {
		prefix += fmt.Sprintf("%x", rand.Uint64()) // so that PostgreSQL cannot compress it
	}
	first := f.Claim("things")
	replay(first)
	first.Put(keyed("short", 1, "1"), keyed(prefix+"a", 2, "2"), keyed(prefix+"b", 3, "3"), keyed("gone"+prefix, 4, "4"))
	first.Put(keyed("gone"+prefix, 5, ""))
	f.Expect("SELECT key FROM things", "short")

	stored, err := f.Store.Entries(t.Context(), first.Keys.Build().Dataset.ID, []string{prefix + "b"})
	f.Must(err)
	if len(stored) != 1 || stored[0].Key != prefix+"b" || string(stored[0].Data) != "3" {
		t.Errorf("%d records are stored for a long key, or not the right one", len(stored))
	}
	serving, next := rebuild(f, from, to)
	replay(next)
	for _, table := range []*storetest.Table{serving, next} {
		f.Expect(fmt.Sprintf("SELECT height, reason FROM public_indexerd.quarantine WHERE build = %d ORDER BY 1", table.Keys.Build().ID),
			"2|its key is longer than 2000 bytes", "3|its key is longer than 2000 bytes")
	}
}

func TestBothTablesOfAStateRebuildFollowEveryPut(t *testing.T) {
	from, to := strings.Replace(things, "events", "state", 1), strings.Replace(doubled, "events", "state", 1)
	f := newFixture(t, from)
	first := f.Claim("things")
	replay := func(table *storetest.Table) {
		_, _, err := table.Keys.Replay(t.Context())
		f.Must(err)
	}
	replay(first)
	first.Put(keyed("2", 1, "2"), keyed("4", 1, "4"), keyed("6", 1, "6"))
	serving, next := rebuild(f, from, to)
	serving.Put(keyed("2", 2, "20"))
	replay(next)
	serving.Put(keyed("1", 3, "1"), keyed("4", 3, ""), keyed("7", 3, "7"))
	replay(next)
	replay(next)
	serving.Put(keyed("6", 4, "60"), keyed("9", 4, "9"))
	want := []string{"1|1", "2|20", "6|60", "7|7", "9|9"}
	f.Expect("SELECT key, n FROM things ORDER BY 1", want...)
	f.Expect("SELECT key, twice / 2 FROM "+store.Aside(f.DB, next.Keys.Build().ID)+" ORDER BY 1", want...)
}

func TestAChildGoesBackToWhereItsFactoryChangedAndOutlivesItsEnd(t *testing.T) {
	f := newFixture(t, `streams:
  pools: {source: chain, end: 8, events: {a: 1}, columns: {pool: {path: data, type: text}}}
  swaps: {source: chain, events: {a: 2}}`)
	pools, swaps := f.Claim("pools"), f.Claim("swaps")
	factory := store.Factory{Parents: store.Parents{{Stream: f.Config.Streams[0], Column: "pool"}}}
	follow := func(wantRewind bool, want ...string) {
		t.Helper()
		rewound, err := swaps.Events.FollowFactory(t.Context(), &factory)
		f.Must(err)
		if got := factory.Children.Through(100); rewound != wantRewind || !slices.Equal(got, want) {
			t.Errorf("rewound: %t, children: %v", rewound, got)
		}
	}
	pools.Append(6, event(2, 0, `"a"`), event(5, 0, `"b"`))
	follow(false, "a", "b")
	swaps.Append(6, event(3, 0, "1"), event(6, 0, "2"))

	pools.Write(store.Heights(4, 4), event(4, 0, `"c"`))
	follow(true, "a", "c", "b")
	f.Expect("SELECT _height FROM swaps", "3")

	pools.Append(8)
	follow(false, "a", "c", "b")
	if factory.Whole <= 8 {
		t.Errorf("the child may go only to %d", factory.Whole)
	}
}

func TestAChildOfTwoParentsKeepsToTheSlower(t *testing.T) {
	f := newFixture(t, `streams:
  pools: {source: chain, events: {a: 1}, columns: {pool: {path: data, type: text}}}
  vaults: {source: chain, events: {a: 2}, columns: {vault: {path: data, type: text}}}
  swaps: {source: chain, events: {a: 3}}`)
	pools, vaults, swaps := f.Claim("pools"), f.Claim("vaults"), f.Claim("swaps")
	factory := store.Factory{Parents: store.Parents{{Stream: f.Config.Streams[0], Column: "pool"}, {Stream: f.Config.Streams[1], Column: "vault"}}}
	follow := func(wantWhole int64, want ...string) {
		t.Helper()
		_, err := swaps.Events.FollowFactory(t.Context(), &factory)
		f.Must(err)
		if got := factory.Children.Through(100); factory.Whole != wantWhole || !slices.Equal(got, want) {
			t.Errorf("through %d, children: %v", factory.Whole, got)
		}
	}
	pools.Append(9, event(2, 0, `"a"`), event(7, 0, `"b"`), event(8, 0, `"c"`))
	vaults.Append(4, event(3, 0, `"a"`))
	follow(4, "a")

	vaults.Append(12, event(5, 0, `"c"`), event(11, 0, `"d"`))
	follow(9, "a", "c", "b")
	swaps.Append(9, event(3, 0, "1"), event(6, 0, "2"))

	// Without the vault, c is named only later.
	vaults.Write(store.Heights(5, 5))
	follow(9, "a", "b", "c")
	f.Expect("SELECT _height FROM swaps", "3")

	// Neither parent gains a row here, yet d comes within reach.
	pools.Append(12)
	follow(12, "a", "b", "c", "d")
}
