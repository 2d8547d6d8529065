package rowjson

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/testkit"
)

func TestGoAndSQLSpellAlike(t *testing.T) {
	conn, err := pgconn.Connect(t.Context(), testkit.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close(t.Context()) }()
	const preferences = `SET TimeZone = 'Asia/Kolkata'; SET DateStyle = German; SET bytea_output = escape; SET extra_float_digits = -5`

	for _, c := range []struct{ typeName, literal, want string }{
		{"int2", `-7`, `-7`},
		{"int4", `2147483647`, `2147483647`},
		{"int8", `9007199254740993`, `"9007199254740993"`},
		{"numeric", `1.50`, `"1.50"`},
		{"float4", `0.1`, `0.1`},
		{"float8", `0.30000000000000004`, `0.30000000000000004`},
		{"float8", `-Infinity`, `"-Infinity"`},
		{"bool", `true`, `true`},
		{"text", "a \"b\"\n\\", `"a \"b\"\n\\"`},
		{"bytea", `\x00ff`, `"0x00ff"`},
		{"bytea", ``, `"0x"`},
		{"date", `2026-01-31`, `"2026-01-31"`},
		{"timestamp", `2026-01-31 10:00`, `"2026-01-31T10:00:00"`},
		{"timestamptz", `2026-01-31 10:00:00.25+01`, `"2026-01-31T09:00:00.25+00:00"`},
		{"timestamptz", `0044-03-15 10:00Z BC`, `"0044-03-15T10:00:00+00:00 BC"`},
		{"timestamptz", `infinity`, `"infinity"`},
		{"interval", `1 day`, `"1 day"`},
		{"json", "{\"a \\\" b\" :\n [18446744073709551617, \"\\\\\" ]}", `{"a \" b":[18446744073709551617,"\\"]}`},
		{"jsonb", `{"a": null}`, `{"a":null}`},
		{"_int4", `{}`, `[]`},
		{"_int4", `[0:1][3:4]={{1,NULL},{3,4}}`, `[[1,null],[3,4]]`},
		{"_int8", `{9007199254740993}`, `["9007199254740993"]`},
		{"_numeric", `{1.50,NULL}`, `["1.50",null]`},
		{"_float8", `{0.5,NaN}`, `[0.5,"NaN"]`},
		{"_bool", `{t,f}`, `[true,false]`},
		{"_text", `{"",NULL,"NULL","a,}\"\\",é}`, `["",null,"NULL","a,}\"\\","é"]`},
		{"_bytea", `{{"\\x00ff"},{NULL}}`, `[["0x00ff"],[null]]`},
		{"_timestamptz", `{"2026-01-31 10:00Z"}`, `["2026-01-31T10:00:00+00:00"]`},
		{"_jsonb", `{"{\"a\": 1}","null"}`, `[{"a":1},null]`},
	} {
		expr := fmt.Sprintf("($$%s$$::%s)", c.literal, c.typeName)
		query := fmt.Sprintf("%s; %s; SELECT %s AS v, to_json(%s)", preferences, SettingsQuery, expr, SQL(c.typeName, expr))
		results, err := conn.Exec(t.Context(), query).ReadAll()
		if err != nil {
			t.Fatal(query, err)
		}
		last := results[len(results)-1]
		if got := string(Object(last.FieldDescriptions, last.Rows[0])); got != `{"v":`+c.want+`,"to_json":`+c.want+`}` {
			t.Errorf("%s is %s, want %s", expr, got, c.want)
		}
	}
}
