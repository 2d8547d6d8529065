package thru

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/testkit"
)

func (b *bench) create(count int) {
	accounts := make([]sim.Account, count)
	for i := range accounts {
		accounts[i] = owned(i, []byte{byte(i)})
	}
	b.write(accounts...)
}

func (b *bench) awaitListing(replica *conformance.Replica, count int) {
	b.Helper()
	testkit.Eventually(b.T, "the listing", func() bool { return replica.Seal().Height >= 0 })
	if got := len(replica.Records()); got != count {
		b.Fatalf("%d accounts are stored, of %d", got, count)
	}
}

func TestAListingCostsACallForEachThousandAccounts(t *testing.T) {
	b := newBench(t, sim.Switches{Listings: 2}, "", "")
	b.create(80_000)
	b.start(b.replica)
	b.awaitListing(b.replica, 80_000)
	if lists, reads := b.node.Requests("ListAccounts"), b.node.Requests("BatchGetRawAccounts"); lists != 81 || reads != 81 || b.node.Refusals() > 0 {
		t.Errorf("it took %d pages and %d reads, with %d refusals", lists, reads, b.node.Refusals())
	}
}

func TestStreamsOfOneProgramShareAListing(t *testing.T) {
	b := newBench(t, sim.Switches{Listings: 2}, ", page_size: 100", "")
	b.create(2000)
	replicas := []*conformance.Replica{b.replica, conformance.NewReplica(), conformance.NewReplica()}
	b.node.Intercept(func(method string) error {
		if method == "ListAccounts" {
			testkit.Eventually(t, "every stream to begin", func() bool { return b.node.Subscriptions() == len(replicas) })
		}
		return nil
	})
	for _, replica := range replicas {
		b.start(replica)
	}
	for _, replica := range replicas {
		b.awaitListing(replica, 2000)
	}
	if lists, reads := b.node.Requests("ListAccounts"), b.node.Requests("BatchGetRawAccounts"); lists != 21 || reads != 21 {
		t.Errorf("three streams took %d pages and %d reads", lists, reads)
	}
}

func TestOnlyThePagesFromBeforeTheSubscriptionAreListedAgain(t *testing.T) {
	b := newBench(t, sim.Switches{}, ", page_size: 100", "")
	b.create(2000)
	first := b.Accounts()[0]
	subscribe := make(chan struct{})
	b.node.Intercept(func(method string) error {
		switch {
		case method == "StreamAccountUpdates":
			<-subscribe
		case method == "ListAccounts" && b.node.Requests(method) == 3:
			testkit.Eventually(t, "the first page", func() bool { return len(b.replica.Records()) >= 200 })
			first.Data = []byte("missed by the stream")
			b.write(first)
			close(subscribe)
			testkit.Eventually(t, "a subscription", func() bool { return b.node.Subscriptions() > 0 })
			b.Idle(1)
			must(b.feed.Head(t.Context()))(t)
		}
		return nil
	})
	b.start(b.replica)
	b.awaitListing(b.replica, 2000)
	b.Idle(1)
	b.catchUp()
	if lists := b.node.Requests("ListAccounts"); lists != 21+4 {
		t.Errorf("it took %d pages", lists)
	}
}

func TestABusyNodeIsAskedForTheSamePageAgain(t *testing.T) {
	b := newBench(t, sim.Switches{}, ", page_size: 10", "")
	b.create(30)
	b.write(compressed(owned(-1, []byte("archived"))))
	var refused atomic.Int32
	b.node.Intercept(func(method string) error {
		if method == "ListAccounts" && b.node.Requests(method) > 3 && refused.Add(1) <= 6 {
			return status.Error(codes.ResourceExhausted, "account listing capacity exhausted; retry later")
		}
		return nil
	})
	b.start(b.replica)
	b.awaitListing(b.replica, 31)
	if lists := b.node.Requests("ListAccounts"); lists != 3+6+1 {
		t.Errorf("it took %d pages", lists)
	}
}

func TestAListingGoesOnAtAnotherNode(t *testing.T) {
	b := newBench(t, sim.Switches{ShortPages: 7}, "", "")
	b.create(50)
	other := thrutest.Serve(t, b.Chain, sim.Switches{ShortPages: 5})
	b.feed = open[*accountFeed](t, "url: ['"+b.node.URL+"', '"+other.URL+"']", "state: {"+ours+"}")
	b.node.Intercept(func(string) error {
		if b.node.Requests("ListAccounts") > 3 {
			return status.Error(codes.Unavailable, "gone")
		}
		return nil
	})
	b.start(b.replica)
	b.awaitListing(b.replica, 50)
}

func TestNamedAccountsNeedNoListing(t *testing.T) {
	for _, legacy := range []bool{false, true} {
		b := newBench(t, sim.Switches{Legacy: legacy}, "", ", address: ["+owned(1, nil).Address.String()+", "+owned(99, nil).Address.String()+"]")
		b.create(5)
		b.start(b.replica)
		b.catchUp()
		if lists := b.node.Requests("ListAccounts"); lists > 0 || len(b.stored()) != 1 {
			t.Errorf("%d rows took %d pages", len(b.stored()), lists)
		}
	}
}

// A child is a replica whose factory is the test.
type child struct {
	source.Replica
	mu      sync.Mutex // guards the rest
	named   []string
	through int64
}

func (c *child) Children(context.Context) ([]string, int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.named), c.through, nil
}

func (c *child) name(through int64, addresses ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.named, c.through = append(c.named, addresses...), through
}

func TestAFactorysChildrenAreFollowedFromWhenTheyAreNamed(t *testing.T) {
	b := newBench(t, sim.Switches{Lag: 5}, "", ", address: {stream: markets, column: arena}")
	first, second, unnamed := owned(1, make([]byte, 9000)), owned(2, make([]byte, 9000)), owned(3, []byte("other"))
	row := func(a sim.Account) string { return describe(string(a.Address[:]), 0, a.Data) }
	expect := func(accounts ...sim.Account) {
		t.Helper()
		var want []string
		for _, a := range accounts {
			want = append(want, row(a))
		}
		if slices.Sort(want); !slices.Equal(b.stored(), want) {
			t.Fatalf("stored %q, want %q", b.stored(), want)
		}
	}
	b.write(first, second, unnamed)
	b.Idle(10)
	factory := &child{Replica: resumed{b.replica}}
	factory.name(25, first.Address.String(), "no address")
	stop := b.start(factory)
	testkit.Eventually(t, "the factory's height", func() bool {
		b.Idle(1)
		return b.replica.Seal().Height >= 25 && b.node.Subscriptions() > 0
	})
	if expect(first); b.replica.Seal().Height != 25 || len(b.feed.Info().Warnings) != 1 {
		t.Errorf("the checkpoint is %d, with the warnings %q", b.replica.Seal().Height, b.feed.Info().Warnings)
	}

	// One page changes before the account is named, and another after, both ahead of the node's reads.
	change := func(at int) {
		second.Data = slices.Clone(second.Data)
		second.Data[at]++
		b.write(second)
	}
	change(0)
	factory.name(1<<40, second.Address.String())
	change(8999)
	b.pass()
	expect(first, second)

	// After its factory was rewound, a child loses the accounts that are no longer named.
	_ = stop()
	factory = &child{Replica: resumed{b.replica}}
	factory.name(1<<40, second.Address.String())
	b.start(factory)
	b.Idle(10)
	b.pass()
	expect(second)
}
