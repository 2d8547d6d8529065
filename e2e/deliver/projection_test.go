package deliver

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A value is open from the first time that it is transferred until the second, so rows come and go.
const projectionYAML = `projections:
  toggles:
    tables:
      open_values: {key: value, columns: {value: numeric, since: bigint}}
    apply:
      transfers: |
        DELETE FROM open_values WHERE value = event.value;
        IF NOT FOUND AND event.value <> 0 THEN INSERT INTO open_values VALUES (event.value, event._height); END IF;
`

// withoutSeven has other rules, by which the table lacks a row.
var withoutSeven = strings.Replace(projectionYAML, "<> 0", "<> 7", 1)

func TestWatchFollowsAProjectionThroughAForkAndAReplay(t *testing.T) {
	w := newWorld(t, projectionYAML)
	w.mine(7, 8)
	daemon := w.Start()
	daemon.WaitSynced()
	changes := watchGRPC(t, daemon, &pb.WatchRequest{Stream: "open_values"})
	expectChange(t, changes, "start[] []")
	w.mine(8)
	expectChange(t, changes, `update[] [{"value":"8"}]`)
	w.node.Reorg(1, nil, nil)
	expectChange(t, changes, `update[{"value":"8","since":"1"}] []`)

	w.WriteFile("indexerd.yaml", streamYAML+withoutSeven)
	daemon.Signal(syscall.SIGHUP)
	expectChange(t, changes, "rebuild[] []")
	expectChange(t, changes, `update[] [{"value":"7"}]`)
	w.mine(9)
	expectChange(t, changes, `update[{"value":"9","since":"4"}] []`)
}

func TestATopicFollowsAProjectionThroughAForkAndReplays(t *testing.T) {
	w := newWorld(t, "")
	b := w.startBroker()
	settle := func(projection string, rows int) {
		t.Helper()
		w.WriteFile("indexerd.yaml", streamYAML+projection+bus("streams: open_values"))
		w.MustRun("run", "--once")
		b.expect("open_values", "value, since", rows)
	}
	w.mine(7, 8, 9)
	w.mine(8, 10, 11)
	settle(projectionYAML, 4)
	w.node.Reorg(1, transfers(9), nil)
	settle(projectionYAML, 2)
	settle(withoutSeven, 1)
	settle(strings.Replace(projectionYAML, "key: value", "key: [since, value]", 1), 2)
}

func TestASubscriberFollowsAProjectionThroughAForkAndAReplay(t *testing.T) {
	w := newWorld(t, projectionYAML)
	w.mine(7, 8)
	w.MustRun("run", "--once")
	subscriber := testkit.Postgres(t)
	slot := w.Rows("SELECT current_database()")[0]
	w.Exec("CREATE PUBLICATION feed FOR TABLE open_values")
	w.Exec("SELECT FROM pg_create_logical_replication_slot(current_database(), 'pgoutput')") // a subscription cannot make one in its own cluster
	testkit.Rows(t, subscriber, "CREATE TABLE open_values (value numeric PRIMARY KEY, since bigint)")
	testkit.Rows(t, subscriber, fmt.Sprintf("CREATE SUBSCRIPTION copy CONNECTION '%s' PUBLICATION feed WITH (create_slot = false, slot_name = %s)", w.DatabaseURL, slot))
	t.Cleanup(func() { testkit.Rows(t, subscriber, "DROP SUBSCRIPTION copy") })
	settle := func(want ...string) {
		t.Helper()
		w.MustRun("run", "--once")
		testkit.Eventually(t, fmt.Sprint("the subscriber to have ", want), func() bool {
			isCopying := len(testkit.Rows(t, subscriber, "SELECT 1 FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')")) > 0
			return !isCopying && slices.Equal(testkit.Rows(t, subscriber, "TABLE open_values ORDER BY 1"), want)
		})
	}
	settle("7|1", "8|1")
	w.mine(8, 9)
	settle("7|1", "9|2")
	w.node.Reorg(1, nil, nil)
	settle("7|1", "8|1")
	w.WriteFile("indexerd.yaml", streamYAML+withoutSeven)
	settle("8|1")
	w.mine(8, 9)
	settle("9|4")
}
