package deliver

import (
	"bytes"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	transferColumns = "_height, _index, _tx, value"
	groupColumns    = "high, low, n, newest"
	largestValue    = "115792089237316195423570985008687907853269984665640564039457584007913129639935"
)

func TestACompactedTopicEqualsItsTable(t *testing.T) {
	w := newWorld(t, rollupYAML)
	b := w.startBroker()
	sink := bus("streams: [transfers, groups]")
	settle := func() {
		t.Helper()
		w.MustRun("run", "--once")
		b.expect("transfers", transferColumns, -1)
		b.expect("groups", groupColumns, -1)
	}
	largest := evm.Transfer(evm.Token, 1, 2, 0)
	largest.Data = bytes.Repeat([]byte{0xff}, 32)
	w.node.Mine(largest)
	w.mineMany(30)
	w.node.MineEmpty(10)
	w.MustRun("run", "--once")
	// The sink's history has rows that a repair will change and remove.
	w.Exec(`UPDATE transfers SET value = 5 WHERE _height = 3 AND _index = 0;
		CREATE TEMP TABLE stray AS SELECT * FROM transfers WHERE _height = 4 AND _index = 0;
		UPDATE stray SET _index = 777; INSERT INTO transfers TABLE stray`)
	w.WriteFile("indexerd.yaml", streamYAML+rollupYAML+sink)

	random := rand.New(rand.NewPCG(1, 2))
	block := func() []evm.Log { return transfers(random.Perm(1500)[:random.IntN(40)]...) }
	for round := range 5 {
		// The daemon dies while the broker holds one of its requests, which the broker then stores.
		daemon := w.Start()
		killed := make(chan struct{})
		requests := 0
		b.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
			requests++
			if requests == 2+3*round {
				daemon.Signal(syscall.SIGKILL)
				b.DropControl()
				close(killed)
			}
			return nil, nil, false
		})
		testkit.Eventually(t, "the daemon to be killed", func() bool {
			select {
			case <-killed:
				return true
			default:
			}
			w.node.Mine(block()...)
			w.node.Reorg(2, block(), block())
			return false
		})
		daemon.Wait()
	}
	settle()
	if !slices.ContainsFunc(b.compacted("transfers", "value"), func(v string) bool { return v == largestValue }) {
		t.Error("the largest value is not exact")
	}

	w.mine(1, 2, 3)
	settle()
	w.node.Reorg(1, transfers(4), nil)
	settle()

	w.MustRun("verify", "transfers", "--repair")
	w.MustRun("verify", "groups", "--repair")
	settle()
	if slices.Contains(b.compacted("transfers", "_height, _index"), "4|777") {
		t.Error("the repair left the stray row")
	}

	// Both new tables lack keys, and the rollup's keys have another type.
	w.WriteFile("indexerd.yaml", streamYAML+"    where: value % 3 > 0\n"+strings.Replace(rollupYAML, `"nullif(div(value % 100, 2), 7)"`, `"(value % 7)::integer"`, 1)+sink)
	settle()
	expectMurmur2(t, b.records("chain.transfers"), 3)
	expectMurmur2(t, b.records("chain.groups"), 3)
	if left := w.Rows("SELECT count(*) FROM public_indexerd.removals"); left[0] != "0" {
		t.Errorf("%s removals are still listed", left[0])
	}
}

func TestTheKafkaExample(t *testing.T) {
	w := newWorld(t, "")
	b := w.startBroker()
	example, err := os.ReadFile(filepath.Join(testkit.Root(t), "examples", "evm-kafka", "indexerd.yaml"))
	must(t, err)
	w.WriteFile("indexerd.yaml", string(example))
	w.Env = append(w.Env, "KAFKA_BROKERS="+b.ListenAddrs()[0])
	w.mine(1, 2, 3)
	w.MustRun("run", "--once")
	b.expect("transfers", transferColumns, 3)
	b.expect("balances", "holder, balance", 2)
}

func TestARebuildSendsEveryRowAgainAndSparesOthersRecords(t *testing.T) {
	w := newWorld(t, bus("streams: transfers"))
	b := w.startBroker(kfake.SeedTopics(1, "chain.transfers"))
	client, err := kgo.NewClient(kgo.SeedBrokers(b.ListenAddrs()...))
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "chain.transfers", Key: []byte("theirs"), Value: []byte("kept")}).FirstErr())
	w.mine(7)
	daemon := w.Start()
	count := func(records int) {
		t.Helper()
		testkit.Eventually(t, "the records", func() bool { return len(b.records("chain.transfers")) == records })
	}
	count(2)
	daemon.WaitSynced()
	w.MustRun("stream", "rebuild", "transfers")
	count(3)
	for _, r := range b.records("chain.transfers")[1:] {
		if string(r.Key) != `{"_height":"1","_index":"0"}` || !bytes.Contains(r.Value, []byte(`"value":"7"`)) || string(r.Headers[0].Value) != "transfers" {
			t.Errorf("got the record %s: %s", r.Key, r.Value)
		}
	}
	testkit.Eventually(t, "a warning that the topic is not compacted", func() bool {
		return strings.Contains(strings.Join(daemon.Stream("bus.transfers").Warnings, ""), "cleanup.policy=delete")
	})
}

