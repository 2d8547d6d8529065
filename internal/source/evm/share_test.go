package evm_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
)

func event(n int) string { return fmt.Sprintf("signature: E%d(uint256 n)", n) }

func logOf(contract, event int) sim.Log {
	return sim.Log{Address: sim.Address(contract), Topics: []string{sim.Topic(fmt.Sprintf("E%d(uint256)", event))}, Data: sim.Data(1)}
}

func (s subject) peer() source.Peer { return source.Peer{Feed: s.Feed} }

func (s subject) fetchShared(t *testing.T, request source.Request, others ...source.Peer) source.Shared {
	t.Helper()
	shared, err := s.Feed.(source.Sharer).FetchShared(t.Context(), request, others)
	must(t, err)
	return shared
}

func TestWhichFeedsShareAQuery(t *testing.T) {
	s := open(t, sim.New(sim.Behaviour{}), transfer)
	matching := func(to int) string { return fmt.Sprintf("%s, match: {to: %s}", tokenTransfers, sim.Address(to)) }
	groups := [][]string{
		{tokenTransfers, childTransfers, "address: " + sim.Address(1) + ", " + event(1)},
		{transfer, event(1)},
		{matching(1), matching(1)},
		{matching(2)},
		{"address: " + sim.Token + ", " + event(1) + " anonymous"},
	}
	groupOf := map[string]int{}
	for group, selectors := range groups {
		for _, events := range selectors {
			groupOf[s.another(t, events).Feed.(source.Sharer).ShareKey()] += 1 << (4 * group)
		}
	}
	for key, found := range groupOf {
		if !slices.Contains([]int{3, 2 << 4, 2 << 8, 1 << 12, 1 << 16}, found) {
			t.Errorf("the key %q is that of the feeds %x, counted by group", key, found)
		}
	}
}

// Whatever the node's faults, a feed gets from a shared query exactly what it gets alone.
func TestASharedAnswerIsEachFeedsOwn(t *testing.T) {
	const blocks, contracts, events = 40, 5, 3
	for seed, behaviour := range []sim.Behaviour{
		{}, {SilentCap: 25}, {SilentCap: 25, CapKeepsLast: true}, {MaxLogs: 30}, {MaxAddresses: 2}, {MaxBlocks: 7, NoTimestamps: true},
		{Disorder: true}, {Numbering: sim.ByTransaction}, {Blooms: sim.ZeroBlooms, NoReceipts: true},
	} {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, node := rand.New(rand.NewPCG(uint64(seed), 0)), sim.New(behaviour)
			for range blocks {
				logs := make([]sim.Log, random.IntN(16))
				for i := range logs {
					logs[i] = logOf(1+random.IntN(contracts), random.IntN(events))
					logs[i].SameTx = random.IntN(2) == 0
				}
				node.Mine(logs...)
			}
			children := new(source.Children)
			children.Add(sim.Address(4), 10)
			children.Add(sim.Address(1), 30)
			first := open(t, node, "address: "+sim.Address(1)+", "+event(0))
			peers := []source.Peer{
				first.peer(),
				first.another(t, fmt.Sprintf("address: [%s, %s], %s", sim.Address(2), sim.Address(3), event(1))).peer(),
				{Feed: first.another(t, "address: {stream: parent, column: child}, "+event(2)).Feed, Children: children},
			}
			for _, isFinal := range []bool{true, false} {
				for from := int64(1); from <= blocks; {
					shared := first.fetchShared(t, source.Request{From: from, To: blocks, Final: isFinal}, peers[1:]...)
					for i, peer := range peers {
						batch, ok := shared.BatchOf(peer)
						alone := subject{first.Source, peer.Feed, peer.Feed.(source.Fetcher)}
						want := alone.readAll(t, source.Request{From: from, To: shared.Seal.Height, Final: true, Children: peer.Children})
						if got := alone.spell(t, batch); !ok || !slices.Equal(got, want) {
							t.Fatalf("feed %d from block %d: %t\n got %q\nwant %q", i, from, ok, got, want)
						}
					}
					from = shared.Seal.Height + 1
				}
			}
		})
	}
}

