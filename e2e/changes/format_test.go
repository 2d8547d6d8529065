package changes_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/testkit"
)

var writeDump = flag.Bool("write-dump", false, "write the dump of the newest format, before that is released")

func TestEveryStoredFormatOpensResumesAndRebuilds(t *testing.T) {
	dirs, err := filepath.Glob("testdata/format*")
	if err != nil || len(dirs) == 0 {
		t.Fatal("no dumps", err)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			if *writeDump && filepath.Base(dir) == fmt.Sprint("format", store.Format) {
				dump(storedFixture(t, dir), filepath.Join(dir, "dump.sql"))
				return
			}
			testFormat(storedFixture(t, dir))
		})
	}
}

// storedFixture has the EVM chain that the dump was made from, whose last three blocks are not final.
func storedFixture(t *testing.T, dir string) *fixture {
	f := newFixture(t, 10, 1)
	f.node.Change(func(b *sim.Behaviour) { b.Finality = 3 })
	if err := os.Remove(filepath.Join(f.Dir, "indexerd.yaml")); err != nil {
		t.Fatal(err)
	}
	f.CopyDir(dir)
	return f
}

func testFormat(f *fixture) {
	f.Exec(f.ReadFile("dump.sql"))
	others, stored := []string{"tokens", "accounts", "deposits", "positions", "moves"}, map[string][]string{}
	everything := func(table string) string { return "SELECT t::text FROM " + table + " AS t ORDER BY 1" }
	for _, table := range others {
		if stored[table] = f.Rows(everything(table)); len(stored[table]) == 0 {
			f.t.Fatalf("the dump has no rows in %s", table)
		}
	}

	// The chain has forked and grown since. The other chains' nodes are gone.
	f.node.Reorg(1, nil, []sim.Log{sim.Transfer(sim.Token, 1, 10, 1000)})
	f.Start()
	resumed := func() bool {
		return slices.Equal(f.Rows("SELECT string_agg(value::text, ' ' ORDER BY _height) FROM transfers"), []string{"1 2 4 5 6 7 8 9 1000"})
	}
	testkit.Eventually(f.t, "the stream to resume", resumed)
	testkit.Eventually(f.t, "the table that format 1 has rebuilt", func() bool { return len(f.Rows("SELECT 1 FROM public_indexerd.streams WHERE next IS NOT NULL")) == 0 })
	f.expectExactRollup()
	f.expectExit(0, "verify transfers")
	if plan := f.MustRun("check").Stdout; strings.Contains(plan, "refetched") {
		f.t.Errorf("history would be fetched again:\n%s", plan)
	}

	for _, stream := range append(others, "transfers") {
		identity := "SELECT '" + stream + "'::regclass::oid"
		old := f.Rows(identity)
		f.MustRun("stream", "rebuild", stream)
		testkit.Eventually(f.t, "a new "+stream, func() bool { return !slices.Equal(f.Rows(identity), old) })
	}
	for _, table := range others {
		f.expect(everything(table), stored[table]...)
	}
	if !resumed() {
		f.t.Error("the rebuilt table differs")
	}
	f.expectCount("big", 5)
	f.expectExit(0, "quarantine transfers", "division by zero")
}

func dump(f *fixture, path string) {
	for chain, flags := range map[string]string{
		"thru": "--slots=4 --events=1 --accounts=3 --interval=0",
		"aleo": "--blocks=24 --accounts=2 --live=0",
		"xl1":  "--blocks=4 --transactions=2 --missing=0.3",
	} {
		node := f.Start(append([]string{"simulate", chain, "--listen=127.0.0.1:0"}, strings.Fields(flags)...)...)
		testkit.Eventually(f.t, chain, func() bool { return strings.HasSuffix(node.Stdout(), "\n") })
		f.Env = append(f.Env, strings.ToUpper(chain)+"_URL="+strings.TrimSuffix(strings.TrimSpace(node.Stdout()), "/rpc"))
	}
	f.once()
	f.Exec("UPDATE public_indexerd.leases SET owner = NULL")
	sql := testkit.RunTool(f.t, "", "pg_dump", "--rows-per-insert=100", "--no-owner", f.DatabaseURL)
	sql = regexp.MustCompile(`(?m)^(--.*|\\.*|)\n`).ReplaceAllString(sql, "")
	if err := os.WriteFile(path, []byte(sql), 0o644); err != nil {
		f.t.Fatal(err)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	f := newFixture(t, 10, 1)
	f.once()
	f.Exec("UPDATE public_indexerd.format SET version = version + 1")
	const written = "SELECT (SELECT count(*) FROM transfers), (SELECT sum(fence) FROM public_indexerd.streams), (SELECT count(*) FROM public_indexerd.configs)"
	before := f.Rows(written)
	f.mine(1, 1)
	f.edit("value: data.value", addColumn)
	for _, command := range []string{"run", "run --once", "check", "prune --yes", "verify transfers --repair"} {
		f.expectExit(1, command, "a newer indexerd")
	}
	f.expect(written, before...)
}
