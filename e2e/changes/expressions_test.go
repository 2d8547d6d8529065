package changes_test

import (
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestSQLThatDependsOnOtherRowsOrTheClockIsRefused(t *testing.T) {
	f := newFixture(t, 1, 1)
	f.Exec("CREATE SCHEMA other; CREATE TABLE other.prices (price numeric)")
	f.Exec("CREATE FUNCTION other.price() RETURNS numeric STABLE RETURN (SELECT price FROM other.prices)")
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
		`sum: {total: value * other.price()}`:                      "IMMUTABLE",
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

// The edits that put a condition in each place where users write SQL.
func inWhere(sql string) []string {
	return []string{"rollups:", "    where: >-\n      " + sql + "\nrollups:"}
}

func inColumn(sql string) []string {
	return []string{"rollups:", "      odd:\n        sql: >-\n          " + sql + "\nrollups:"}
}

func inRollup(sql string) []string {
	return []string{"views:", "  odd:\n    - from: transfers\n      count: n\n      where: >-\n        " + sql + "\nviews:"}
}

func inView(sql string) []string { return asView("SELECT * FROM transfers WHERE " + sql + ";") }

func asView(sql string) []string { return []string{"views:", "views:\n  odd: >-\n    " + sql} }

func inWebhook(sql string) []string {
	return []string{"sources:", "webhooks:\n  odd:\n    stream: transfers\n    url: http://127.0.0.1:1\n    where: >-\n      " + sql + "\nsources:"}
}

// upperCase is the recipient of every fifth transfer.
var upperCase = strings.Replace(sim.Address(10), "a", "A", 1)

func TestTrapsAreRefusedWhereverSQLIsWritten(t *testing.T) {
	f := newFixture(t, 10, 1)
	columns := []string{"value: data.value", "value: data.value\n      user: data.to\n      current_date: data.value"}
	for sql, fix := range map[string]string{
		"user = '" + sim.Address(10) + "'": `write "user"`,
		"CURRENT_DATE IS NULL":             `write "current_date"`,
		`"to" = '` + upperCase + "'":       "write '" + sim.Address(10) + "'",
		"_time > 'yesterday'":              "the clock",
	} {
		for _, place := range []func(string) []string{inWhere, inColumn, inRollup, inView, inWebhook} {
			f.edit(slices.Concat(columns, place(sql))...)
			f.expectExit(2, "check", "indexerd.yaml:", fix)
		}
	}
	fixed := `"user" = lower('` + upperCase + `') AND transfers.user <> 'user' AND "current_date" > 0 AND value::text <> 'today' -- user`
	f.edit(slices.Concat(columns, inWhere(fixed), inView(fixed))...)
	f.once()
	f.expectCount("odd", 2)
}

func TestOnlyALiteralThatMeetsAnAddressMustBeInLowerCase(t *testing.T) {
	f := newFixture(t, 10, 1)
	fill := strings.NewReplacer("$A", upperCase, "$a", sim.Address(10)).Replace
	for _, sql := range []string{
		`SELECT 1 FROM transfers WHERE value::text = '0xB' OR "to" NOT IN ('$a', '$A')`,
		`SELECT 1 FROM transfers WHERE _tx = ANY ('{$A}')`,
		`SELECT CASE who WHEN '$A' THEN 1 END FROM (SELECT "to" AS who FROM received) AS r`,
		`SELECT name FROM big JOIN (VALUES ('$A', 'ours')) AS known (address, name) ON address = "to"`,
		`SELECT 1 FROM big WHERE "to" LIKE '$A%'`,
		`SELECT 1 FROM transfers WHERE lower("to") = '$A'`,
		`SELECT 1 FROM transfers JOIN (VALUES ('$A')) AS known (address) ON address = lower("to")`,
	} {
		f.edit(asView(fill(sql))...)
		f.expectExit(2, "check", "odd", "matches nothing", upperCase)
	}
	f.edit(asView(fill(`SELECT '$A' AS label FROM transfers JOIN (VALUES ('$A')) AS known (address) ON lower(address) = "to" ` +
		`WHERE "to" ILIKE '$A' AND lower("to") = lower('$A') AND upper("to") <> '$A' AND value::text <> '$A' AND value <> length('$A')`))...)
	f.once()
	f.expect("SELECT * FROM odd", upperCase, upperCase)
}

func TestTheClockIsRefusedInAFilterAndLeftOutOfVerify(t *testing.T) {
	f := newFixture(t, 10, 1)
	columns := []string{"value: data.value", "value: data.value\n      seen: {sql: now()}\n      later: {sql: seen + '1 day'}\n      twice: {sql: 2 * value}"}
	for _, sql := range []string{"_time > now() - interval '1 day'", "random() < 0.5", "_time::date = current_date", "later > _time"} {
		f.edit(slices.Concat(columns, inWhere(sql))...)
		f.expectExit(2, "check", "where", "the clock or on chance")
	}
	f.edit(columns...)
	f.expectExit(0, "check", "warning", "column seen depends on the clock", "column later depends on the clock")
	f.once()
	f.expectExit(0, "verify transfers")
	f.Exec("UPDATE transfers SET twice = 0 WHERE value = 3")
	f.expectExit(1, "verify transfers", "height 3")
}

func TestALiteralOrCommentIsNotAName(t *testing.T) {
	f := newFixture(t, 10, 1)
	f.edit("value: data.value", `value: data.value
      large: {sql: size = 'large'}
      size: {sql: "CASE WHEN value > 7 THEN 'large' ELSE $$not large$$ END /* large */ -- large"}`)
	f.once()
	f.expectCount("transfers WHERE large", 3)
}

func TestARebuildKeepsWhatAFilterOnAUsersTableDecided(t *testing.T) {
	f := newFixture(t, 20, 1)
	const recipients = `SELECT right("to", 1), count(*) FROM transfers GROUP BY 1 ORDER BY 1`
	watch := func(n int) { f.Exec("TRUNCATE watched; INSERT INTO watched VALUES ('" + sim.Address(n) + "')") }
	filter := inWhere(`"to" IN (SELECT address FROM watched)`)
	f.Exec("CREATE TABLE watched (address text)")
	watch(10)
	f.edit(filter...)
	f.once()
	f.Exec("TRUNCATE watched")
	f.expectExit(0, "verify transfers --repair")
	f.expect(recipients, "a|4")

	watch(11)
	f.mine(5, 1)
	f.edit(append(filter, "value: data.value", "value: data.value\n      address: address")...)
	f.once()
	f.expect(recipients, "a|4", "b|1")

	// The table in use takes these blocks, or the new one does, or both.
	f.mine(10, 1)
	f.edit(append(filter, "value: data.value", addColumn)...)
	daemon := f.Start()
	daemon.WaitSynced()
	daemon.Stop()
	f.expect(recipients, "a|4", "b|3")
	f.expectExactRollup()

	// Other addresses are read from the node again.
	watch(12)
	f.edit(append(filter, `"`+sim.Token+`"`, `["`+sim.Token+`", "`+sim.Address(99)+`"]`)...)
	f.once()
	f.expect(recipients, "a|4", "b|3", "c|7")

	daemon = f.Start()
	daemon.WaitSynced()
	f.expectExit(0, "stream rebuild transfers")
	testkit.Eventually(t, "the filter to be asked again", func() bool { return slices.Equal(f.TryRows(recipients), []string{"c|7"}) })
	daemon.Stop()

	watch(13)
	f.edit(inWhere(`"to" IN (SELECT address FROM watched) AND value > 0`)...)
	f.once()
	f.expect(recipients, "d|7")
}

func TestTextsThatAnOlderVersionMergedAreSetApart(t *testing.T) {
	f := newFixture(t, 1, 1)
	for _, name := range []string{"ab\x00", "ab\xff", "ab\uFFFD"} {
		data := slices.Concat(sim.Data(32, len(name)), []byte(name), make([]byte, 32-len(name)))
		f.node.Mine(sim.Log{Address: sim.Token, Topics: []string{sim.Topic("Name(string)")}, Data: data})
	}
	f.edit("rollups:", `  named: {source: eth, events: {address: "`+sim.Token+`", signature: Name(string name)}}
rollups:
  names: [{from: named, by: {name: name}, count: n}]`)
	f.Program = testkit.Released(t, formatOne)
	f.once()
	f.expectCount("names", 1)
	f.Program = ""
	f.onceWithoutHistory()
	f.expect(`SELECT name, n FROM names ORDER BY name COLLATE "C"`, "ab\uFFFD|1", "ab\uFFFD00|1", "ab\uFFFDFF|1")
}

func TestUnitsMovesThePointExactlyEverywhere(t *testing.T) {
	f := newFixture(t, 3, 1)
	f.edit(slices.Concat(inColumn("units(value, 18)"), asView("SELECT units(max(value), 1) AS most FROM transfers"),
		[]string{"total: value", `total: "units(value, 2)"`})...)
	f.expectExit(0, "check")
	f.expect("SELECT proname FROM pg_proc WHERE proname = 'units'")
	f.once()
	f.expect("SELECT max(odd), (SELECT sum(total) FROM received), (TABLE odd) FROM transfers", "0.000000000000000003|0.06|0.3")
	f.expect("SELECT units(2::numeric ^ 256 - 1, 77) * 1e77 = 2::numeric ^ 256 - 1, units(5, 0), units(5::bigint, 1.0)", "t|5|0.5")
	f.expect("SELECT num_nonnulls(units(1, -1), units(1, 256), units(1, 1.5), units(1, NULL), units(NULL, 1), units(1, 1e30))", "0")

	dump := testkit.RunTool(t, "", "pg_dump", "--schema=public", "--schema=public_indexerd", "--clean", "--if-exists", f.DatabaseURL)
	restored := testkit.Postgres(t)
	testkit.RunTool(t, dump, "psql", "--set=ON_ERROR_STOP=1", restored)
	if got := testkit.Rows(t, restored, "SELECT units(most, 1) FROM odd"); !slices.Equal(got, []string{"0.03"}) {
		t.Errorf("the restored view gives %q", got)
	}

	f.Exec(ownUnits)
	f.expect("SELECT units(1::numeric, 1)", "42")
}

const ownUnits = "CREATE FUNCTION units(numeric, integer) RETURNS numeric IMMUTABLE RETURN 42"

func TestAUsersOwnUnitsIsLeftAlone(t *testing.T) {
	f := newFixture(t, 1, 1)
	f.Exec(ownUnits)
	f.edit(inColumn("units(_height, 18)")...)
	f.once()
	f.expect("SELECT odd FROM transfers", "42")
	f.expectCount("pg_proc WHERE proname = 'units'", 1)
}
