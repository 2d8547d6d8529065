// Package plugin_test runs the real program with the example plugin.
package plugin_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

// example copies the example. Its plugin notes its pid in a file.
func example(t *testing.T) *testkit.Project {
	t.Parallel()
	testkit.Tool(t, "node")
	p := testkit.NewProject(t, "")
	testkit.RunTool(t, "", "cp", "-rL", filepath.Join("examples", "plugin-js")+"/.", p.Dir)
	p.Env = []string{"NODE_PATH=" + testkit.NodeModule(t, ".")}
	p.WriteFile("plugin.js", p.ReadFile("plugin.js")+`require("node:fs").writeFileSync("pid", String(process.pid));`)
	return p
}

func edit(t *testing.T, p *testkit.Project, file, old, with string) {
	t.Helper()
	text := p.ReadFile(file)
	if !strings.Contains(text, old) {
		t.Fatalf("%s has no %q", file, old)
	}
	p.WriteFile(file, strings.Replace(text, old, with, 1))
}

func pluginPID(t *testing.T, p *testkit.Project) int {
	t.Helper()
	pid, err := strconv.Atoi(p.ReadFile("pid"))
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

// truth restates the toy ledger's rule in SQL.
const truth = `WITH truth AS (
	SELECT h, i, to_timestamp(1700000000 + h) AS at, h || '-' || i AS tx,
		'acct' || (h + i) % 50 AS sender, 'acct' || (h * 7 + 3) % 50 AS receiver, 9223372036854775808 + h AS amount
	FROM generate_series(0, 2000) h, generate_series(0, h % 4 - 1) i WHERE i <> 1) `

func wantExactTables(t *testing.T, p *testkit.Project) {
	t.Helper()
	for got, want := range map[string]string{
		`SELECT _height, _index, _time, _tx, "from", "to", amount FROM transfers`: `SELECT * FROM truth`,
		`SELECT account, amount, transfers FROM received`:                         `SELECT receiver, sum(amount), count(*) FROM truth GROUP BY 1`,
		`SELECT account, amount, _height FROM balances`: `SELECT account, sum(change), max(h)
			FROM truth, LATERAL (VALUES (sender, -amount), (receiver, amount)) sides(account, change) GROUP BY 1 HAVING sum(change) <> 0`,
	} {
		gotRows, wantRows := slices.Sorted(slices.Values(p.Rows(got))), slices.Sorted(slices.Values(p.Rows(truth+want)))
		if len(wantRows) == 0 || !slices.Equal(gotRows, wantRows) {
			t.Errorf("%s: got %d rows, want %d\n got: %.300s\nwant: %.300s", got, len(gotRows), len(wantRows), fmt.Sprint(gotRows), fmt.Sprint(wantRows))
		}
	}
}

func wantEnded(t *testing.T, pid int) {
	t.Helper()
	testkit.Eventually(t, "the plugin to end", func() bool { return !testkit.Running(pid) })
}

func TestTheExampleAsItIsShipped(t *testing.T) {
	p := example(t)
	for _, args := range [][]string{{"check"}, {"conformance"}, {"run", "--once"}} {
		p.MustRun(args...)
		wantEnded(t, pluginPID(t, p))
	}
	wantExactTables(t, p)
}

func TestKillsInMidBackfill(t *testing.T) {
	p := example(t)
	// The plugin never answers for the heights from $STALL on, so each kill finds requests in flight.
	edit(t, p, "plugin.js", "fetch({ selector, from, to }) {", `fetch({ selector, from, to }) {
		if (from >= stall) return new Promise(() => {});
		to = Math.min(to, stall - 1);`)
	edit(t, p, "plugin.js", "const PAGE", `const stall = Number(require("node:fs").readFileSync("stall", "utf8"));`+"\nconst PAGE")
	reach := func(daemon *testkit.Process, height int64) {
		testkit.Eventually(t, fmt.Sprint("height ", height), func() bool { return daemon.Stream("transfers").CheckpointHeight == height })
	}

	p.WriteFile("stall", "600")
	daemon := p.Start()
	reach(daemon, 599)
	p.WriteFile("stall", "1300")
	if err := syscall.Kill(pluginPID(t, p), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	reach(daemon, 1299)
	daemon.Kill()
	wantEnded(t, pluginPID(t, p))

	p.WriteFile("stall", "9999")
	p.MustRun("run", "--once")
	wantExactTables(t, p)
}

func TestACallThatIsNeverAnsweredIsRetried(t *testing.T) {
	p := example(t)
	edit(t, p, "indexerd.yaml", "type: plugin", "type: plugin\n    timeout: 8s")
	edit(t, p, "plugin.js", "fetch({ selector, from, to }) {", `fetch({ selector, from, to }) {
		if (!globalThis.ignored) return (globalThis.ignored = new Promise(() => {}));`)
	p.MustRun("run", "--once")
	wantExactTables(t, p)
}

func TestABreachFailsItsStreamAlone(t *testing.T) {
	p := example(t)
	const sound, reversed = "timeMs: block.time, data })),", "timeMs: block.time, data })).sort(() => (height > 900 ? -1 : 0)),"
	edit(t, p, "plugin.js", sound, reversed)
	if result := p.Run("conformance"); result.Code != 1 || !strings.Contains(result.Stdout, "out of order") {
		t.Errorf("conformance: %+v", result)
	}

	daemon := p.Start()
	testkit.Eventually(t, "one stream to fail and the other to catch up", func() bool {
		return daemon.Stream("transfers").State == "failed" && daemon.Stream("balances").CheckpointHeight == 2000
	})
	if message := daemon.Stream("transfers").LastError.Message; !strings.Contains(message, "out of order") {
		t.Errorf("the error is %q", message)
	}
	if rows := p.Rows("SELECT _height FROM transfers WHERE _height > 901"); len(rows) > 0 {
		t.Errorf("%d rows were stored past the breach", len(rows))
	}
	daemon.Stop()

	edit(t, p, "plugin.js", reversed, sound)
	p.MustRun("run", "--once")
	wantExactTables(t, p)
}

func TestPluginsThatCannotStartFailAlone(t *testing.T) {
	p := example(t)
	edit(t, p, "indexerd.yaml", "streams:\n", `  crashing: {type: plugin, command: [sh, -c, "echo no such module; exit 3"]}
  hanging: {type: plugin, command: sleep 600, timeout: 10m}
streams:
  crashed: {source: crashing, events: {}}
  hung: {source: hanging, events: {}}
`)
	daemon := p.Start()
	testkit.Eventually(t, "the sound plugin's tables to catch up", func() bool {
		return daemon.Stream("received").CaughtUp && daemon.Stream("balances").CaughtUp && daemon.Stream("crashed").State == "failed"
	})
	if message := daemon.Stream("crashed").LastError.Message; !strings.Contains(message, "no such module") {
		t.Errorf("the error is %q", message)
	}
	wantExactTables(t, p)
	if result := daemon.Stop(); result.Code != 0 {
		t.Errorf("run: %+v", result)
	}
	edit(t, p, "indexerd.yaml", "  hung: {source: hanging, events: {}}\n", "")
	if result := p.Run("check"); result.Code != 1 || !strings.Contains(result.Stderr, "no such module") {
		t.Errorf("check: %+v", result)
	}
}

func TestANewDecoderRebuildsWithoutFetching(t *testing.T) {
	p := example(t)
	edit(t, p, "plugin.js", "readBigUInt64BE", "readBigUInt64LE")
	p.MustRun("run", "--once")

	edit(t, p, "plugin.js", "readBigUInt64LE", "readBigUInt64BE")
	edit(t, p, "plugin.js", `DECODER = "1"`, `DECODER = "2"`)
	edit(t, p, "plugin.js", "const feed = feedOf(selector);", `throw fail(grpc.status.INVALID_ARGUMENT, "history was fetched again");`)
	p.MustRun("run", "--once")
	wantExactTables(t, p)
}

func TestAPluginReplacedUnderARunningDaemon(t *testing.T) {
	p := example(t)
	edit(t, p, "plugin.js", "readBigUInt64BE", "readBigUInt64LE")
	edit(t, p, "indexerd.yaml", "LEDGER_HEIGHT: ${LEDGER_HEIGHT:-2000}", "UNUSED: x")
	edit(t, p, "ledger.js", "?? 2000", "?? 1000")
	daemon := p.Start()
	daemon.WaitSynced()

	edit(t, p, "plugin.js", "readBigUInt64LE", "readBigUInt64BE")
	edit(t, p, "plugin.js", `DECODER = "1"`, `DECODER = "2"`)
	edit(t, p, "ledger.js", "?? 1000", "?? 2000")
	if err := syscall.Kill(pluginPID(t, p), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "both tables to reach the new head", func() bool {
		return slices.Equal(p.TryRows("SELECT max(_height) FROM transfers"), []string{"1999"}) && daemon.Stream("balances").CheckpointHeight == 2000
	})
	daemon.WaitSynced()
	wantExactTables(t, p)
}
