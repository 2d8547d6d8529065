package thru_test

import (
	"slices"
	"strings"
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

// holding returns the nth token account.
func (r rig) holding(n int) sim.Account {
	return slices.DeleteFunc(r.token.Accounts(), func(a sim.Account) bool { return len(a.Data) != 73 })[n]
}

func TestARepairKeepsACompressedAccountAndRemovesADeletedOne(t *testing.T) {
	t.Parallel()
	for name, switches := range map[string]sim.Switches{
		"later": {}, "0.3.7": {Legacy: true}, "no bytes": {LiveOnly: true, Archive: sim.MetaArchive},
		"historical": {LiveOnly: true, Archive: sim.HistoricalArchive}, "over budget": {OverBudget: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, thrutest.Token(t, 20, 1, 10), switches, "safety_margin: 0", accounts)
			r.MustRun("run", "--once")
			compressed, deleted := r.holding(0), r.holding(1)
			compressed.Compressed, deleted.Deleted = true, true
			r.token.Add(sim.Tx{Writes: []sim.Account{compressed, deleted}})
			if got := r.MustRun("verify", "accounts", "--repair").Stdout; !strings.Contains(got, deleted.Address.String()) || strings.Contains(got, compressed.Address.String()) {
				t.Errorf("verify said %s", got)
			}
			r.expect(r.accounts("accounts"))
			r.MustRun("run", "--once")
			r.MustRun("verify", "accounts")
			r.expect(r.accounts("accounts"))
		})
	}
}

func TestAnAccountThatGrewAndWasCompressedUnreadIsNamed(t *testing.T) {
	t.Parallel()
	for name, switches := range map[string]sim.Switches{
		"no bytes": {Archive: sim.MetaArchive}, "not retained": {LiveOnly: true, Archive: sim.ExpiredArchive}, "not found": {LiveOnly: true, Archive: sim.NoArchive},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, thrutest.Token(t, 5, 0, 2), switches, "", "blobs: {source: thru, state: {program: "+sim.FeePayer.String()+"}}")
			a := sim.Account{Address: sim.Named("blob"), Owner: sim.FeePayer, Data: make([]byte, 5000)}
			size := func(bytes string) check { return check{"SELECT length(data) FROM blobs", []string{bytes}} }
			r.token.Add(sim.Tx{Writes: []sim.Account{a}})
			daemon := r.Start()
			r.await(size("5000"))
			r.subscribed()
			a.Data = make([]byte, 9000)
			away := a
			away.Compressed = true
			slot := r.token.Add(sim.Tx{Writes: []sim.Account{a, away}})
			isNamed := func() bool {
				r.token.Idle(1)
				st := daemon.Stream("blobs")
				return st.CheckpointHeight >= slot && strings.Contains(r.MustRun("status").Stdout, a.Address.String())
			}
			testkit.Eventually(t, "status to name the account", isNamed)
			daemon.Stop()
			for _, flags := range [][]string{nil, {"--repair"}} {
				if result := r.Run(append([]string{"verify", "blobs"}, flags...)...); result.Code != 1 || !strings.Contains(result.Stdout, a.Address.String()) {
					t.Errorf("verify %v gave %+v", flags, result)
				}
			}
			daemon = r.Start()
			testkit.Eventually(t, "status to name the account after a restart", isNamed)
			r.expect(size("5000"))

			r.token.Add(sim.Tx{Writes: []sim.Account{a}})
			r.await(size("9000"))
			testkit.Eventually(t, "the warning to go", func() bool { return !isNamed() })
			r.MustRun("verify", "blobs")
		})
	}
}

func TestATypeAloneGivesNoFalseRow(t *testing.T) {
	r := newRig(t, thrutest.Token(t, 5, 1, 4), sim.Switches{}, "", strings.Replace(accounts, "name: token_account", "type: Holding", 1))
	r.MustRun("run", "--once")
	r.expect(r.accounts("accounts"))
}

func TestAChildHasTheAccountsThatItsFactoryNames(t *testing.T) {
	eachGeneration(t, func(t *testing.T, switches sim.Switches) {
		child := strings.Replace(accounts, "name: token_account", "name: token_account, address: {stream: transfers, column: dest}", 1)
		r := newRig(t, thrutest.Token(t, 6, 1, 50), switches, "safety_margin: 0", transfers+", "+child)
		named := func() check {
			return check{"SELECT address, owner, amount FROM accounts", slices.DeleteFunc(r.accounts("").want, func(row string) bool {
				return !slices.Contains(r.TryRows("SELECT dest FROM transfers"), strings.Split(row, "|")[0])
			})}
		}
		r.MustRun("run", "--once")
		r.expect(r.transfers())
		r.expect(named())
		r.MustRun("verify", "accounts")

		r.Start()
		r.token.Grow(10)
		r.await(r.transfers())
		r.await(named())
		if lists := r.node.Requests("ListAccounts"); lists > 0 || len(named().want) < 10 {
			t.Errorf("%d rows took %d listings", len(named().want), lists)
		}

		// The factory gives up its later rows, and the child their accounts.
		r.MustRun("stream", "pause", "transfers")
		r.MustRun("checkpoint", "set", "transfers", "2", "--yes")
		r.await(check{"SELECT count(*) FROM transfers", []string{"3"}})
		r.MustRun("checkpoint", "set", "transfers", "16", "--skip", "--yes")
		r.MustRun("stream", "resume", "transfers")
		r.await(named())
		if rows := r.Rows("SELECT 1 FROM accounts"); len(rows) != 3 {
			t.Errorf("%d rows are left", len(rows))
		}
	})
}
