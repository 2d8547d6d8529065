package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/indexerd/indexerd/internal/value"
)

func TestMain(m *testing.M) {
	os.Clearenv()
	m.Run()
}

func fixture(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("indexerd.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func failsWith(t *testing.T, err error, want string) {
	t.Helper()
	if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an *Error with %q", err, want)
	}
}

func TestMistakes(t *testing.T) {
	t.Setenv("TEST_SECRET", "hunter2-hunter2")
	cases := strings.Split(fixture(t, "mistakes.txt"), "\n--- ")
	usual := strings.ReplaceAll("\n"+strings.Split(cases[0], "\n\n")[1], "\n  ", "\n")[1:]
	for _, c := range cases[1:] {
		name, rest, _ := strings.Cut(c, "\n")
		text, want, _ := strings.Cut(rest, "=> ")
		t.Run(name, func(t *testing.T) {
			for _, newline := range []string{"\n", "\r\n"} {
				whole := strings.ReplaceAll(strings.Replace(text, "...", usual, 1), "\n", newline)
				_, err := Parse("indexerd.yaml", []byte(whole))
				equal(t, fmt.Sprint(err), strings.TrimSpace(want))
				equal(t, strings.Contains(fmt.Sprint(err), "hunter2"), false)
			}
		})
	}
}

func TestDefaults(t *testing.T) {
	c := parse(t, "sources: {node: {type: plugin}}\nstreams: {calls: {source: node, events: {}}}")
	equal(t, c.Database, Database{Schema: "public", Timeout: 30 * time.Second})
	equal(t, c.Supervisor, Supervisor{time.Second, 30 * time.Second, 5 * time.Minute})
	equal(t, c.Listen, Listen{HTTP: "127.0.0.1:8080", GRPC: "127.0.0.1:9090", GraphQL: "127.0.0.1:4000"})
	equal(t, c.GraphQL, GraphQL{MaxRows: 1000, MaxDepth: 8, MaxSubscribers: 1000, Timeout: 10 * time.Second})
	equal(t, c.Log, Log{Level: "info"})
	source, stream := c.Sources[0], c.Streams[0]
	equal(t, []any{source.Follow, source.Concurrency, source.Timeout}, []any{Follow{}, 8, 30 * time.Second})
	equal(t, []any{stream.Table, stream.GraphQL, stream.Start, stream.OnInvalid}, []any{"calls", true, "", "quarantine"})
}

func TestFullConfig(t *testing.T) {
	t.Setenv("TEST_KEY", "a: #b ${c}\r\n")
	c := parse(t, fixture(t, "full.yaml"))

	source := c.Sources[0]
	equal(t, source.URL, []string{"https://a.example", "https://b.example"})
	equal(t, source.Headers, map[string]string{"authorization": "Bearer a: #b ${c}"})
	equal(t, source.Follow, Follow{Tip: true, Confirmations: 12})
	equal(t, namesOf(source.Options.Entries()), []string{"safety_margin"})

	transfers, accounts := c.Streams[0], c.Streams[1]
	equal(t, []string{transfers.Start, accounts.Start, accounts.Table}, []string{"1000", "latest", "token_accounts"})
	equal(t, *transfers.End, 1<<53+1)
	equal(t, accounts.GraphQL, false)
	equal(t, namesOf(transfers.Events.Entries()), []string{"program", "abi", "name"})
	equal(t, namesOf(transfers.Columns), []string{"source", "dest", "amount", "tokens"})
	equal(t, []string{transfers.Columns[0].Path, transfers.Columns[3].Type}, []string{"data.source", "numeric"})
	equal(t, *transfers.Columns[2].Default, "340282366920938463463374607431768211455")
	equal(t, transfers.Indexes, [][]string{{"dest", "_height"}, {"source"}})
	equal(t, transfers.Relations[0].References, []string{"accounts.address"})

	second := c.Rollups[0].Inputs[1]
	equal(t, []string{second.By[0].Name, second.By[0].SQL, second.Sum[0].SQL}, []string{"account", "source", "-amount"})
	equal(t, c.Rollups[1].Inputs[0].Max[0].Name, "largest")
	equal(t, []string{c.Views[0].SQL, c.Views[1].Key[0]}, []string{"SELECT owner FROM token_accounts", "owner"})
	equal(t, c.Listen, Listen{HTTP: "127.0.0.1:8081", GraphQL: "127.0.0.1:4000"})
}

