package thru

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/testkit"
)

// eachArchive runs a test for each answer that a node may give for a compressed account, with and without a listing of those.
func eachArchive(t *testing.T, test func(*bench, sim.Switches)) {
	for archive, name := range []string{"whole", "metadata", "historical", "expired", "none"} {
		for _, liveOnly := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, live only %v", name, liveOnly), func(t *testing.T) {
				t.Parallel()
				switches := sim.Switches{Archive: sim.Archive(archive), LiveOnly: liveOnly, CompressDeletes: liveOnly}
				test(newBench(t, switches, "", ""), switches)
			})
		}
	}
}

func compressed(a sim.Account) sim.Account {
	a.Compressed = true
	return a
}

func (b *bench) expectRow(a sim.Account, pending bool) {
	b.Helper()
	want := []string{describe(string(a.Address[:]), a.Balance, a.Data)}
	if got := b.stored(); !slices.Equal(got, want) || (len(b.replica.Pending()) > 0) != pending {
		b.Fatalf("stored %q, with %d pending; want %q, pending %v", got, len(b.replica.Pending()), want, pending)
	}
}

func TestACompressedAccountKeepsItsRow(t *testing.T) {
	eachArchive(t, func(b *bench, node sim.Switches) {
		a := owned(1, []byte("kept"))
		b.write(a)
		stop := b.start(b.replica)
		b.live()
		b.write(compressed(a))
		b.catchUp()
		_ = stop()

		// Only a node that denies the account altogether leaves a doubt.
		b.start(resumed{b.replica})
		b.Idle(10)
		b.pass()
		b.expectRow(a, node.Archive == sim.NoArchive && node.LiveOnly)
		b.write(a)
		b.catchUp()
	})
}

func TestAnAccountThatGrewAndWasCompressedUnreadIsMarked(t *testing.T) {
	eachArchive(t, func(b *bench, node sim.Switches) {
		old, grown := owned(1, bytes.Repeat([]byte{1}, 5000)), owned(1, bytes.Repeat([]byte{1}, 9000))
		b.write(old)
		stop := b.start(b.replica)
		b.live()
		b.write(grown, compressed(grown))
		for range 2 {
			b.pass()
			if node.Archive == sim.WholeArchive || node.Archive == sim.HistoricalArchive {
				b.expectRow(grown, false)
			} else {
				b.expectRow(old, true)
			}
			_ = stop()
			stop = b.start(resumed{b.replica})
			b.Idle(10)
		}
		b.pass()
		// It returns without a page, which must not be taken for the old bytes.
		b.write(grown)
		b.catchUp()
	})
}

func TestAnAccountThatChangedAndWasCompressedWhileStopped(t *testing.T) {
	eachArchive(t, func(b *bench, node sim.Switches) {
		old, changed := owned(1, []byte("old")), owned(1, []byte("new"))
		b.write(old)
		stop := b.start(b.replica)
		b.catchUp()
		_ = stop()
		b.write(changed, compressed(changed))
		b.start(resumed{b.replica})
		b.pass()
		switch {
		case node.Archive == sim.WholeArchive || node.Archive == sim.HistoricalArchive:
			b.expectRow(changed, false)
		case node.Archive == sim.NoArchive && node.LiveOnly:
			// Nothing tells this from a delete.
			if rows := b.stored(); len(rows) > 0 {
				b.Errorf("stored %q", rows)
			}
		default:
			b.expectRow(old, true)
		}
	})
}

func TestAccountsThatWereCompressedBeforeTheFirstRun(t *testing.T) {
	a := compressed(owned(1, []byte("early")))
	b := newBench(t, sim.Switches{}, "", "")
	b.write(a)
	b.start(b.replica)
	b.catchUp()

	b = newBench(t, sim.Switches{OverBudget: true}, "", "")
	b.write(a)
	b.start(b.replica)
	b.pass()
	if warnings := b.feed.Info().Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "does not list compressed accounts") {
		t.Errorf("a node that is over its budget gave the warnings %q", warnings)
	}
}

func TestAListingDeletesNoAccountThatTheStreamHasSeenCompressed(t *testing.T) {
	b := newBench(t, sim.Switches{Archive: sim.NoArchive, LiveOnly: true}, "", "")
	a := owned(1, []byte("kept"))
	b.write(a)
	b.start(resumed{b.replica})
	b.live()
	// The update waits for the node's reads, and is lost with the subscription.
	slot := b.write(compressed(a))
	testkit.Eventually(t, "the update", func() bool { return b.feed.latest.Load() >= slot })
	b.node.Cut(sim.ByError)
	b.catchUp()
}

func TestAnArchiveThatOverloadsTheNodeHoldsUpNoLiveAccount(t *testing.T) {
	for _, overload := range []error{status.Error(codes.Unavailable, "upstream request timeout"), status.Error(codes.Internal, "query failed")} {
		b := newBench(t, sim.Switches{ArchiveError: overload}, "", "")
		a := owned(1, []byte("live"))
		b.write(a)
		b.start(b.replica)
		b.pass()
		b.expectRow(a, false)
		warnings := b.feed.Info().Warnings
		if len(warnings) != 1 || !strings.Contains(warnings[0], "does not list compressed accounts") {
			t.Errorf("%v gave the warnings %q", overload, warnings)
		}
	}
}