func TestKeysOfAnotherTypeOrShapeGetTombstones(t *testing.T) {
	w := newWorld(t, "")
	b := w.startBroker()
	w.mine(1, 2, 3)
	for _, c := range []struct {
		by, columns string
		rows        int
	}{
		{`by: {a: "'x' || value"}, `, "a, n", 3},
		{`by: {a: value}, `, "a, n", 3},
		{`by: {a: "value > 1", b: "to_jsonb(value > 0)"}, `, "n", 2},
		{``, "n", 1},
	} {
		w.WriteFile("indexerd.yaml", streamYAML+"rollups: {groups: [{from: transfers, "+c.by+"count: n}]}\n"+bus("streams: groups"))
		w.MustRun("run", "--once")
		b.expect("groups", c.columns, c.rows)
	}
}

func TestEachLostItemOfStateGetsATombstone(t *testing.T) {
	w, node := newWorld(t, ""), aleo.NewNode(1)
	b := w.startBroker()
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	w.Env = append(w.Env, "ALEO_URL="+server.URL+"/v2/testnet")
	streams, _, _ := strings.Cut(stateYAML, "webhooks:")
	w.WriteFile("indexerd.yaml", streams+"  whole: {source: aleo, state: {program: a.aleo, name: m}}\n"+bus("streams: [lists, whole]"))
	set := func(key, value string) {
		node.Mine(aleo.Tx{
			Payer:  aleo.Address(0),
			Calls:  []aleo.Call{{Program: "a.aleo", Function: "put", Finalize: []string{key, "[0u8, 0u8]"}}},
			Writes: []aleo.Write{{Program: "a.aleo", Mapping: "m", Key: key, Value: value}},
		})
	}
	await := func(items, keys int) {
		t.Helper()
		b.await("lists", "key, _item, n", items)
		b.await("whole", "key, _height", keys)
	}
	node.Mine(aleo.Tx{Deploy: program, Payer: aleo.Address(0)})
	set("1u8", "[10u8, 11u8]")
	set("2u8", "[20u8, 21u8]")
	w.Start()
	await(4, 2)
	set("1u8", "[0u8, 12u8]")
	await(3, 2)
	set("2u8", "")
	await(1, 1)
}

func TestATopicLosesWhatARestoreLost(t *testing.T) {
	w := newWorld(t, bus("streams: transfers"))
	b := w.startBroker()
	w.mine(1)
	w.MustRun("run", "--once")
	restore := dump(w)
	w.mine(2, 3)
	w.MustRun("run", "--once")
	restore()
	w.node.Reorg(1, transfers(4), nil)
	w.MustRun("run", "--once")
	b.expect("transfers", transferColumns, 2)
}

func TestAMissingTopicIsCreatedAndFilled(t *testing.T) {
	w := newWorld(t, bus("streams: transfers"))
	b := w.startBroker(kfake.AllowAutoTopicCreation())
	w.mine(1, 2)
	if out := w.MustRun("check").Stdout; !strings.Contains(out, "sink bus: its destination answers") || b.TopicInfo("chain.transfers") != nil {
		t.Errorf("check made the topic, or said: %s", out)
	}
	w.Start()
	b.await("transfers", transferColumns, 2)
	if policy := b.TopicInfo("chain.transfers").Configs["cleanup.policy"]; policy == nil || *policy != "compact" {
		t.Errorf("the topic is not compacted")
	}
	must(t, b.DeleteTopic("chain.transfers"))
	w.mine(3)
	b.await("transfers", transferColumns, 3)
}

func TestKeysStayInTheirPartitionsWhenMoreAreAdded(t *testing.T) {
	w := newWorld(t, bus("streams: transfers"))
	b := w.startBroker()
	w.mineMany(1)
	w.MustRun("run", "--once")
	client, err := kgo.NewClient(kgo.SeedBrokers(b.ListenAddrs()...))
	must(t, err)
	defer client.Close()
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: "chain.transfers", Count: 5}}
	_, err = request.RequestWith(t.Context(), client)
	must(t, err)
	w.node.Reorg(1, transfers(1), nil)
	w.MustRun("run", "--once")
	b.expect("transfers", transferColumns, 1)
	if got := len(b.PartitionInfos("chain.transfers")); got != 5 {
		t.Errorf("the topic has %d partitions", got)
	}

	// A sink of another name has no state, and has to tell from the topic which partitions are in use.
	w.mineMany(1)
	w.MustRun("run", "--once")
	w.WriteFile("indexerd.yaml", streamYAML+strings.Replace(bus("streams: transfers"), "bus:", "renamed:", 1))
	w.MustRun("run", "--once")
	b.expect("transfers", transferColumns, 101)
	expectMurmur2(t, b.records("chain.transfers"), 3)
}
