package thru

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A bench is a chain, a node, and a replica that is mirrored from them.
type bench struct {
	*testing.T
	*sim.Chain
	node    thrutest.Node
	feed    *accountFeed
	replica *conformance.Replica
}

func newBench(t *testing.T, switches sim.Switches, keys, selector string) *bench {
	b := &bench{T: t, Chain: newChain(), replica: conformance.NewReplica()}
	b.Idle(20)
	b.node = thrutest.Serve(t, b.Chain, switches)
	b.feed = open[*accountFeed](t, "safety_margin: 4, url: "+b.node.URL+keys, "state: {"+ours+selector+"}")
	return b
}

// start mirrors until the returned function is called, which gives the mirror's error.
func (b *bench) start(replica source.Replica) (stop func() error) {
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error, 1)
	go func() { done <- b.feed.Mirror(ctx, replica) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	b.Cleanup(func() { _ = stop() })
	return stop
}

func (b *bench) write(accounts ...sim.Account) int64 { return b.Add(sim.Tx{Writes: accounts}) }

// catchUp adds empty blocks until the checkpoint has passed all that has happened, and compares.
func (b *bench) catchUp() {
	b.Helper()
	b.pass()
	if got, want := b.stored(), b.truth(); !slices.Equal(got, want) {
		b.Fatalf("stored %q\nthe node has %q", got, want)
	}
	if pending := b.replica.Pending(); len(pending) > 0 {
		b.Fatalf("%x are marked as out of date", pending)
	}
}

// pass adds empty blocks until the checkpoint has passed all that has happened.
func (b *bench) pass() {
	b.Helper()
	head := b.Head()
	testkit.Eventually(b.T, "the checkpoint", func() bool {
		b.Add()
		return b.replica.Seal().Height >= head
	})
}

// live waits until the stream alone moves the checkpoint, which then passes the lagging lists.
func (b *bench) live() {
	b.Helper()
	b.node.Set(func(s *sim.Switches) { s.Lag = 5 })
	testkit.Eventually(b.T, "the stream to take over", func() bool {
		b.Add()
		time.Sleep(10 * time.Millisecond)
		return b.replica.Seal().Height > b.Head()-5
	})
}

func describe(key string, balance uint64, data []byte) string {
	return fmt.Sprintf("%.2x %d %d %08x", key, balance, len(data), crc32.ChecksumIEEE(data))
}

func (b *bench) stored() (rows []string) {
	for _, raw := range b.replica.Records() {
		if !raw.Deleted {
			a := must(storedAccount(raw))(b.T)
			rows = append(rows, describe(a.key, a.balance, a.data))
		}
	}
	return rows
}

func (b *bench) truth() (rows []string) {
	for _, a := range b.Accounts() {
		key := string(a.Address[:])
		if a.Owner == program && (b.feed.sizes == nil || slices.Contains(b.feed.sizes, len(a.Data))) && (b.feed.addresses == nil || slices.Contains(b.feed.addresses, key)) {
			rows = append(rows, describe(key, a.Balance, a.Data))
		}
	}
	return rows
}

func owned(n int, data []byte) sim.Account {
	return sim.Account{Address: sim.Named(fmt.Sprint(n)), Owner: program, Data: data}
}

func TestAListingOfManyWindowsReadsOnlyWhatChanged(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		b := newBench(t, sim.Switches{Legacy: legacy, BatchLimit: 300}, ", page_size: 150, concurrency: 2", "")
		var accounts []sim.Account
		for i := range 2500 {
			accounts = append(accounts, owned(i, []byte{byte(i)}))
		}
		b.write(accounts...)
		stop := b.start(b.replica)
		b.catchUp()
		_ = stop()

		accounts[1].Data, accounts[2].Deleted, accounts[3].Compressed = []byte("changed"), true, true
		b.write(accounts[1], accounts[2], accounts[3], owned(-1, []byte("new")))
		b.Idle(100)
		before := b.node.Requests("GetAccount") + b.node.Requests("BatchGetRawAccounts")
		b.start(b.replica)
		b.catchUp()
		if reads := b.node.Requests("GetAccount") + b.node.Requests("BatchGetRawAccounts") - before; reads > 15 {
			t.Errorf("four changes took %d reads", reads)
		}
	}
}