func TestEnvironment(t *testing.T) {
	t.Setenv("DATABASE_URL", "host=db dbname=chain")
	t.Setenv("INDEXERD_LISTEN_HTTP", ":80")
	t.Setenv("INDEXERD_LISTEN_GRPC", ":90")
	t.Setenv("INDEXERD_LISTEN_GRAPHQL", "off")
	c := parse(t, "listen: {http: 8081, grpc: off}")
	equal(t, c.Database.URL, "host=db dbname=chain")
	equal(t, c.Listen, Listen{HTTP: ":80"})
	equal(t, parse(t, "database: {url: postgres:///own}").Database.URL, "postgres:///own")

	t.Setenv("INDEXERD_LISTEN_HTTP", "eighty")
	_, err := Parse("indexerd.yaml", []byte("log: {}"))
	failsWith(t, err, "INDEXERD_LISTEN_HTTP: must be an address")
}

func TestOneBackoffMovesTheOthersDefault(t *testing.T) {
	equal(t, parse(t, "supervisor: {max_backoff: 5ms}").Supervisor.InitialBackoff, 5*time.Millisecond)
	equal(t, parse(t, "supervisor: {initial_backoff: 1m}").Supervisor.MaxBackoff, time.Minute)
}

func TestColumnTypesAreThoseOfValues(t *testing.T) {
	fields := fieldsOf(reflect.TypeFor[Column]())
	equal(t, fields[slices.IndexFunc(fields, func(f field) bool { return f.key == "type" })].choices(), value.ColumnTypes)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := "# café\n" + fixture(t, "full.yaml") + "log:\n  level: >-\n    warn\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	equal(t, err, nil)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + clean,
		"UTF-16":           wide,
		"document markers": "---\n" + clean + "---\n",
	} {
		t.Run(name, func(t *testing.T) { equal(t, parse(t, text).At.Digest(), parse(t, clean).At.Digest()) })
	}
	_, err = Parse("indexerd.yaml", []byte("log: {}\n# caf\xe9\n"))
	failsWith(t, err, "line 2 is not UTF-8")
}

func TestExpansionIsBounded(t *testing.T) {
	for name, level := range map[string]string{"lists": "[%s]", "merges": "{<<: [%s]}"} {
		t.Run(name, func(t *testing.T) {
			text := "x-0: &a0 {k: v}\n"
			for i := range 20 {
				text += fmt.Sprintf("x-%d: &a%[1]d "+strings.Replace(level, "%s", "%[2]s", 1)+"\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
			}
			_, err := Parse("indexerd.yaml", []byte(text+"log: *a20"))
			failsWith(t, err, "larger than the limit of 32 MiB")
		})
	}
}

func TestALargeConfigFits(t *testing.T) {
	var text strings.Builder
	text.WriteString("sources: {node: {type: plugin}}\nx-stream: &stream\n  source: node\n  events: {}\n  columns:\n")
	for i := range 60 {
		fmt.Fprintf(&text, "    column_%d: {path: data.field_%[1]d, type: text}\n", i)
	}
	text.WriteString("streams:\n")
	for i := range 1000 {
		fmt.Fprintf(&text, "  stream_%d: *stream\n", i)
	}
	equal(t, len(parse(t, text.String()).Streams[999].Columns), 60)
}

func FuzzParse(f *testing.F) {
	f.Add(fixture(f, "full.yaml"))
	f.Add("log: &a [*a]\n? [x]\n: !!binary y\n")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse("indexerd.yaml", []byte(text)); err != nil {
			failsWith(t, err, "indexerd.yaml")
		}
	})
}

func TestDenseFilesAreRefusedUnparsed(t *testing.T) {
	for _, value := range []string{"1,", "{a},", "\n- a", "\n-", "\n? a", "\nk:", "\n---", "\n#", "\u2028-"} {
		_, err := Parse("indexerd.yaml", []byte("x-list: ["+strings.Repeat(value, maxValues+1)))
		failsWith(t, err, "more than the limit of 250000 values")
	}
	addresses := strings.Repeat("\n  - 0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48", 200_000)
	if _, err := Parse("indexerd.yaml", []byte("x-addresses:"+addresses)); err != nil {
		t.Error(err)
	}
}

func TestTablesAreLimited(t *testing.T) {
	var text strings.Builder
	text.WriteString("sources: {node: {type: plugin}}\nx-stream: &s {source: node, events: {}}\nstreams:\n")
	for i := range maxTables + 1 {
		fmt.Fprintf(&text, "  s%d: *s\n", i)
	}
	_, err := Parse("indexerd.yaml", []byte(text.String()))
	failsWith(t, err, "at most 5000 streams, rollups and views")
}
