package changes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestEditsReadOnlyWhatIsNotStored(t *testing.T) {
	const (
		copied = "heights 10 to 40: copied from earlier"
		rest   = "from height 41: read from the node"
	)
	toTen := fmt.Sprintf("match: {to: %q},", sim.Address(10))
	toTenOrEleven := "match: {to: " + addressList(10, 11) + "},"
	for name, c := range map[string]struct {
		before, after, stream string
		start                 int
		forecast              []string
		reads                 reads
	}{
		"an address is added": {before: ofTokens(1, 2), after: ofTokens(1, 2, 3), reads: reads{3: {10, 40}},
			forecast: []string{copied + ", and read from the node for " + sim.Address(3), rest}},
		"an address is added to a long list": {before: ofTokens(1, 2, 3, 4, 5), after: ofTokens(1, 2, 3, 4, 5, 6), reads: reads{6: {10, 40}},
			forecast: []string{copied + ", and read from the node for " + sim.Address(6), rest}},
		"an address is removed":      {before: ofTokens(1, 2), after: ofTokens(2), forecast: []string{copied, rest}},
		"every address becomes some": {after: ofTokens(2, 5), forecast: []string{copied, rest}},
		"match is narrowed":          {before: ofTokens(1) + toTenOrEleven, after: ofTokens(1) + toTen, forecast: []string{copied, rest}},
		"match is widened":           {before: ofTokens(1) + toTen, after: ofTokens(1) + toTenOrEleven, reads: reads{1: {10, 40}}},
		"start is earlier": {before: ofTokens(1), after: ofTokens(1), start: -7, reads: reads{1: {3, 9}},
			forecast: []string{"heights 3 to 9: read from the node", copied, rest}},
		"the stream is renamed": {before: ofTokens(1), after: ofTokens(1), stream: "renamed", forecast: []string{copied, rest}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReuseRig(t, 40, sim.Behaviour{})
			r.set("earlier", transfersOf(c.before, "start: 10,"))
			r.once()
			stream := "earlier"
			if c.stream != "" {
				stream = c.stream
				r.set("earlier", "")
			}
			r.set(stream, transfersOf(c.after, fmt.Sprintf("start: %d,", 10+c.start)))
			r.expectForecast(c.forecast...)
			r.expectRun(c.reads)
			r.expectClean(stream)

			r.grow(2)
			r.once()
			r.expectExit(0, "verify "+stream)
		})
	}
}

func TestSeveralStreamsGiveToOne(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{MaxBlocks: 7})
	r.set("first", transfersOf(ofTokens(1, 2), "end: 20,"))
	r.set("second", transfersOf(ofTokens(2, 3), ""))
	r.once()
	r.set("three", transfersOf(ofTokens(1, 2, 3), ""))
	r.expectForecast("heights 0 to 20: copied from second and first",
		"heights 21 to 40: copied from second, and read from the node for "+sim.Address(1), "from height 41: read from the node")
	r.expectRun(reads{1: {21, 40}})
	r.expectClean("three")
}

func TestAQuietAddressCostsFewCallsBesideABusyOne(t *testing.T) {
	r := newReuseRig(t, 0, sim.Behaviour{})
	busy := sim.Transfer(sim.Address(1), 1, 10, 1)
	busy.Topics, busy.Data = busy.Topics[:1], make([]byte, 64<<10)
	for height := 1; height <= 600; height++ {
		logs := []sim.Log{busy}
		if height%7 == 0 {
			logs = append(logs, sim.Transfer(sim.Address(2), 1, 10, height))
		}
		r.node.Mine(logs...)
	}
	r.set("moves", transfersOf(ofTokens(1), ""))
	r.once()
	before := r.node.RangeQueries()
	r.set("moves", transfersOf(ofTokens(1, 2), ""))
	r.expectRun(reads{2: {0, 600}})
	made := r.node.RangeQueries() - before
	t.Logf("the busy address took %d queries, and the quiet one %d", before, made)
	// A node that has answered its first requests slowly is asked for longer ranges, so the first count is no yardstick.
	const usualForTheBusy = 53
	if made > usualForTheBusy/3 {
		t.Errorf("want at most a third of %d", usualForTheBusy)
	}
	r.expect("SELECT count(*), sum(value) FROM moves", fmt.Sprintf("85|%d", 7*85*86/2))
}

