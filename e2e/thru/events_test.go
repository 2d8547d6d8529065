package thru_test

import (
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/testkit"
)

const tip = "follow: latest, safety_margin: 8"

func TestALiveEventDuringABackfillHidesNothing(t *testing.T) {
	eachGeneration(t, func(t *testing.T, switches sim.Switches) {
		r := newRig(t, thrutest.Token(t, 200, 50, 20), switches, tip, transfers)
		release := r.hold("ListEvents", 2)
		r.Start()
		testkit.Eventually(t, "the backfill", func() bool { return r.node.Requests("ListEvents") >= 2 })
		r.token.Grow(1)
		release()
		r.await(r.transfers())
	})
}

func TestACutStreamAndAFailedListLoseNothing(t *testing.T) {
	eachGeneration(t, func(t *testing.T, switches sim.Switches) {
		r := newRig(t, thrutest.Token(t, 10, 1, 5), switches, tip, transfers)
		r.Start()
		for _, how := range []sim.Cut{sim.ByError, sim.ByCleanEnd, sim.BySilence} {
			r.await(r.transfers())
			r.subscribed()
			var failed atomic.Bool
			r.node.Intercept(func(method string) error {
				if method == "ListEvents" && !failed.Swap(true) {
					return status.Error(codes.Internal, "once")
				}
				return nil
			})
			r.node.Cut(how)
			r.token.Grow(10)
		}
		r.await(r.transfers())
	})
}

func TestListsThatLagAtTheStartLoseNothing(t *testing.T) {
	eachGeneration(t, func(t *testing.T, switches sim.Switches) {
		switches.Lag, switches.BlockLead = 5, 5
		r := newRig(t, thrutest.Token(t, 15, 1, 5), switches, "safety_margin: 8", transfers)
		r.MustRun("run", "--once")
		if rows := r.Rows("SELECT 1 FROM transfers"); len(rows) == 0 || len(rows) > 10 {
			t.Errorf("there are %d rows while 10 can be listed", len(rows))
		}
		r.token.Grow(1)
		r.Start()
		r.await(r.transfers())
	})
}

func TestStreamedEventsAreRowsBeforeTheyAreListed(t *testing.T) {
	eachGeneration(t, func(t *testing.T, switches sim.Switches) {
		r := newRig(t, thrutest.Token(t, 20, 2, 5), switches, tip, transfers)
		r.token.Idle(60)
		r.node.Set(func(s *sim.Switches) { s.Lag = 40 })
		daemon := r.Start()
		r.subscribed()
		testkit.Eventually(t, "the history", func() bool { return r.holds(r.transfers()) })
		r.token.Grow(3)
		testkit.Eventually(t, "streamed rows", func() bool { return len(r.TryRows("SELECT 1 FROM transfers")) == 46 })
		const versions = "SELECT xmin, ctid FROM transfers"
		streamed := check{versions, r.Rows(versions)}
		head := r.token.Head()
		testkit.Eventually(t, "the confirmation", func() bool {
			r.token.Idle(10)
			return daemon.Stream("transfers").CheckpointHeight >= head
		})
		if r.expect(r.transfers()); !switches.Legacy {
			r.expect(streamed)
		}
	})
}

func TestAmountsUseAll64Bits(t *testing.T) {
	r := newRig(t, thrutest.Token(t, 1, 0, 2), sim.Switches{}, "", transfers)
	var tx sim.Tx
	for _, payload := range [][]byte{
		sim.Transfer(sim.Named("a"), sim.Named("b"), 1<<63, 0, 0),
		sim.Transfer(sim.Named("a"), sim.Named("b"), math.MaxUint64, 0, 0),
		{3}, {2, 0}, {200}, // another event, a short one, and an unknown one
	} {
		tx.Events = append(tx.Events, sim.Event{Program: key(sim.TokenProgram), Payload: payload})
	}
	r.token.Add(tx)
	r.MustRun("run", "--once")
	r.expect(check{"SELECT amount FROM transfers", []string{fmt.Sprint(uint64(1 << 63)), fmt.Sprint(uint64(math.MaxUint64))}})
	if got := r.MustRun("quarantine").Stdout; strings.Count(got, "\n") != 2 || !strings.Contains(got, "no variant has the tag 200") {
		t.Errorf("the quarantine has %s", got)
	}
}

func TestAResetFailsEachStreamAndChangesNothing(t *testing.T) {
	for name, slots := range map[string]int{"shorter": 5, "longer": 500} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, thrutest.Token(t, 50, 2, 5), sim.Switches{}, "", transfers+", "+accounts)
			daemon := r.Start()
			events, state := r.transfers(), r.accounts("accounts")
			r.await(events)
			r.await(state)
			release := r.hold("GetActiveStateHashes", 0)
			r.token.Reset()
			r.token.Grow(slots)
			release()
			testkit.Eventually(t, "both streams to fail", func() bool {
				return daemon.Stream("transfers").State == "failed" && daemon.Stream("accounts").State == "failed"
			})
			daemon.Stop()
			if result := r.Run("run", "--once"); result.Code != 1 || !strings.Contains(result.Stderr, "checkpoint") {
				t.Errorf("after a restart: %+v", result)
			}
			r.expect(events)
			r.expect(state)

			r.Start().Status()
			r.MustRun("checkpoint", "delete", "transfers", "--yes")
			r.MustRun("checkpoint", "delete", "accounts", "--yes")
			r.await(r.transfers())
			r.await(r.accounts("accounts"))
		})
	}
}