func TestPagesAreOverlaidWithoutAReadAndGrowthIsRead(t *testing.T) {
	b := newBench(t, sim.Switches{}, "", "")
	a := owned(1, bytes.Repeat([]byte{1}, 20_000))
	b.write(a)
	b.start(b.replica)
	b.live()
	reads := b.node.Requests("BatchGetRawAccounts")
	a.Data = bytes.Clone(a.Data)
	a.Data[5000], a.Data[19_999] = 2, 3
	b.write(a)
	a.Data, a.Balance = a.Data[:9000], 7
	b.write(a)
	b.catchUp()
	if n := b.node.Requests("BatchGetRawAccounts") - reads; n != 0 {
		t.Errorf("known bytes were read %d times", n)
	}

	a.Data = append(bytes.Clone(a.Data), make([]byte, 9000)...)
	grown := b.write(a)
	b.write(owned(2, []byte("small")))
	testkit.Eventually(t, "the small account", func() bool { return len(b.stored()) == 2 })
	if at := b.replica.Seal().Height; at >= grown {
		t.Errorf("the checkpoint is at %d, though slot %d cannot be read yet", at, grown)
	}
	b.catchUp()
}

func TestAResetStopsTheMirrorAndDeletesNothing(t *testing.T) {
	b := newBench(t, sim.Switches{}, "", "")
	b.write(owned(1, []byte("old")))
	done := make(chan error, 1)
	go func() { done <- b.feed.Mirror(t.Context(), b.replica) }()
	b.catchUp()
	want := b.stored()
	b.Reset()
	b.write(owned(2, []byte("new")))
	b.Idle(200)
	if wantError(t, <-done, "another chain"); !slices.Equal(b.stored(), want) {
		t.Errorf("stored %q, and now %q", want, b.stored())
	}
}

// resumed is a replica whose checkpoint ignores a mirror that starts behind it.
type resumed struct {
	*conformance.Replica
}

func (r resumed) Advance(ctx context.Context, records []source.Raw, seal source.Seal) error {
	if seal.Height < r.Seal().Height {
		return r.Put(ctx, records)
	}
	return r.Replica.Advance(ctx, records, seal)
}

func TestRandomHistoriesUnderFaultsConverge(t *testing.T) {
	for seed := range uint64(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			coin := func() bool { return random.IntN(2) == 0 }
			switches := sim.Switches{
				Legacy: coin(), Lag: random.Int64N(12), ShortPages: 3, EmptyPages: coin(), SubscribeDelay: 3 * time.Millisecond,
				CutRate: 0.004, BareDeletes: coin(), CompressDeletes: coin(), Snapshots: seed%5 == 0, StartMarker: coin(),
				Archive: sim.Archive(seed % 4), Listings: 2,
			}
			selector := []string{"", "", ", sizes: [10, 9000]", ", address: " + owned(1, nil).Address.String()}[seed%4]
			b := newBench(t, switches, ", timeout: 6s", selector)
			stop := b.start(resumed{b.replica})
			accounts := map[int]sim.Account{}
			for round := range 3 {
				for range 50 {
					b.Add(mutate(random, accounts), mutate(random, accounts), mutate(random, accounts))
					time.Sleep(time.Millisecond)
					if n := random.IntN(60); n < 2 {
						b.node.Cut(sim.Cut(n))
					} else if n == 2 {
						if err := stop(); !errors.Is(err, context.Canceled) {
							t.Fatal(err)
						}
						stop = b.start(resumed{b.replica})
					}
				}
				if b.catchUp(); round == 1 && seed < 2 {
					b.node.Cut(sim.BySilence)
				}
			}
		})
	}
}

// mutate changes one of a few accounts, in any way that a program can.
func mutate(random *rand.Rand, accounts map[int]sim.Account) sim.Tx {
	n := random.IntN(8)
	a, exists := accounts[n]
	size := []int{0, 10, 4096, 9000, 9000, 13_000}[random.IntN(6)]
	switch roll := random.IntN(12); {
	case !exists || a.Deleted:
		if a = owned(n, bytes.Repeat([]byte{byte(roll)}, size)); roll == 0 {
			a.Owner = sim.Named("stranger")
		}
	case roll == 0:
		a.Deleted = true
	case roll == 1:
		// Not every node gives a compressed account's bytes, so it comes straight back.
		away := a
		away.Compressed = true
		return sim.Tx{Writes: []sim.Account{away, a}}
	case roll == 2:
		a.Data = append(bytes.Clone(a.Data), make([]byte, size)...)[:size]
	case roll == 3 || len(a.Data) == 0:
		a.Balance++
	default:
		a.Data = bytes.Clone(a.Data)
		a.Data[random.IntN(len(a.Data))]++
		a.Data[random.IntN(len(a.Data))]++
	}
	accounts[n] = a
	return sim.Tx{Writes: []sim.Account{a}}
}
