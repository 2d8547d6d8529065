package thru_test

import (
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestARestartDuringTheFirstListingLosesNoAccount(t *testing.T) {
	eachGeneration(t, func(t *testing.T, switches sim.Switches) {
		r := newRig(t, thrutest.Token(t, 80, 1, 300), switches, "concurrency: 2, page_size: 10", accounts)
		release := r.hold("ListAccounts", 7)
		daemon := r.Start()
		r.subscribed()
		r.token.Grow(1)
		testkit.Eventually(t, "some accounts", func() bool {
			return r.node.Requests("ListAccounts") >= 7 && len(r.TryRows("SELECT 1 FROM accounts")) > 0
		})
		daemon.Kill()
		release()
		r.MustRun("run", "--once")
		r.expect(r.accounts("accounts"))
	})
}

func TestChangesWhileStoppedAndWhileRunning(t *testing.T) {
	eachGeneration(t, func(t *testing.T, switches sim.Switches) {
		r := newRig(t, thrutest.Token(t, 20, 1, 10), switches, "", accounts)
		r.MustRun("run", "--once")
		r.expect(r.accounts("accounts"))
		all := r.token.Accounts()
		change := func(deleted, compressed sim.Account) {
			deleted.Deleted, compressed.Compressed = true, true
			r.token.Add(sim.Tx{Writes: []sim.Account{deleted, compressed}})
		}
		change(all[0], all[1])
		change(all[2], all[3])
		r.MustRun("run", "--once")
		r.expect(r.accounts("accounts"))

		r.Start()
		r.subscribed()
		change(all[4], all[5])
		r.await(r.accounts("accounts"))
		// These count from 0 again, and the last has become a mint.
		all[6].Data = make([]byte, 115)
		r.token.Add(sim.Tx{Writes: []sim.Account{all[0], all[4], all[6]}})
		r.await(r.accounts("accounts"))
	})
}
