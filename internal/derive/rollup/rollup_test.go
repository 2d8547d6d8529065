package rollup_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
)

// serve makes a stream of numbers with its indexes, and a rollup that serves and that the stream's commits carry.
func serve(t *testing.T, inputs string) (*storetest.Fixture, *storetest.Table) {
	t.Parallel()
	f := storetest.New(t, "streams: {numbers: {source: chain, events: {a: 1}, columns: {n: {path: data, type: bigint}, word: {sql: \"'w' || n % 100\"}}}}\nrollups: {totals: "+inputs+"}")
	numbers := f.Claim("numbers")
	st := numbers.Claim.State()
	publisher := publish.Publisher{Store: f.Store, InForce: func() *config.Config { return f.Config }}
	f.Must(publisher.BuildIndexes(t.Context(), publish.StreamTable(f.DB, st, st.Serving, numbers.Plan), false))
	var id int64
	f.Must(f.DB.InTx(t.Context(), "making the rollup", func(ctx context.Context, tx *pg.Tx) (err error) {
		def := rollup.Define(f.Config.Rollups[0], []store.Input{{State: st, Config: f.Config.Streams[0]}})
		f.Must(def.Check(ctx, tx, f.Config.Rollups[0], map[string]string{"numbers": "numbers"}))
		id, err = rollup.Create(ctx, tx, "totals", def)
		f.Must(err)
		build, err := rollup.Lock(ctx, tx, id)
		f.Must(err)
		build.MarkBackfilled(tx)
		return build.Attach(ctx, tx, "numbers")
	}))
	f.Must(publisher.SwapRollup(t.Context(), "totals", id))
	return f, numbers
}

// count returns the numbers from one to another, a hundred to a height.
func count(from, to int64) (records []source.Raw) {
	for n := from; n <= to; n++ {
		records = append(records, storetest.Event(n/100, n%100, fmt.Sprint(n)))
	}
	return records
}

func TestTheLogNamesEachKeyThatChanges(t *testing.T) {
	f, numbers := serve(t, `[{from: numbers, by: {word: word, odd: "nullif(n % 2, 0)"}, count: numbers}]`)
	numbers.Append(0, count(1, 2)...)
	numbers.Append(1, count(101, 101)...)
	numbers.Rewind(0)
	f.Expect("SELECT kind, array_to_string(keys, ' ') FROM public_indexerd.changes WHERE stream = 'totals' ORDER BY sequence",
		"rebuild|", `keys|["w1","1"] ["w2",null]`, `keys|["w1","1"]`, `keys|["w1","1"]`)
}

// A rewind of one height takes its extreme from each of 100 groups. None of the keys may cost a pass over the table for each group.
func TestARewindReadsTheTableAboutOnceAtMost(t *testing.T) {
	const rows = 20000
	for _, c := range []struct {
		name, input string
		mostReads   int
	}{
		{"max by an expression", "by: {word: upper(word)}, max: {top: n}", 2 * rows},
		{"max by a column", "by: {word: word}, max: {top: n}", 2 * rows},
		{"last by a column", "by: {word: word}, last: {top: n}", rows / 10},
	} {
		t.Run(c.name, func(t *testing.T) {
			f, numbers := serve(t, "[{from: numbers, "+c.input+"}]")
			numbers.Append(rows/100-1, count(0, rows-1)...)
			f.Must(f.DB.InTx(t.Context(), "removing a height", func(ctx context.Context, tx *pg.Tx) error {
				const reads = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'numbers'"
				var before, after int
				f.Must(tx.Scan(ctx, reads, nil, &before))
				table := numbers.Events.Build()
				f.Must(rollup.Upkeep{}.Lock(tx, []int64{table.ID}, 0).Removing(ctx, table, store.Heights(table.Height, table.Height)))
				f.Must(tx.Scan(ctx, reads, nil, &after))
				read := after - before
				if read < 100 || read > c.mostReads {
					t.Errorf("%d rows were read", read)
				}
				return nil
			}))
			f.Expect("SELECT count(*), min(top), max(top) FROM totals", "100|19800|19899")
		})
	}
}

func TestVerifyFindsAndRepairsADrift(t *testing.T) {
	f, numbers := serve(t, "[{from: numbers, by: {word: word}, sum: {inverse: 100 / n}}]")
	numbers.Append(0, count(0, 9)...)
	verify := func(repair bool) (reported string) {
		_, err := rollup.Verify(t.Context(), f.DB, "totals", repair, func(_, what string) { reported = what })
		f.Must(err)
		return reported
	}
	f.Rows("UPDATE totals SET inverse = 0 WHERE word = 'w1'")
	if got := verify(true); got != "2 rows differ from what its tables add up to" {
		t.Errorf("got %q", got)
	}
	if got := verify(false); got != "" {
		t.Errorf("after the repair: %q", got)
	}
	f.Expect("SELECT count(*), max(inverse) FROM totals", "9|100")
}
