package admin

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const checkpoint = "/v1/checkpoints/transfers"

func TestBadCallsChangeNothing(t *testing.T) {
	d := deploy(t, "")
	daemon := d.start()
	waitForState(t, daemon, "transfers", status.Running)
	before := mustCall(t, daemon, "GET "+checkpoint, "")
	contains(t, before, `"height":"50"`, d.node.Blocks()[height].Hash)
	for _, tc := range []struct {
		route, body string
		code        int
		want        string
	}{
		{"GET /v1/checkpoints/transfer", "", 404, `did you mean`},
		{"DELETE /v1/checkpoints/a%00b", "", 404, "no stream"},
		{"POST /v1/streams/nothing:pause", "", 404, "no stream"},
		{"GET /v1/streams/nothing/quarantine", "", 404, "no stream"},
		{"PUT " + checkpoint, ``, 400, "height is required"},
		{"PUT " + checkpoint, `{"skip": true}`, 400, "height is required"},
		{"PUT " + checkpoint, `{"heigth": 5}`, 400, "heigth"},
		{"PUT " + checkpoint, `{"height": 5.5}`, 400, "5.5"},
		{"PUT " + checkpoint, `{"height": -2}`, 400, "below"},
		{"PUT " + checkpoint, `{"height": 60}`, 400, "skip"},
		{"PUT " + checkpoint, `{"height": 9223372036854775807, "skip": true}`, 400, "head"},
		{"PUT " + checkpoint, `{"height": 5` + strings.Repeat(" ", 100_000) + `}`, 400, "too large"},
		{"GET /v1/streams/transfers/rows?limit=1001", "", 400, "1000"},
		{"GET /v1/streams/transfers/quarantine?after=7", "", 400, "earlier page"},
	} {
		code, answer := call(t, daemon, tc.route, tc.body)
		if code != tc.code || !strings.Contains(answer, tc.want) {
			t.Errorf("%s %.50s: %d %s", tc.route, tc.body, code, answer)
		}
	}
	if after := mustCall(t, daemon, "GET "+checkpoint, ""); after != before {
		t.Errorf("the checkpoint went from %s to %s", before, after)
	}
	d.waitForRows([2]int{1, height})
}

func TestRewindsThroughEitherReplicaWhileTheChainGrows(t *testing.T) {
	d := deploy(t, `
rollups:
  total: [{from: transfers, by: {recipient: to}, sum: {value: value}}]
`)
	replicas := []*testkit.Process{d.start(), d.start()}
	const rounds = 6
	for round := range rounds {
		d.mine(5)
		mustCall(t, replicas[round%2], "PUT "+checkpoint, `{"height": 10}`)
		testkit.Eventually(t, "the stream to go on", func() bool { return len(d.Rows("SELECT 1 FROM transfers")) > 10 })
	}
	d.waitForRows([2]int{1, height + 5*rounds})
	if got := d.Rows("SELECT value FROM total"); !slices.Equal(got, []string{"3240"}) {
		t.Errorf("the sum of 1 to 80 is %v", got)
	}
	for _, replica := range replicas {
		if logged := strings.Count(replica.Logs(), `"action":"set checkpoint"`); logged != rounds/2 {
			t.Errorf("%d changes were logged:\n%s", logged, replica.Logs())
		}
	}
}

func TestPauseSurvivesARestartAndSkipLeavesAGap(t *testing.T) {
	d := deploy(t, narrowStream)
	daemon := d.start()
	d.MustRun("stream", "pause", "transfers")
	d.MustRun("checkpoint", "set", "transfers", "20", "--yes")
	d.waitForRows([2]int{1, 20})
	daemon.Stop()

	d.mine(10)
	daemon = d.Start()
	testkit.Eventually(t, "the other stream to go on", func() bool { return daemon.Stream("narrow").CheckpointHeight == height+10 })
	if paused := waitForState(t, daemon, "transfers", status.Paused); paused.CheckpointHeight != 20 || paused.LastProcessedHeight != 20 || paused.CaughtUp {
		t.Errorf("paused at 20, the status is %+v", paused)
	}
	d.MustRun("checkpoint", "set", "transfers", "30", "--skip", "--yes")
	d.MustRun("stream", "resume", "transfers")
	d.waitForRows([2]int{1, 20}, [2]int{31, height + 10})
}

