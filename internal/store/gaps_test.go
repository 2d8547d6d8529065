package store_test

import (
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
)

func junk(from, count int64) (records []source.Raw) {
	for height := from; height < from+count; height++ {
		records = append(records, event(height, 0, `"junk"`))
	}
	return records
}

func isFault(table *storetest.Table) bool {
	return table.Events.Build().Rowless().Problem("things") != status.Problem{}
}

func TestOneJunkRecordIsNoFaultHoweverManyRowsItHas(t *testing.T) {
	f := newFixture(t, "streams: {things: {source: chain, events: {a: 1}, each: data, columns: {n: {path: item, type: bigint}}}}")
	table := f.Claim("things")
	table.Append(0, event(0, 0, "["+strings.Repeat(`"junk",`, 29)+`"junk"]`))
	if table.Events.Build().Quarantined != 30 || isFault(table) {
		t.Errorf("got %+v", table.Events.Build())
	}
	table.Append(19, junk(1, 19)...)
	if !isFault(table) || !isFault(f.Claim("things")) {
		t.Error("twenty junk records are no fault")
	}
	table = f.Claim("things")
	table.Append(20, event(20, 0, "[]"))
	if isFault(table) {
		t.Error("a good record without elements does not count")
	}
}

func TestJunkBesideRecordsThatWhereDropsIsNoFault(t *testing.T) {
	f := newFixture(t, strings.Replace(things, "columns:", "where: n < 0, columns:", 1))
	table := f.Claim("things")
	table.Append(30, append(junk(0, 30), event(30, 0, "1"))...)
	f.Expect("SELECT count(*) FROM things", "0")
	if isFault(table) || isFault(f.Claim("things")) {
		t.Error("it is a fault")
	}
}

func TestATableOfFormatOneIsJudgedByItsRows(t *testing.T) {
	f := newFixture(t, things)
	f.Claim("things").Append(19, junk(0, 20)...)
	const forget = "UPDATE public_indexerd.builds SET intake = NULL"
	f.Rows(forget)
	table := f.Claim("things")
	if !isFault(table) {
		t.Error("an empty table is no fault")
	}
	table.Append(20, event(20, 0, "1"))
	f.Rows(forget)
	if isFault(f.Claim("things")) {
		t.Error("a table with a row is a fault")
	}
}

func TestBothTablesOfARebuildCountThePendingRecords(t *testing.T) {
	f := newFixture(t, things)
	f.Claim("things").Append(1, event(1, 0, "1"))
	servingPlan := f.Plan("things")
	f.Configure(doubled)
	next := f.Claim("things")
	serving := f.TableOf(next.Claim, next.Claim.State().Serving.ID, servingPlan)
	pending := event(3, 0, "")
	pending.Pending = true
	serving.Append(5, pending)
	for _, table := range []*storetest.Table{serving, next} {
		b := table.Events.Build()
		if b.Dataset.Pending != 1 || b.Gaps.LowestPending != 3 {
			t.Errorf("got %+v", b)
		}
	}
}

func TestAJointWriteCountsAPendingRecordThatComesAlone(t *testing.T) {
	f := newFixture(t, things)
	table := f.Claim("things")
	table.Append(1)
	pending := event(2, 0, "")
	pending.Pending = true
	for height, records := range [][]source.Raw{{pending}, nil} {
		seal := source.Seal{Height: int64(2 + height)}
		_, err := f.Store.WriteTogether(t.Context(), "chain", seal, []store.Part{{Writer: table.Events, Write: store.Write{
			Range:    new(store.Heights(seal.Height, seal.Height)),
			Raw:      store.Pack(records),
			Progress: store.Progress{Seals: []source.Seal{seal}, FinalThrough: &seal.Height},
		}}})
		f.Must(err)
		if lowest := table.Events.Build().Gaps.LowestPending; lowest != 2 {
			t.Errorf("at height %d the lowest pending record is at %d", seal.Height, lowest)
		}
	}
}

func TestSkippedHeightsCountFromTheStart(t *testing.T) {
	f := newFixture(t, things)
	f.Claim("things").Append(1)
	f.Must(f.Store.SetCheckpoint(t.Context(), "things", 10, true))
	f.Claim("things").Append(12)
	f.Must(f.Store.SetCheckpoint(t.Context(), "things", 20, true))
	f.Expect("SELECT skipped_heights FROM public_indexerd.heights", "17")
	f.Must(f.Store.SetCheckpoint(t.Context(), "things", 15, false))
	f.Expect("SELECT skipped FROM public_indexerd.datasets", "{[2,11),[13,16)}")

	plan := f.Plan("things")
	plan.Start = 9
	claim, _, err := f.Store.Claim(t.Context(), plan, plan.Stream.Selector().Digest())
	f.Must(err)
	if skipped := claim.State().Active().Gaps.Skipped; skipped != 5 {
		t.Errorf("%d heights are skipped from 9 on", skipped)
	}
}
