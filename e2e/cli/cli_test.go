// Package cli_test runs the commands of a first ten minutes.
package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/testkit"
)

func expect[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func simulate(t *testing.T, p *testkit.Project, args string) (url string) {
	t.Helper()
	node := p.Start(strings.Fields("simulate " + args + " --listen 127.0.0.1:0")...)
	testkit.Eventually(t, "the node's URL", func() bool { return strings.HasSuffix(node.Stdout(), "\n") || node.Exited() })
	return strings.TrimSpace(node.Stdout())
}

func TestInitWritesConfigsThatRunUnedited(t *testing.T) {
	p := testkit.NewProject(t, "")
	for name, example := range map[string]string{"token.abi.yaml": "thru-token/token.abi.yaml", "move.json": "xl1-payloads/move.schema.json"} {
		text, err := os.ReadFile(filepath.Join(testkit.Root(t), "examples", example))
		expect(t, err, nil)
		p.WriteFile("Zoë's files/"+name, "\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n"))
	}
	p.WriteFile("erc20.json", `[{"type": "event", "name": "Transfer", "inputs": [{"name": "from", "type": "address", "indexed": true},
		{"name": "to", "type": "address", "indexed": true}, {"name": "value", "type": "uint256"}]}]`)
	xl1 := simulate(t, p, "xl1 --blocks 11 --transactions 2")
	for _, args := range [][]string{
		{"thru", "--url", simulate(t, p, "thru --slots 10 --events 3 --accounts 7 --interval 0"), "--program", thru.TokenProgram, "--abi", "Zoë's files/token.abi.yaml"},
		{"evm", "--url", simulate(t, p, "evm --blocks 10 --logs 4 --live 0 --finality 0"), "--address", evm.Token, "--abi", "erc20.json"},
		{"aleo", "--url", simulate(t, p, "aleo --blocks 200 --live 0"), "--program", aleo.MoneyMarket, "--prefix", "market"},
		{"xl1", "--url", xl1, "--abi", "Zoë's files/move.json", "--set", "datalake=" + strings.Replace(xl1, "/rpc", "/dataLake", 1)},
	} {
		p.MustRun(append([]string{"init"}, args...)...)
		written := p.ReadFile("indexerd.yaml")
		expect(t, p.MustRun(append([]string{"init"}, args...)...).Stdout, "indexerd.yaml has all of these streams already.\n")
		expect(t, p.ReadFile("indexerd.yaml"), written)
	}
	p.MustRun("run", "--once")
	for query, want := range map[string]string{
		"SELECT count(*) FROM transfer":      "30",
		"SELECT count(*) FROM token_account": "7",
		"SELECT count(*) FROM transfer_2":    "40",
		"SELECT count(*) FROM move":          "20",
		"SELECT sum(supplied) = (SELECT sum(supplied) FROM market_positions) FROM market_reserves": "t",
	} {
		expect(t, query+": "+p.Rows(query)[0], query+": "+want)
	}
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	p := testkit.NewProject(t, "")
	for args, want := range map[string]string{
		"init":                             "accepts 1 arg",
		"init trhu":                        "the choices are aleo, evm",
		"init evm":                         "--url",
		"init evm --url node.example/key1": "must begin with http",
		"init evm --set follow":            "--set KEY=VALUE",
		"init http --url http://127.0.0.1": "cannot propose streams",
		"simulate":                         "name a chain",
		"simulate solana":                  "unknown command",
		"sql --format jsn 1":               `did you mean "json"?`,
		"sql 1":                            "indexerd init",
	} {
		result := p.Run(strings.Fields(args)...)
		if result.Code != 2 || !strings.Contains(result.Stderr, want) || strings.Contains(result.Stderr, "key1") {
			t.Errorf("%s: exit %d, %q; want exit 2 and %q", args, result.Code, result.Stderr, want)
		}
	}
	left, _ := os.ReadDir(p.Dir)
	expect(t, len(left), 0)
}

func TestSQL(t *testing.T) {
	p := testkit.NewProject(t, `database: {schema: 'My "chain"'}`)
	p.Exec(`CREATE SCHEMA "My ""chain"""`)
	created := p.MustRun("sql", `CREATE TABLE t AS SELECT 1 AS n, 1180591620717411303424 AS big, E'a,\t\n\x1b[2J' AS note, NULL AS nothing, true AS yes, '{"a": [1]}'::jsonb AS doc`)
	expect(t, created, testkit.Result{Stderr: "SELECT 1\n"})
	expect(t, p.Rows(`SELECT n FROM "My ""chain""".t`)[0], "1")
	for format, want := range map[string]string{
		"table": "n  big                     note           nothing  yes  doc\n" + `1  1180591620717411303424  a,\t\n\x1b[2J           t    {"a": [1]}` + "\n",
		"csv":   "n,big,note,nothing,yes,doc\n1,1180591620717411303424,\"a,\t\n\x1b[2J\",,t,\"{\"\"a\"\": [1]}\"\n",
		"json":  `{"n":1,"big":"1180591620717411303424","note":"a,\t\n\u001b[2J","nothing":null,"yes":true,"doc":{"a":[1]}}` + "\n",
	} {
		expect(t, p.MustRun("sql", "--format", format, "TABLE t").Stdout, want)
	}
	failed := p.Run("sql", "DELETE FROM t; SELECT notes FROM t")
	expect(t, failed.Code, 1)
	expect(t, strings.Contains(failed.Stderr, `Perhaps you meant to reference the column "t.note"`), true)
	expect(t, p.MustRun("sql", "SELECT count(*) FROM t").Stdout, "count\n1\n")
}

