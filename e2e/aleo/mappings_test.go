package aleo

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

// program has a mapping m with the given key, and a function put that writes the key of its first argument.
func program(key string) string {
	return "program a.aleo; struct K: id as u64; side as boolean; mapping m: key as " + key + ".public; value as u64.public;" +
		"function put: output r0 as a.aleo/put.future; finalize put: input r0 as " + key + ".public; set 0u64 into m[r0];"
}

func writing(function, key, value string) sim.Tx {
	tx := executing(sim.Call{Program: "a.aleo", Function: function, Finalize: []string{key}})
	tx.Writes = []sim.Write{{Program: "a.aleo", Mapping: "m", Key: key, Value: value}}
	return tx
}

const (
	mappingM  = sources + "streams:\n  m: {source: aleo, state: {program: a.aleo, name: m%s}}"
	selectAll = "SELECT key::text, data, _height FROM m ORDER BY 1"
)

func awaitRows(t *testing.T, p *testkit.Project, want ...string) {
	t.Helper()
	testkit.Eventually(t, "the rows "+strings.Join(want, ", "), func() bool { return slices.Equal(p.TryRows(selectAll), want) })
}

func TestRowsFollowKeysOfEachKind(t *testing.T) {
	for kind, c := range map[string]struct{ kept, removed, column string }{
		"boolean":    {"false", "true", "false"},
		"K":          {sim.Struct("id", "9007199254740993u64", "side", "false"), sim.Struct("id", "1u64", "side", "true"), `{"id": "9007199254740993", "side": false}`},
		"[i8; 2u32]": {"[-1i8, 2i8]", "[2i8, -1i8]", "[-1, 2]"},
		"string":     {`"a/b?c#%"`, `""`, "a/b?c#%"},
	} {
		t.Run(kind, func(t *testing.T) {
			node := deployed(program(kind))
			node.Mine(writing("put", c.kept, "1u64"), writing("put", c.removed, "1u64"))
			node.Mine(writing("put", c.kept, "2u64"), writing("put", c.kept, "18446744073709551615u64"))
			p := project(t, node, fmt.Sprintf(mappingM, ""))
			p.MustRun("run", "--once")
			wantRows(t, p, "SELECT count(*) FROM m", "2")

			node.Mine(writing("put", c.removed, ""))
			p.MustRun("run", "--once")
			wantRows(t, p, selectAll, c.column+"|18446744073709551615|3")
		})
	}
}

func TestAFailedReadSurvivesACrash(t *testing.T) {
	node := deployed(program("u8"))
	head := node.Mine(writing("put", "1u8", "5u64"))
	var healed atomic.Bool
	p := project(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/mapping/") && !healed.Load() {
			http.Error(w, "unavailable", http.StatusServiceUnavailable)
			return
		}
		node.ServeHTTP(w, r)
	}), fmt.Sprintf(mappingM, ""))
	daemon := p.Start()
	testkit.Eventually(t, "a pending key", func() bool {
		s := daemon.Stream("m")
		return s.CheckpointHeight == head && s.Counters.Pending == 1
	})
	daemon.Kill()
	healed.Store(true)
	p.Start()
	awaitRows(t, p, "1|5|2")
}

func TestAValueThatTurnsInvalidLosesItsRow(t *testing.T) {
	node := deployed(program("u8"))
	node.Mine(writing("put", "1u8", "5u64"), writing("put", "2u8", "6u64"))
	p := project(t, node, fmt.Sprintf(mappingM, ""))
	p.MustRun("run", "--once")
	node.Mine(writing("put", "1u8", "true"), writing("put", `"a"b"`, "7u64"))
	p.MustRun("run", "--once")
	wantRows(t, p, selectAll, "2|6|2")
	got := p.MustRun("quarantine", "m").Stdout
	if !strings.Contains(got, "true is not of the type u64") || !strings.Contains(got, "may have written a key that is not known") {
		t.Errorf("the quarantine holds %s", got)
	}
}

const hashing = "function mix: finalize mix: input r0 as u8.public; hash.psd2 r0 into r1 as u8; set 0u64 into m[r1];"

func TestListedKeysCoverWhatCheckWarnsOf(t *testing.T) {
	node := deployed(program("u8") + hashing)
	node.Mine(writing("mix", "9u8", "1u64"))
	node.Skip(10)
	p := project(t, node, strings.Replace(fmt.Sprintf(mappingM, ", keys: [9u8, 8u8], abi: a.aleo"), "source: aleo,", "source: aleo, start: 10,", 1))
	p.WriteFile("a.aleo", program("u8")+hashing)
	if got := p.MustRun("check"); !strings.Contains(got.Stdout+got.Stderr, "a.aleo/mix writes m[r1]") {
		t.Errorf("check said %v", got)
	}
	p.MustRun("run", "--once")
	wantRows(t, p, selectAll, "9|1|10")
	node.Mine(writing("mix", "9u8", "2u64"))
	p.MustRun("run", "--once")
	wantRows(t, p, selectAll, "9|2|13")
}

func TestAnUpgradeIsFollowedAndWarnedOf(t *testing.T) {
	node := deployed(program("u8"))
	node.Mine(writing("put", "1u8", "1u64"))
	p := project(t, node, fmt.Sprintf(mappingM, ""))
	warned := func(daemon *testkit.Process) {
		testkit.Eventually(t, "a warning", func() bool {
			return strings.Contains(fmt.Sprint(daemon.Stream("m").Warnings), "a.aleo/mix writes m[r1]")
		})
	}
	daemon := p.Start()
	awaitRows(t, p, "1|1|2")
	node.Mine(sim.Tx{Deploy: program("u8") + hashing + "function add: finalize add: input r0 as u8.public; set 0u64 into m[r0];"})
	node.Mine(writing("add", "2u8", "2u64"))
	awaitRows(t, p, "1|1|2", "2|2|4")
	warned(daemon)
	daemon.Stop()

	node.Mine(writing("add", "3u8", "3u64"))
	daemon = p.Start()
	awaitRows(t, p, "1|1|2", "2|2|4", "3|3|5")
	warned(daemon)
}

func TestAResetNetworkIsIndexedAfreshOnRequest(t *testing.T) {
	old := deployed(program("u8"))
	old.Mine(writing("put", "1u8", "1u64"))
	fresh := sim.NewNode(2)
	fresh.Mine(sim.Tx{Deploy: program("boolean")})
	fresh.Mine(writing("put", "true", "2u64"))
	var node atomic.Pointer[sim.Node]
	node.Store(old)
	p := project(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { node.Load().ServeHTTP(w, r) }), fmt.Sprintf(mappingM, ""))
	daemon := p.Start()
	awaitRows(t, p, "1|1|2")

	fresh.Skip(1)
	node.Store(fresh)
	testkit.Eventually(t, "the stream to fail", func() bool { return daemon.Stream("m").State == status.Failed })
	awaitRows(t, p, "1|1|2")
	p.MustRun("checkpoint", "delete", "m", "--yes")
	awaitRows(t, p, "true|2|2")
}
