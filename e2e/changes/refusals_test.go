package changes_test

import (
	"slices"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

// The row with the value 7 has a note that no index can hold.
var longNote = []string{"value: data.value", `value: data.value
      note: {sql: "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, CASE value WHEN 7 THEN 200 ELSE 1 END) AS n)"}`}

const lackedValues = "SELECT generate_series(1, 20) EXCEPT SELECT value FROM transfers ORDER BY 1"

func TestOnlyTheRollupLacksTheRowsThatItRefuses(t *testing.T) {
	f := newFixture(t, 20, 1)
	refusing := []string{"rollups:", `rollups:
  odd: [{from: transfers, sum: {inverse: 100 / (value - 9)}, count: n}]
  notes: [{from: transfers, by: {note: note}, count: n, max: {largest: value}}]`}
	f.edit(longNote...)
	f.once()
	check := func() {
		t.Helper()
		f.expect(lackedValues)
		f.expect("SELECT n, inverse = (SELECT sum(100 / (value - 9)) FROM transfers WHERE value <> 9) FROM odd", "19|t")
		f.expect("SELECT n, largest FROM notes", "19|20")
		f.expectExit(0, "quarantine odd", `"height":9`, "division by zero")
		f.expectExit(0, "quarantine notes", `"height":7`, "index row")
		f.expectExactRollup()
		f.expectExit(0, "verify transfers")
		f.expectExit(0, "verify odd", "is what its tables add up to")
	}
	f.edit(slices.Concat(longNote, refusing)...)
	f.onceWithoutHistory()
	check()
	f.edit(slices.Concat(longNote, refusing, []string{"value: data.value", addColumn})...)
	f.onceWithoutHistory()
	check()
}

func TestAnIndexOverALongValueIsAnnouncedAndCanBeUndone(t *testing.T) {
	f := newFixture(t, 20, 1)
	f.edit(longNote...)
	f.once()
	testkit.Hold(t, f.DatabaseURL, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")

	f.edit(slices.Concat(longNote, []string{"source: eth", "source: eth\n    indexes: [[note]]"})...)
	f.expectExit(0, "check", "rebuilt from raw records", `too long for the index on ("note") go to the quarantine: 1`)
	f.onceWithoutHistory()
	f.expect(lackedValues, "7")
	f.expectExit(0, "quarantine transfers", "longer than")
	f.expectExactRollup()

	f.edit(longNote...)
	f.expectExit(0, "check", "rebuilt from raw records", "tried again: 1")
	f.onceWithoutHistory()
	f.expect(lackedValues)
	f.expectExactRollup()
}