func TestAStreamBehindItsLookupsCopiesTheRecordsThatTheirInputHasStored(t *testing.T) {
	const blocks = 1000
	r := newReuseRig(t, blocks, sim.Behaviour{})
	r.set("moves", transfersOf(ofTokens(1), ""))
	// It starts within one of its input's ranges, and so shares none of the requests.
	r.set("later", transfersOf(ofTokens(1), "start: 203, extra_columns: {same: {lookup: moves.value}},"))
	r.onceAt("fromBlock", func() { time.Sleep(time.Second) }) // so that nothing is stored yet as it starts
	r.once()

	asked := 0
	for _, q := range r.queries {
		asked += len(heightsIn(q.from, q.to))
	}
	if asked > blocks+blocks/10 {
		t.Errorf("the node was asked for %d heights", asked)
	}
	r.expect("SELECT count(*), every(same = value) FROM later", "598|t")
	r.expectExit(0, "verify later")
}

func TestAStreamThatWaitsForItsLookupsCopiesNothingFromAResetChain(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{})
	r.set("moves", transfersOf(ofTokens(1), ""))
	r.set("later", transfersOf(ofTokens(1), "extra_columns: {same: {lookup: moves.value}},"))
	daemon := r.Start()
	daemon.WaitSynced()
	r.MustRun("stream", "pause", "moves")
	r.grow(2)
	testkit.Eventually(t, "the stream to wait", func() bool { return strings.Contains(daemon.Stream("later").Detail, "waiting for the stream") })
	r.reset()
	r.grow(200)
	r.MustRun("checkpoint", "delete", "moves", "--yes")
	r.MustRun("stream", "resume", "moves")
	testkit.Eventually(t, "the stream to fail", func() bool { return daemon.Stream("later").State == status.Failed })
	r.expect("SELECT count(*) FROM later WHERE _height > 42", "0")
}

func TestRecordsOfAnotherChainKeepNoStreamFromSharingRequests(t *testing.T) {
	const blocks = 10
	r := newReuseRig(t, 0, sim.Behaviour{})
	longer := sim.New(sim.Behaviour{ChainID: 5})
	longer.MineEmpty(3000)
	r.set("far", transfersOf(ofTokens(1), ""))
	r.Env = []string{"NODE_URL=" + serve(t, longer)}
	r.once()

	r.Env = []string{"NODE_URL=" + r.server.URL}
	r.sourceKeys = "follow: latest,"
	r.set("far", "")
	r.set("moves", transfersOf(ofTokens(1), ""))
	r.set("twin", transfersOf(ofTokens(1), ""))
	r.Start().WaitSynced()
	before := r.node.Calls("eth_getLogs")
	for height := 1; height <= blocks; height++ {
		r.node.Mine(sim.Transfer(sim.Address(1), 1, 10, height))
		testkit.Eventually(t, "the block", func() bool {
			return r.Rows("SELECT count(*) FROM moves JOIN twin USING (_height)")[0] == fmt.Sprint(height)
		})
	}
	if made := r.node.Calls("eth_getLogs") - before; made > blocks*3/2 {
		t.Errorf("%d queries for %d blocks", made, blocks)
	}
}

func TestAChildReadsOnlyItsNewAddresses(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{})
	r.set("created", createdBy(oddFactory))
	r.set("moves", transfersOf(ofChildren, ""))
	r.once()

	r.set("created", createdBy(oddFactory, evenFactory))
	r.expectExit(0, "check", "heights 0 to 40: copied from moves, and read from the node for any address that is new")
	asked := r.asked("run", "--once")
	for _, n := range []int{oddFactory, 1, 3, 5} {
		if heights := asked[sim.Address(n)]; heights != nil {
			t.Errorf("address %d was read again at %v", n, heights)
		}
	}
	r.expectClean("moves")

	r.set("created", createdBy(evenFactory))
	r.expectRun(nil)
	r.expectClean("moves")

	// The child holds token 4 only from where it was announced.
	r.set("whole", transfersOf(ofTokens(4), ""))
	r.expectRun(reads{4: {0, 11}})
	r.expectClean("whole")
}

