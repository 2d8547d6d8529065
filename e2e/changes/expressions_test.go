package changes_test

import "testing"

func TestSQLThatDependsOnOtherRowsOrTheClockIsRefused(t *testing.T) {
	f := newFixture(t, 1, 1)
	f.Exec("CREATE SCHEMA other; CREATE TABLE other.prices (price numeric)")
	for _, column := range []string{"sum(value) OVER (ORDER BY _height)", "generate_series(1, 2)", "count(*)"} {
		f.edit("value: data.value", "value: data.value\n      odd: {sql: '"+column+"'}")
		f.expectExit(2, "check", "odd", "one value from one row")
	}
	for input, why := range map[string]string{
		`sum: {total: sum(value)}`:                                 "one value from one row",
		`sum: {total: "value - lag(value) OVER ()"}`:               "one value from one row",
		`by: {part: "unnest(ARRAY[value, 1])"}, count: n`:          "one value from one row",
		`where: "_time > now() - interval '1 day'", count: n`:      "the clock",
		`by: {age: current_date - _time::date}, count: n`:          "the clock",
		`sum: {total: random()}`:                                   "the clock",
		`sum: {total: value * (SELECT price FROM other.prices)}`:   "only its own",
		`sum: {total: value / (SELECT max(value) FROM transfers)}`: "only its own",
		`by: {_since: value}, max: {largest: value}`:               "another name",
	} {
		f.edit("rollups:", "rollups:\n  odd: [{from: transfers, "+input+"}]")
		f.expectExit(2, "check", "odd", why)
	}
	f.edit("rollups:", `rollups:
  fine: [{from: transfers, by: {day: "date_trunc('day', _time)", word: "'now()'"}, sum: {total: "(SELECT sum(n) FROM unnest(ARRAY[value, 1]) AS n)"}}]`)
	f.once()
	f.expect("SELECT total FROM fine", "2")
}

func TestARewindSparesTheRowsThatARollupsFilterGuards(t *testing.T) {
	f := newFixture(t, 20, 1)
	f.edit("rollups:", `rollups:
  odd: [{from: transfers, where: "abs(abs(abs(abs(abs(value - 15))))) > 0", by: {share: 1 / (value - 15)}, count: n}]`)
	f.once()
	f.Exec("DELETE FROM public_indexerd.segments")
	f.expectExit(0, "verify transfers --repair")
	f.expect("SELECT sum(n) FROM odd", "19")
}

func TestTheOrderOfColumnsDoesNotMatterToVerify(t *testing.T) {
	f := newFixture(t, 20, 1)
	f.once()
	f.edit("to: {path: data.to, index: true}\n      value: data.value", "value: data.value\n      to: {path: data.to, index: true}")
	f.expectExit(0, "verify transfers")
}