func TestAnAnswerIsNotDividedByGuesswork(t *testing.T) {
	node := sim.New(sim.Behaviour{})
	node.Mine(logOf(1, 0), logOf(2, 1))
	flawed := logOf(2, 1)
	flawed.Spelling = map[string]string{"data": `"0xzz"`}
	node.Mine(flawed)
	first := open(t, node, "address: "+sim.Address(1)+", "+event(0))
	child := source.Peer{Feed: first.another(t, "address: {stream: parent, column: child}, "+event(1)).Feed, Children: new(source.Children)}

	shared := first.fetchShared(t, source.Request{From: 1, To: 1, Final: true}, child)
	child.Children.Add(sim.Address(2), 1)
	if _, ok := shared.BatchOf(child); ok {
		t.Error("a child took an answer that lacks its new address")
	}
	shared = first.fetchShared(t, source.Request{From: 1, To: 2, Final: true}, child)
	if _, ok := shared.BatchOf(first.peer()); ok {
		t.Error("a feed took an answer with a log that may be anybody's")
	}
}

func TestAWastefulQueryIsSplit(t *testing.T) {
	node := sim.New(sim.Behaviour{})
	for range 100 {
		node.Mine(logOf(1, 0), logOf(2, 1), logOf(3, 1), logOf(1, 1), logOf(1, 1), logOf(1, 1), logOf(1, 1))
	}
	first := open(t, node, "address: "+sim.Address(1)+", "+event(0))
	others := []source.Peer{first.another(t, "address: "+sim.Address(2)+", "+event(1)).peer(), first.another(t, "address: "+sim.Address(3)+", "+event(1)).peer()}
	request := source.Request{From: 1, To: 100, Final: true}
	whole := first.fetchShared(t, request, others...)
	first.fetchShared(t, request, others...) // the node's cap is examined for the new answers
	before := node.RangeQueries()
	split := first.fetchShared(t, request, others...)
	if queries := node.RangeQueries() - before; len(whole.Records) != 700 || len(split.Records) != 300 || queries != 2 {
		t.Errorf("%d logs at first, and then %d in %d queries", len(whole.Records), len(split.Records), queries)
	}
	for _, peer := range append(others, first.peer()) {
		want, _ := whole.BatchOf(peer)
		if got, ok := split.BatchOf(peer); !ok || len(got.Records) != 100 || !reflect.DeepEqual(got, want) {
			t.Errorf("after the split, a feed has %d records", len(got.Records))
		}
	}
}

func TestABlockAtTheTipCostsAPollAndAQuery(t *testing.T) {
	const blocks = 16
	for _, follow := range []string{"latest", "finalized"} {
		node := busy(sim.Behaviour{Finality: 30}, 50, 1)
		s := open(t, node, tokenTransfers, "follow: "+follow)
		_, err := s.Head(t.Context())
		must(t, err)
		before := node.AllCalls()
		for range blocks {
			node.Mine(sim.Transfer(sim.Token, 1, 2, 3))
			head, err := s.Head(t.Context())
			must(t, err)
			request := source.Request{From: head.Latest, To: head.Latest}
			if follow == "finalized" {
				request = source.Request{From: head.Final, To: head.Final, Final: true}
			}
			if got, want := s.spell(t, s.fetchShared(t, request).Batch), spellChain(node.Blocks()[request.To:request.To+1], nil); !slices.Equal(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		const otherTag = blocks / 8
		if calls := node.AllCalls() - before; calls != 2*blocks+otherTag {
			t.Errorf("following %s, %d blocks took %d calls", follow, blocks, calls)
		}
	}
}

func TestThePollsHeaderHidesNoForkAndNoLag(t *testing.T) {
	for name, change := range map[string]func(*sim.Node){
		"a fork":              func(node *sim.Node) { node.Reorg(1, []sim.Log{sim.Transfer(sim.Token, 7, 8, 9)}) },
		"a fork without logs": func(node *sim.Node) { node.Reorg(1, nil) },
		"a lagging backend":   func(node *sim.Node) { node.Change(func(b *sim.Behaviour) { b.LogLag = 1 }) },
	} {
		node := busy(sim.Behaviour{Finality: 5}, 10, 1)
		s := open(t, node, tokenTransfers, "follow: latest")
		_, err := s.Head(t.Context())
		must(t, err)
		polled := node.Blocks()[10:]
		change(node)
		shared, last := s.fetchShared(t, source.Request{From: 10, To: 10}), node.Blocks()[10:]
		// The answer may be the polled block's, if it is that block whole.
		if shared.Seal.Hash == polled[0].Hash {
			last = polled
		}
		if got, want := s.spell(t, shared.Batch), spellChain(last, nil); shared.Seal.Hash != last[0].Hash || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