func TestRebuildUsesRawRecordsAndDeleteUsesTheNode(t *testing.T) {
	d := deploy(t, "")
	d.start()
	for _, tc := range []struct {
		command  []string
		fromNode bool
	}{
		{[]string{"stream", "rebuild", "transfers"}, false},
		{[]string{"checkpoint", "delete", "transfers", "--yes"}, true},
	} {
		d.Exec("UPDATE transfers SET value = 0")
		calls := d.node.Calls("eth_getLogs")
		d.MustRun(tc.command...)
		d.waitForRows([2]int{1, height})
		if asked := d.node.Calls("eth_getLogs") > calls; asked != tc.fromNode {
			t.Errorf("%v asked the node for logs: %t", tc.command, asked)
		}
	}
}

func TestQuarantineInPages(t *testing.T) {
	d := deploy(t, narrowStream)
	for range 5 {
		d.node.Mine(evm.Transfer(evm.Token, 1, 2, 1<<40))
	}
	daemon := d.start()
	var heights []string
	for after := ""; ; {
		var page struct {
			Records []struct{ Height, Reason string }
			Next    string
		}
		must(t, json.Unmarshal([]byte(mustCall(t, daemon, "GET /v1/streams/narrow/quarantine?limit=2&after="+after, "")), &page))
		for _, record := range page.Records {
			heights = append(heights, record.Height)
			contains(t, record.Reason, "value")
		}
		if after = page.Next; after == "" {
			break
		}
	}
	if !slices.Equal(heights, []string{"51", "52", "53", "54", "55"}) {
		t.Errorf("quarantined: %v", heights)
	}
}

func TestCommandsExplainThemselves(t *testing.T) {
	d := deploy(t, "")
	d.Env = append(d.Env, "INDEXERD_ADMIN_TOKEN="+token+"\n") // as read from a file
	daemon := d.start()
	contains(t, d.MustRun("checkpoint", "list").Stdout, "transfers 50 "+d.node.Blocks()[height].Hash)
	contains(t, d.MustRun("status", "--json", "-c", "absent.yaml", "--addr", daemon.GRPC).Stdout, `"checkpoint_height": "50"`, `"lag": "0"`)
	d.MustRun("stream", "resume", "transfers")
	const changesMade = "SELECT epoch FROM public_indexerd.streams"
	before := d.Rows(changesMade)

	d.Env = append(d.Env, "INDEXERD_ADMIN_TOKEN=wrong")
	for command, want := range map[string]struct {
		code int
		text string
	}{
		"checkpoint set transfers 5":              {1, "--yes"},
		"checkpoint delete transfers":             {1, "--yes"},
		"checkpoint set transfers five --yes":     {2, "height"},
		"checkpoint get transfer":                 {1, "did you mean"},
		"checkpoint rewind":                       {2, "rewind"},
		"stream pause":                            {2, "arg"},
		"stream pause transfers":                  {1, "INDEXERD_ADMIN_TOKEN"},
		"status --addr " + daemon.HTTP:            {1, "gRPC"},
		"status --addr " + testkit.FreeAddress(t): {1, "indexerd run"},
	} {
		if got := d.Run(strings.Fields(command)...); got.Code != want.code || !strings.Contains(got.Stderr, want.text) || got.Stdout != "" {
			t.Errorf("%s: %+v", command, got)
		}
	}
	if !slices.Equal(d.Rows(changesMade), before) {
		t.Error("a refused command disturbed the stream")
	}
	daemon.WaitSynced()
}
