package store_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
)

const pricesAndTrades = `
streams:
  prices: {source: chain, events: {a: 1}, columns: {k: {path: "data[0]", type: bigint}, price: {path: "data[1]", type: bigint}}}
  trades: {source: chain, events: {a: 2}, columns: {k: {path: data, type: numeric}, price: {lookup: prices.price, match: {k: k}}}}`

const tradePrices = "SELECT coalesce(price, 0) FROM trades ORDER BY _height, _index"

func claimLookups(t *testing.T) (f *storetest.Fixture, prices, trades *storetest.Table) {
	f = newFixture(t, pricesAndTrades)
	prices, trades = f.Claim("prices"), f.Claim("trades")
	buildLookupIndexes(f, prices)
	return f, prices, trades
}

func buildLookupIndexes(f *storetest.Fixture, input *storetest.Table) {
	indexed := publish.StreamTable(f.DB, input.Claim.State(), input.Events.Build(), input.Plan)
	f.Must(publish.Publisher{Store: f.Store}.BuildLookupIndexes(f.T.Context(), indexed))
}

// refresh follows the inputs, and derives the stale rows again. It returns the height from which they were stale, or -1.
func refresh(f *storetest.Fixture, table *storetest.Table) int64 {
	ctx := f.T.Context()
	_, err := table.Events.FollowLookups(ctx, table.Plan)
	f.Must(err)
	b := table.Events.Build()
	if !b.IsStale() {
		return -1
	}
	from := *b.Derivation.StaleFrom
	table.Events.BeginRefresh()
	batch, err := f.Store.Events(ctx, b.Dataset.ID, from, b.Height)
	f.Must(err)
	_, err = table.Events.Refresh(ctx, from, b.Height, table.Decode(batch.Records))
	f.Must(err)
	return from
}

func TestKeysWithOneHashStayApart(t *testing.T) {
	f, prices, trades := claimLookups(t)
	const twin = 1 << 32 // PostgreSQL folds the two halves of a bigint together
	f.Expect(fmt.Sprintf("SELECT %s = %s", store.HashSQL("1::bigint"), store.HashSQL(fmt.Sprint(twin))), "t")
	prices.Append(3, event(1, 0, "[1, 10]"), event(2, 0, fmt.Sprintf("[%d, 20]", twin)))
	trades.Append(3, event(1, 1, fmt.Sprint(twin)), event(3, 0, "1"), event(3, 1, fmt.Sprint(twin)), event(3, 2, "1.4"), event(3, 3, "1e30"))
	f.Expect(tradePrices, "0", "10", "20", "0", "0")
}

func TestALookupReadsOneRowWhateverTheKeys(t *testing.T) {
	f, prices, trades := claimLookups(t)
	const rows = 3000
	var priced, traded []source.Raw
	for height := range int64(rows) {
		// The key 0 has only the oldest row, the key 2 only later ones, and the key 3 none.
		priced = append(priced, event(height, 0, fmt.Sprintf("[%d, 1]", min(height, 1)+height/(rows-100))))
		traded = append(traded, event(height, 1, fmt.Sprint(height%4)))
	}
	prices.Append(rows, priced...)
	for _, statistics := range []string{"SELECT", "ANALYZE prices"} {
		f.Rows(statistics)
		var read int64
		f.Must(f.DB.DryRun(t.Context(), "counting the rows read", func(ctx context.Context, tx *pg.Tx) error {
			const readSoFar = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'prices'"
			var before int64
			f.Must(tx.Scan(ctx, readSoFar, nil, &before))
			input, err := store.LookupTableOf(ctx, tx, "prices", prices.Plan.Definition)
			f.Must(err)
			_, _, err = store.InsertRows(ctx, tx, "trades", trades.Plan.Definition, store.LookupTables{"prices": input}, trades.Decode(traded).Rows)
			f.Must(err)
			f.Must(tx.Scan(ctx, readSoFar, nil, &read))
			read -= before
			return nil
		}))
		if read < rows/2 || read > rows {
			t.Errorf("after %s, %d lookups read %d rows", statistics, rows, read)
		}
	}
}

