package deliver

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
)

// A group has two transfers. Each column of its key is NULL in some groups.
const rollupYAML = `rollups:
  groups:
    - {from: transfers, by: {high: "nullif(div(value, 100), 11)", low: "nullif(div(value % 100, 2), 7)"}, count: n, last: {newest: value}}
`

func rollupHook(keys string) string {
	return rollupYAML + `webhooks: {hook: {stream: groups, url: "${HOOK_URL}", ` + keys + "}}\n"
}

// copyOfGroups returns what a receiver holds that follows the manual, as testkit.Rows spells it.
func (w *world) copyOfGroups() []string {
	held := map[string]string{}
	for _, r := range w.received() {
		var m struct {
			Type          string
			Rows, Deleted []struct{ High, Low, N, Newest string }
		}
		must(w.t, json.Unmarshal([]byte(r.Body), &m))
		if m.Type == "rebuild" {
			clear(held)
		}
		for _, gone := range m.Deleted {
			delete(held, gone.High+"|"+gone.Low)
		}
		for _, row := range m.Rows {
			held[row.High+"|"+row.Low] = strings.Join([]string{row.High, row.Low, row.N, row.Newest}, "|")
		}
	}
	return slices.Sorted(maps.Values(held))
}

func TestAWebhookCopiesARollup(t *testing.T) {
	w := newWorld(t, rollupHook("history: true, where: newest <> 1001"))
	expect := func(groups int) {
		t.Helper()
		w.MustRun("run", "--once")
		want := slices.Sorted(slices.Values(w.TryRows("SELECT high, low, n, newest FROM groups WHERE newest <> 1001")))
		if got := w.copyOfGroups(); !slices.Equal(got, want) || len(want) != groups {
			t.Fatalf("the receiver holds %d groups, and the table %d, of %d", len(got), len(want), groups)
		}
	}
	w.mineMany(2) // a page ends at a key that has a NULL
	w.mine(1250, 1314, 1300)
	expect(102)
	w.mineMany(40)
	expect(1999)

	w.WriteFile("indexerd.yaml", streamYAML+"    where: value < 1500\n"+rollupHook("history: true, where: newest <> 1001"))
	expect(249)
}

func TestWatchFollowsARollup(t *testing.T) {
	w := newWorld(t, rollupYAML)
	w.mine(2000)
	daemon := w.Start()
	daemon.WaitSynced()
	changes := watchGRPC(t, daemon, &pb.WatchRequest{Stream: "groups"})
	expectChange(t, changes, "start[] []")
	w.mine(1102)
	expectChange(t, changes, `update[{"high":null,"low":"1","n":"1","newest":"1102"}] []`)
	w.node.Reorg(1, nil, nil)
	expectChange(t, changes, `update[] [{"high":null,"low":"1"}]`)
}

func TestNumbersThatAreOneKeyHaveOneSpelling(t *testing.T) {
	// The values 2 and 3 give the keys (1.50, -0) and (1.500, 0), which are one group.
	w := newWorld(t, `rollups:
  groups:
    - {from: transfers, by: {high: "round(1.5, value::integer)", low: "(value - 2.5)::float8 * 0"}, count: n}
`)
	w.mine()
	daemon := w.Start()
	daemon.WaitSynced()
	changes := watchGRPC(t, daemon, &pb.WatchRequest{Stream: "groups"})
	expectChange(t, changes, "start[] []")
	w.mine(2, 2)
	expectChange(t, changes, `update[{"high":"1.5","low":0,"n":"2"}] []`)
	w.node.Reorg(1, nil, nil)
	expectChange(t, changes, `update[] [{"high":"1.5","low":0}]`)
	w.mine(3)
	expectChange(t, changes, `update[{"high":"1.5","low":0,"n":"1"}] []`)
}

func expectChange(t *testing.T, changes pb.AdminService_WatchClient, want string) {
	t.Helper()
	change, err := changes.Recv()
	must(t, err)
	if got := fmt.Sprint(change.Type, change.Rows, change.Deleted); got != want {
		t.Fatalf("\n got %s\nwant %s", got, want)
	}
}

func TestARollupsWebhookWithoutHistoryGetsOnlyChanges(t *testing.T) {
	w := newWorld(t, rollupHook(""))
	w.mineMany(3)
	w.MustRun("run", "--once")
	w.mine(1000)
	w.MustRun("run", "--once")
	if got := w.copyOfGroups(); !slices.Equal(got, []string{"10|0|3|1000"}) {
		t.Errorf("the receiver holds %v", got)
	}
}

func TestCheckTriesAFilterOnARollup(t *testing.T) {
	w := newWorld(t, rollupHook("where: value > 0"))
	got := w.Run("check")
	if got.Code != 2 || !strings.Contains(got.Stderr, `webhooks.hook.where: column "value" does not exist`) {
		t.Errorf("%+v", got)
	}
}
