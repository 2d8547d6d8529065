package parquet

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (l *lake) folder() string { return filepath.Join(l.Dir, "files", "transfers") }

func (l *lake) expect(sql string, want ...string) {
	l.t.Helper()
	got, err := duckDB(l.t, l.folder(), sql)
	if err != nil || !slices.Equal(got, want) {
		l.t.Errorf("%s:\ngot  %q, %v\nwant %q", sql, got, err, want)
	}
}

func TestASingleRunFillsADirectory(t *testing.T) {
	t.Parallel()
	l := newLake(t, configWith("url: files, file_rows: 20", ""))
	l.WriteFile("files/transfers/notes.txt", "not the sink's")
	l.WriteFile("files/transfers/.indexerd-draft-of-a-crash", "half a file")
	l.node.MineEmpty(5)
	for range 2 {
		l.mine(20)
		l.MustRun("run", "--once")
		if difference := l.difference(l.folder(), ""); difference != "" {
			t.Fatal(difference)
		}
	}
	const byFile = "FROM (SELECT min(_height) AS first, count(*) AS n, parse_filename(filename) AS name FROM read_parquet('%s/*.parquet') GROUP BY ALL)"
	l.expect("SELECT min(first), bool_and(name = printf('%012d.parquet', first)), count(*) > 3, count(*) FILTER (n NOT BETWEEN 20 AND 23) <= 1 "+
		fmt.Sprintf(byFile, l.folder()), "6|true|true|true")

	before := l.listing()
	if !strings.Contains(before, "notes.txt") || strings.Contains(before, "draft") {
		t.Errorf("the folder has:\n%s", before)
	}
	l.MustRun("run", "--once")
	if after := l.listing(); after != before {
		t.Errorf("a run without news changed\n%s\nto\n%s", before, after)
	}
}

func (l *lake) listing() (text string) {
	entries, err := os.ReadDir(l.folder())
	must(l.t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		must(l.t, err)
		text += fmt.Sprintln(info.Name(), info.ModTime())
	}
	return text
}

func TestTypesGoByColumn(t *testing.T) {
	t.Parallel()
	const most = "115792089237316195423570985008687907853269984665640564039457584007913129639935"
	cases := []struct{ sql, duckType, shown string }{
		{"1::numeric", "VARCHAR", "1"},
		{"-" + most + ".50", "VARCHAR", "-" + most + ".50"},
		{"'NaN'::numeric", "VARCHAR", "NaN"},
		{"(-32768)::smallint", "SMALLINT", "-32768"},
		{"(-2147483648)::integer", "INTEGER", "-2147483648"},
		{"9223372036854775807", "BIGINT", "9223372036854775807"},
		{"0.1::real", "FLOAT", "0.1"},
		{"'-Infinity'::float8", "DOUBLE", "-inf"},
		{"false", "BOOLEAN", "false"},
		{"''::text", "VARCHAR", ""},
		{"'Zoë ✓'::text", "VARCHAR", "Zoë ✓"},
		{"decode('00ff', 'hex')", "BLOB", `\x00\xFF`},
		{"''::bytea", "BLOB", ""},
		{"jsonb_build_object('a', " + most + ")", "VARCHAR", `{"a": ` + most + `}`},
		{"ARRAY[1, NULL]::bigint[]", "VARCHAR", `["1",null]`},
		{"'1969-12-31'::date", "DATE", "1969-12-31"},
		{"'infinity'::date", "DATE", "infinity"},
		{"'1969-12-31 23:59:59.999999'::timestamp", "TIMESTAMP", "1969-12-31 23:59:59.999999"},
		{"'-infinity'::timestamp", "TIMESTAMP", "-infinity"},
		{"'infinity'::timestamptz", "TIMESTAMP WITH TIME ZONE", "infinity"},
		{"'1 day'::interval", "VARCHAR", "1 day"},
	}
	columns := "    extra_columns:\n"
	var queries, want []string
	for i, c := range cases {
		columns += fmt.Sprintf("      c%d: {sql: %q}\n", i, "CASE WHEN _height = 1 THEN "+c.sql+" END")
		queries = append(queries, fmt.Sprintf("SELECT DISTINCT ON (_height) typeof(c%d), c%[1]d IS NULL, c%[1]d::varchar FROM files ORDER BY _height;", i))
		want = append(want, c.duckType+"|false|"+c.shown, c.duckType+"|true|")
	}
	l := newLake(t, configWith("url: files, file_rows: 1", columns))
	l.mine(2 + finality)
	l.MustRun("run", "--once")
	l.expect(strings.Join(queries, "\n"), want...)
	l.expect("SELECT column_name FROM (DESCRIBE files)", l.Rows("SELECT attname FROM pg_attribute WHERE attrelid = 'transfers'::regclass AND attnum > 0 ORDER BY attnum")...)
}
