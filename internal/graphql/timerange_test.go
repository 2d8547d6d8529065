package graphql

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestTimeRangesAreExactWhateverTheTimes(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql("CREATE INDEX ON transfers (_time, _height); ALTER TABLE transfers ALTER _time DROP NOT NULL")
	random := rand.New(rand.NewPCG(1, 2))
	for _, seconds := range []string{"h", "h + h * 7919 % 13", "200 - h", "h * 7919 % 200", "nullif(h / 10, 7) * 10", "CASE h WHEN 3 THEN 150 WHEN 190 THEN 20 ELSE h END"} {
		a.sql(`TRUNCATE transfers; INSERT INTO transfers (_height, _index, fee, _time)
			SELECT h, i, 2 * h + i, to_timestamp(` + seconds + `) FROM generate_series(0, 199) h, generate_series(0, 1) i`)
		for range 12 {
			since := random.IntN(220)
			until, direction := since+random.IntN(60), []string{"asc", "desc"}[random.IntN(2)]
			filter := [][2]string{
				{"_time: {_gte: %[1]d, _lt: %[2]d}", "s >= %[1]d AND s < %[2]d"},
				{"_time: {_gt: %[1]d}", "s > %[1]d"},
				{"_and: [{_time: {_lte: %[2]d}}]", "s <= %[2]d"},
				{"_or: [{_time: {_gt: %[2]d}}, {_time: {_lt: %[1]d}}]", "s > %[2]d OR s < %[1]d"},
				{"_not: {_time: {_gt: %[1]d}}", "NOT s > %[1]d"},
			}[random.IntN(5)]
			want := a.sql(fmt.Sprintf(`SELECT '{"fee":' || fee || '}' FROM transfers, extract(epoch FROM _time) s WHERE `+filter[1]+" ORDER BY fee "+direction, since, until))
			query := fmt.Sprintf("{transfers(where: {"+filter[0]+"}, order_by: {_height: "+direction+"}) {fee}}", since, until)
			a.expect(query, "", `{"transfers": [`+strings.Join(want, ",")+`]}`)
		}
	}
}

func TestWideTimeRangeReadsFewRows(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(`TRUNCATE transfers; INSERT INTO transfers (_height, _index, _time) SELECT i / 4, i % 4, to_timestamp(i / 4) FROM generate_series(1, 40000) i;
		CREATE INDEX ON transfers (_time, _height); ANALYZE transfers`)
	for _, args := range []string{
		"where: {_time: {_gte: 5000}}", "where: {_time: {_gte: 5000, _lt: 7000}}", "where: {_time: {_lt: 5000}}, order_by: {_height: desc}",
	} {
		if rows := a.rowsRead("{transfers(" + args + ", limit: 20) {amount}}"); rows < 20 || rows > 200 {
			t.Errorf("%s: read %.0f rows for a page of 20", args, rows)
		}
	}
}
