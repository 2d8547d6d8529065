package replicas

import (
	"flag"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/testkit"
)

var (
	seed   = flag.Uint64("seed", 1, "chooses the faults")
	rounds = flag.Int("rounds", 1, "how often each kind of fault strikes")
)

func TestChaos(t *testing.T) {
	newFleet(t, 30).suffer()
}

func TestChaosBehindPgBouncer(t *testing.T) {
	f := newFleet(t, 30)
	f.pool()
	f.suffer()
}

// suffer has three replicas follow a growing chain through faults in random order.
func (f fleet) suffer() {
	random := rand.New(rand.NewPCG(*seed, 0))
	stop := f.keepMining()
	replicas := []*testkit.Process{f.Start(), f.Start(), f.Start()}
	f.waitForShares(replicas[0], len(replicas))
	var ended []*testkit.Process

	faults := []func(*testkit.Process){
		(*testkit.Process).Kill,
		(*testkit.Process).Kill,
		func(p *testkit.Process) { p.Stop() },
		func(p *testkit.Process) { // too briefly to lose its leases
			p.Signal(syscall.SIGSTOP)
			time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			p.Signal(syscall.SIGCONT)
		},
		func(p *testkit.Process) { // until the others do its work
			p.Signal(syscall.SIGSTOP)
			f.waitForHeight(f.height() + 2)
			p.Signal(syscall.SIGCONT)
		},
	}
	for range *rounds {
		for _, fault := range random.Perm(len(faults)) {
			time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
			victim := random.IntN(len(replicas))
			if faults[fault](replicas[victim]); replicas[victim].Exited() {
				ended = append(ended, replicas[victim])
				replicas[victim] = f.start()
			}
		}
	}
	f.waitForShares(replicas[0], len(replicas))
	stop()
	f.expectExact()
	for _, replica := range replicas {
		replica.WaitSynced()
	}
	for _, replica := range append(ended, replicas...) {
		// A replica would recover from these by retrying, and so hide them.
		for _, symptom := range []string{"prepared statement", "deadlock detected", "duplicate key"} {
			if strings.Contains(replica.Logs(), symptom) {
				f.t.Errorf("a replica logged %q", symptom)
			}
		}
	}
}

// pool puts PgBouncer, in transaction mode, between the daemons and the database.
func (f fleet) pool() {
	f.Env = append(f.Env, "DATABASE_URL="+testkit.PgBouncer(f.t, f.DatabaseURL, 30))
}