func TestSQLSpellsJSONAsGraphQLDoes(t *testing.T) {
	p := testkit.NewProject(t, "log: {}")
	p.Exec(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET DateStyle = German; ALTER DATABASE %1$I SET bytea_output = escape', current_database()); END $$`)
	got := p.MustRun("sql", "--format", "json", `SET TRANSACTION ISOLATION LEVEL SERIALIZABLE;
		SELECT ARRAY[1, NULL]::bigint[] AS list, '2026-01-31 11:00+01'::timestamptz AS time, '\x00ff'::bytea AS bytes`)
	expect(t, got.Stdout, `{"list":["1",null],"time":"2026-01-31T10:00:00+00:00","bytes":"0x00ff"}`+"\n")
}

func TestCSVHoldsNoFormula(t *testing.T) {
	got := testkit.NewProject(t, "log: {}").MustRun("sql", "--format", "csv",
		`SELECT text, -1.5 AS n FROM unnest(ARRAY['=1+1', '+1+1', '-1+1', '@SUM(A1)', ' =1', E'\t1', 'a=1']) AS text`)
	expect(t, got.Stdout, "text,n\n'=1+1,-1.5\n'+1+1,-1.5\n'-1+1,-1.5\n'@SUM(A1),-1.5\n' =1,-1.5\n'\t1,-1.5\na=1,-1.5\n")
}

func TestInterruptingSQLEndsTheQuery(t *testing.T) {
	p := testkit.NewProject(t, "log: {}")
	const sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
	query := p.Start("sql", "SELECT pg_sleep(600)")
	testkit.Eventually(t, "the query to start", func() bool { return p.Rows(sleepers)[0] == "1" })
	query.Signal(syscall.SIGINT)
	expect(t, query.Wait().Code, 1)
	testkit.Eventually(t, "the query to end", func() bool { return p.Rows(sleepers)[0] == "0" })
}

func TestEnvFileBesideTheConfig(t *testing.T) {
	p := testkit.NewProject(t, "")
	p.WriteFile("sub/indexerd.yaml", `database: {schema: "${SCHEMA}"}`)
	p.WriteFile("sub/.env", "DATABASE_URL='"+p.DatabaseURL+"'\r\nSCHEMA=from_file\r\nINDEXERD_ADMIN_TOKEN=hunter2\r\n")
	p.Env = []string{"DATABASE_URL=", "SCHEMA=real"}
	daemon := p.Start("run", "-c", "sub/indexerd.yaml")
	daemon.WaitSynced()
	expect(t, p.Rows("SELECT nspname FROM pg_namespace WHERE nspname LIKE '%_indexerd'")[0], "real_indexerd")
	expect(t, strings.Contains(daemon.Logs(), `"database":"`+p.Rows("SELECT current_database()")[0]+`"`), true)
	code, _ := daemon.Get("/v1/streams/x/rows")
	expect(t, code, 401)
	refused := p.Run("stream", "pause", "x", "-c", "sub/indexerd.yaml", "--addr", daemon.GRPC)
	expect(t, strings.Contains(refused.Stderr, "there is no stream"), true)
}

func TestDemo(t *testing.T) {
	p := testkit.NewProject(t, "")
	p.Env = []string{"NODE_URL=mine"}
	demo := p.Start("demo")
	demo.WaitSynced()
	var opening struct{ GraphQL, Config string }
	first, _, _ := strings.Cut(demo.Logs(), "\n")
	expect(t, json.Unmarshal([]byte(first), &opening), nil)
	expect(t, opening.GraphQL, "http://"+demo.GraphQL+"/graphql")

	const count = "{ transfers_aggregate { aggregate { count } } }"
	before := demo.Query(count)
	testkit.Eventually(t, "new transfers", func() bool { return demo.Query(count) != before })
	answer := demo.Query("{ transfers(limit: 1) { account { holder } } balances_aggregate { aggregate { sum { balance } } } }")
	if !regexp.MustCompile(`"holder":"0x.+"balance":"0"`).MatchString(answer) {
		t.Errorf("got %s", answer)
	}
	expect(t, p.MustRun("sql", "-c", opening.Config, "SELECT count(*) FROM balances WHERE balance > 0").Stdout, "count\n1000\n")

	expect(t, demo.Stop().Code, 0)
	expect(t, strings.Contains(demo.Logs(), `"level":"ERROR"`), false)
	_, err := os.Stat(opening.Config)
	expect(t, os.IsNotExist(err), true)
	expect(t, p.Rows("SELECT count(*) FROM pg_stat_user_tables")[0], "0")
}

func TestCompletion(t *testing.T) {
	p := testkit.NewProject(t, "sources: {node: {type: plugin}}\nstreams: {calls: {source: node, events: {}}}")
	for line, want := range map[string]string{"init ": "thru", "raw ": "calls", "verify ": "calls", "stream pause ": "calls", "sql --format ": "csv"} {
		if got := p.MustRun(strings.Split("__complete "+line, " ")...).Stdout; !slices.Contains(strings.Fields(got), want) {
			t.Errorf("%s: got %q, want %s", line, got, want)
		}
	}
}

func TestVersion(t *testing.T) {
	if got := testkit.NewProject(t, "").MustRun("version").Stdout; !regexp.MustCompile(`^indexerd \S+ \(go1`).MatchString(got) {
		t.Errorf("got %q", got)
	}
}