func TestOnlyTheRowsThatDifferAreWrittenAgain(t *testing.T) {
	f, prices, trades := claimLookups(t)
	prices.Append(9, event(1, 0, "[1, 10]"), event(7, 0, "[1, 70]"))
	trades.Append(9, event(2, 1, "1"), event(4, 1, "1"), event(6, 1, "1"), event(8, 1, "1"))
	const replaced = "SELECT from_height, to_height FROM public_indexerd.changes WHERE stream = 'trades' AND kind = 'replace' ORDER BY sequence"
	expectStaleFrom := func(want int64) {
		t.Helper()
		if got := refresh(f, trades); got != want {
			t.Errorf("the table was stale from %d, not %d", got, want)
		}
	}
	prices.Append(12, event(11, 0, "[1, 5]"))
	expectStaleFrom(-1)

	prices.Write(store.Heights(5, 5), event(5, 0, "[2, 50]"))
	expectStaleFrom(5)
	f.Expect(replaced)

	prices.Write(store.Heights(3, 3), event(3, 0, "[1, 30]"))
	expectStaleFrom(3)
	f.Expect(tradePrices, "10", "30", "30", "70")
	f.Expect(replaced, "4|6")

	// A write log that has been trimmed cannot tell where the input has changed.
	prices.Write(store.Heights(7, 7))
	f.Rows("DELETE FROM public_indexerd.changes WHERE stream = 'prices'")
	expectStaleFrom(0)
	f.Expect(tradePrices, "10", "30", "30", "30")
}

func TestRecordsAheadOfTheInputsWaitForTheirRows(t *testing.T) {
	f, prices, trades := claimLookups(t)
	prices.Append(2, event(1, 0, "[1, 10]"))
	trades.Append(2, event(2, 1, "1"))
	late := event(4, 1, "1")
	trades.Append(5, late)
	replay := func() error {
		trades.Events.BeginReplay()
		_, err := trades.Events.Replay(t.Context(), 3, 5, trades.Decode([]source.Raw{late}))
		return err
	}
	if err := replay(); !errors.Is(err, store.ErrStale) {
		t.Errorf("a replay beyond the input gave %v", err)
	}
	f.Expect(tradePrices, "10")
	prices.Append(5, event(3, 0, "[1, 30]"))
	f.Must(replay())
	f.Expect(tradePrices, "10", "30")

	prices.Rewind(2)
	refresh(f, trades)
	f.Expect(tradePrices, "10")
	kept, err := f.Store.Events(t.Context(), trades.Events.Build().Dataset.ID, 0, math.MaxInt32)
	if err != nil || len(kept.Records) != 2 {
		t.Errorf("%d raw records are left: %v", len(kept.Records), err)
	}
}

func TestRowsThatLackARequiredLookupAreToldFromThoseThatFail(t *testing.T) {
	f := newFixture(t, `
streams:
  prices: {source: chain, events: {a: 1}, columns: {k: {path: data, type: bigint}}}
  trades:
    source: chain
    events: {a: 2}
    each: data
    columns: {k: {path: item, type: bigint}, known: {lookup: prices.k, match: {k: k}, required: true}, inverse: {sql: 6 / known}}`)
	prices, trades := f.Claim("prices"), f.Claim("trades")
	buildLookupIndexes(f, prices)
	prices.Append(1, event(1, 0, "0"), event(1, 1, "2"))
	trades.Append(1, event(1, 2, "[2, 0, 2"+strings.Repeat(", 7", 5000)+"]"))
	f.Expect("SELECT _item, inverse FROM trades ORDER BY 1", "0|3", "2|3")
	f.Expect("SELECT reason, min(item), count(*) FROM public_indexerd.quarantine GROUP BY 1 ORDER BY 2",
		"division by zero|1|1", "column known: it is required, and its lookup found no value in prices|3|5000")
}

func TestAnErrorInARowThatTheFilterDropsDoesNotCount(t *testing.T) {
	const inverse, price = "inverse: {sql: 10 / k}, ", "price: {lookup: prices.price, match: {k: k}}"
	for name, c := range map[string]struct{ columns, where string }{
		"in a key":                   {"price: {lookup: prices.price, match: {k: 25 / k}}", "k <> 0"},
		"in a key, by a subquery":    {"price: {lookup: prices.price, match: {k: 25 / k}}", "k IN (SELECT k FROM allowed)"},
		"in a column, by a subquery": {inverse + price, "k IN (SELECT k FROM allowed)"},
		"in a column, by the lookup": {inverse + price, "price IS NOT NULL"},
	} {
		t.Run(name, func(t *testing.T) {
			onlyPrices, _, _ := strings.Cut(pricesAndTrades, "trades:")
			f := newFixture(t, onlyPrices+fmt.Sprintf("trades: {source: chain, events: {a: 2}, columns: {k: {path: data, type: bigint}, %s}, where: %s}", c.columns, c.where))
			f.Rows("CREATE TABLE allowed AS SELECT 5::bigint AS k")
			prices, trades := f.Claim("prices"), f.Claim("trades")
			buildLookupIndexes(f, prices)
			prices.Append(3, event(1, 0, "[5, 20]"))
			trades.Append(3, event(2, 0, "0"), event(2, 1, "5"))
			f.Expect(tradePrices, "20")
			f.Expect("SELECT reason FROM public_indexerd.quarantine")
		})
	}
}
