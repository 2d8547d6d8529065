package thru_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
)

// newEmpty returns a rig whose project has no file, and whose token has published its ABI.
func newEmpty(t *testing.T, o sim.Options) rig {
	o.PublishABI = true
	token, err := sim.NewToken(o)
	if err != nil {
		t.Fatal(err)
	}
	r := newExample(t, "thru-token", token, o.Switches)
	for _, name := range []string{"indexerd.yaml", "token.abi.yaml"} {
		if err := os.Remove(filepath.Join(r.Dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func TestInitReadsThePublishedABI(t *testing.T) {
	eachGeneration(t, func(t *testing.T, switches sim.Switches) {
		r := newEmpty(t, sim.Options{Slots: 20, Events: 2, Accounts: 5, Switches: switches})
		r.token.Idle(64)
		r.MustRun("init", "thru", "--url", r.node.URL, "--program", sim.TokenProgram)
		r.MustRun("run", "--once")
		r.expect(r.events("transfer", "_tx", "_time"))
		r.expect(r.accounts("token_account"))
	})
}

func TestInitStartsWhereTheNodesHistoryDoes(t *testing.T) {
	r := newEmpty(t, sim.Options{Slots: 20, Events: 2, Accounts: 5, Switches: sim.Switches{Expired: 15, SilentExpiry: true}})
	r.MustRun("init", "thru", "--url", r.node.URL, "--program", sim.TokenProgram)
	r.MustRun("run", "--once")
	r.expect(check{"SELECT min(_height), count(*) FROM transfer", []string{"15|10"}})
}

// The least that the job can take is a page for each thousand events, and a page and a read for each thousand accounts.
func TestDefaultsEndExactWithinThePublicLimits(t *testing.T) {
	const events, accounts, least = 100_000, 40_000, 100 + 2*41
	r := newEmpty(t, sim.Options{Slots: events, Events: 1, Accounts: accounts, Switches: sim.Public})
	r.MustRun("version") // builds the program
	began := time.Now()
	r.MustRun("init", "thru", "--url", r.node.URL, "--program", sim.TokenProgram)
	r.MustRun("run", "--once")
	served, refused := r.node.Served(), r.node.Refusals()
	t.Logf("%d requests and %d refusals in %s; the least is %d", served, refused, time.Since(began), least)
	r.expect(r.events("transfer", "_tx", "_time"))
	r.expect(r.accounts("token_account"))
	r.expect(check{"SELECT ticker, decimals FROM mint_account", []string{"DEMO|6"}})
	// A slow machine makes more of the requests that go by the clock: polls, and since this chain
	// stands still, the renewal of each state stream's silent subscription, with its check of the chain.
	const stateStreams = 2
	polls := r.node.Requests("GetActiveStateHashes") + r.node.Requests("GetHeight")
	renewals := max(r.node.Requests("StreamAccountUpdates")-stateStreams, 0)
	work := served - polls - 2*renewals
	if work > least*3/2 || refused > served/4 {
		t.Errorf("it took %d requests that do not go by the clock, and %d refusals, where the least is %d", work, refused, least)
	}
}

func TestInstructionsAndThoseThatFailed(t *testing.T) {
	const calls = "{source: thru, events: {kind: transaction, program: " + sim.TokenProgram + ", abi: token.abi.yaml, name: transfer"
	r := newRig(t, thrutest.Token(t, 30, 2, 5), sim.Switches{}, "", transfers+", sent: "+calls+"}}, tried: "+calls+", failed: true}}")
	call := func(data []byte, code uint64) sim.Tx {
		return sim.Tx{Call: &sim.Call{Program: key(sim.TokenProgram), Data: data, ErrorCode: code}}
	}
	r.token.Add(call(sim.TransferInstruction(0, 0, 5), 3), call([]byte{2}, 1))
	r.MustRun("run", "--once")
	// Each instruction agrees with the event that it caused.
	r.expect(check{`SELECT count(*) FROM sent s JOIN transfers t USING (_tx, _time, _height, _index, amount)
		WHERE s.accounts->>source_account_index = t.source AND s.accounts->>dest_account_index = t.dest`, []string{"60"}})
	r.expect(check{"SELECT count(*), min(fee_payer) FROM sent", []string{"60|" + sim.FeePayer.String()}})
	r.expect(check{"SELECT status, count(*) FROM tried GROUP BY 1", []string{"succeeded|60", "failed|1"}})
	if got := r.MustRun("quarantine").Stdout; strings.Count(got, "\n") != 1 || !strings.Contains(got, "tried") {
		t.Errorf("the quarantine has %s", got)
	}
}