func TestTheTableGoesOnWhileANewAddressIsRead(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{})
	r.set("moves", transfersOf(ofTokens(1), ""))
	r.once()
	release := make(chan struct{})
	r.onceAt(sim.Address(2), func() { <-release })
	r.set("moves", transfersOf(ofTokens(1, 2), ""))
	daemon := r.Start()
	r.grow(5)
	testkit.Eventually(t, "the table in use to take blocks", func() bool { return slices.Equal(r.Rows("SELECT max(_height) FROM moves"), []string{"45"}) })
	close(release)
	daemon.WaitSynced()
	r.expectClean("moves")
}

func TestAdminCallsAskOnlyTheNode(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{})
	r.set("moves", transfersOf(ofTokens(1), ""))
	r.set("twin", transfersOf(ofTokens(1), ""))
	r.once()
	if asked := r.asked("verify", "moves"); len(asked[sim.Address(1)]) != 41 {
		t.Errorf("verify asked for %v", asked)
	}
	r.admin("checkpoint set moves 25 --yes")
	r.expectForecast()
	r.expectRun(reads{1: {26, 40}})
	r.admin("checkpoint delete moves --yes")
	r.expectForecast()
	r.expectRun(reads{1: {0, 40}})

	// The request outlasts an edit, but not its fulfilment.
	r.admin("checkpoint set moves 25 --yes")
	r.set("moves", transfersOf(ofTokens(1, 2), ""))
	r.expectRun(reads{1: {0, 40}, 2: {0, 40}})
	r.set("moves", transfersOf(ofTokens(1, 2, 3), ""))
	r.expectRun(reads{3: {0, 40}})
}

// admin makes an admin call to a daemon that gets no further than the call, since its node is out of reach.
func (r *reuseRig) admin(command string) {
	r.t.Helper()
	env := r.Env
	r.Env = []string{"NODE_URL=http://" + testkit.FreeAddress(r.t)}
	daemon := r.Start()
	testkit.Eventually(r.t, command, func() bool { return r.Run(strings.Fields(command)...).Code == 0 })
	daemon.Stop()
	r.Env = env
}

func TestWhatWasGivenUpOrSkippedIsNotCopied(t *testing.T) {
	r := newReuseRig(t, 20, sim.Behaviour{})
	r.set("deleted", transfersOf(ofTokens(1), ""))
	r.set("skipping", transfersOf(ofTokens(2), ""))
	r.once()
	r.grow(20)
	r.Exec("UPDATE public_indexerd.leases SET status = NULL")
	r.admin("checkpoint set skipping 30 --skip --yes")
	r.admin("checkpoint delete deleted --yes")
	r.set("deleted", "")
	r.expectRun(reads{2: {31, 40}})

	r.set("pair", transfersOf(ofTokens(1, 2), ""))
	r.expectRun(reads{1: {0, 40}, 2: {21, 30}})
	r.expectClean("pair")
}

func TestFormatOneIsReusedOnlyByItsOwnStream(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{})
	r.set("moves", transfersOf(ofTokens(1), ""))
	r.Program = testkit.Released(t, formatOne)
	r.once()
	r.Program = ""
	r.set("moves", transfersOf(ofTokens(1, 2), ""))
	r.expectExit(0, "check", "heights 0 to 40: copied from moves")
	r.expectRun(reads{2: {0, 40}})
	r.expectClean("moves")

	// The copy may hide what its donor did.
	r.set("other", transfersOf(ofTokens(1), ""))
	r.expectForecast()
	r.expectRun(reads{1: {0, 40}})
}

func TestADonorThatChangesMeanwhileDoesNoHarm(t *testing.T) {
	for name, commands := range map[string][]string{
		"pruned":   {"prune --yes"},
		"rewound":  {"stream pause donor", "checkpoint set donor 12 --yes"},
		"given up": {"stream pause donor", "checkpoint delete donor --yes"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReuseRig(t, 60, sim.Behaviour{})
			r.sourceKeys = "page_size: 10,"
			r.set("donor", transfersOf(ofTokens(1), ""))
			r.once()
			if name == "pruned" {
				r.set("donor", "")
			}
			r.set("moves", transfersOf(ofTokens(1, 2), ""))
			reached, release := make(chan struct{}), make(chan struct{})
			r.onceAt(sim.Address(2), func() {
				close(reached)
				<-release
			})
			daemon := r.Start()
			<-reached
			for _, command := range commands {
				r.MustRun(strings.Fields(command)...)
			}
			close(release)
			testkit.Eventually(t, "the stream to catch up", func() bool { return daemon.Stream("moves").CaughtUp })
			if failure := daemon.Stream("moves").LastError; failure != nil {
				t.Error(failure)
			}
			r.expectClean("moves")
		})
	}
}

func TestOnlyFinalRecordsAreCopied(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{Finality: 5})
	r.sourceKeys = "follow: latest,"
	r.set("earlier", transfersOf(ofTokens(1), ""))
	r.once()
	r.node.Reorg(3)
	r.grow(4)
	r.set("earlier", "")
	r.set("renamed", transfersOf(ofTokens(1), ""))
	r.expectForecast("heights 0 to 35: copied from earlier", "from height 36: read from the node")
	r.once()
	r.expectClean("renamed")
}

// reset replaces all blocks but the first, which leaves the chain its identity.
func (r *reuseRig) reset() {
	blocks := len(r.node.Blocks()) - 1
	r.node.Reorg(blocks)
	r.grow(blocks + 1)
}

func TestRecordsOfAResetChainAreNotCopied(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{})
	r.set("earlier", transfersOf(ofTokens(1), ""))
	r.once()
	r.reset()
	r.set("earlier", "")
	r.set("renamed", transfersOf(ofTokens(1), ""))
	r.expectForecast()
	r.expectRun(reads{1: {0, 41}})
	r.expectClean("renamed")
}

func TestAResetIsNoticedAfterACopyThatEndsWithoutAHash(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{})
	r.set("earlier", transfersOf(ofTokens(1), ""))
	r.once()
	r.set("earlier", "")
	r.set("part", transfersOf(ofTokens(1), "end: 20,"))
	r.expectRun(nil)
	r.reset()
	r.expectExit(1, "verify part --repair", "no longer has the final checkpoint")
	r.set("part", transfersOf(ofTokens(1), ""))
	r.expectExit(1, "run --once", "no longer has the final checkpoint")
	r.expect("SELECT max(_height) FROM part", "20")
}

func TestAResetIsNoticedDuringACopy(t *testing.T) {
	r := newReuseRig(t, 40, sim.Behaviour{})
	r.set("earlier", transfersOf(ofTokens(1), ""))
	r.once()
	r.set("earlier", "")
	r.set("pair", transfersOf(ofTokens(1, 2), ""))
	r.onceAt(sim.Address(2), r.reset)
	daemon := r.Start()
	testkit.Eventually(t, "the stream to fail", func() bool { return daemon.Stream("pair").State == status.Failed })
	r.expectCount("pair", 0)
}

func TestAnUnreadableLogIsAskedOfTheNodeAgain(t *testing.T) {
	r := newReuseRig(t, 10, sim.Behaviour{})
	odd := sim.Transfer(sim.Address(1), 1, 10, 7)
	odd.Spelling = map[string]string{"data": `"0xzz"`}
	r.node.Mine(odd)
	r.set("earlier", transfersOf(ofTokens(1), ""))
	r.once()
	for _, to := range []int{10, 11} {
		name := fmt.Sprint("to_", to)
		r.set(name, transfersOf(ofTokens(1)+fmt.Sprintf("match: {to: %q},", sim.Address(to)), ""))
		r.once()
		r.expectClean(name)
	}
}
