package evm_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/evm"
)

const (
	transfer       = `signature: "Transfer(address indexed from, address indexed to, uint256 value)"`
	tokenTransfers = "address: " + sim.Token + ", " + transfer
	childTransfers = "address: {stream: parent, column: child}, " + transfer
)

func serve(t testing.TB, node http.Handler) string {
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	return server.URL
}

// A subject is a source, and its feed for one stream.
type subject struct {
	source.Source
	source.Feed
	source.Fetcher
}

// tryOpen reads a config with the keys of one source and one `events`. The file abi.json lies beside it.
func tryOpen(t testing.TB, keys, events, abiText string) (subject, error) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "abi.json"), []byte(abiText), 0o644))
	cfg, err := config.Parse(filepath.Join(dir, "indexerd.yaml"),
		fmt.Appendf(nil, "sources:\n  eth: {type: evm, %s}\nstreams:\n  s:\n    source: eth\n    events: {%s}\n", keys, events))
	must(t, err)
	transport, err := source.NewTransport(cfg.Sources[0], nil)
	must(t, err)
	t.Cleanup(transport.Close)
	chain, err := evm.Driver.New(cfg.Sources[0], transport)
	if err != nil {
		return subject{}, err
	}
	feed, err := chain.Open(t.Context(), source.Selector{Section: cfg.Streams[0].Events})
	if err != nil {
		return subject{}, err
	}
	return subject{chain, feed, feed.(source.Fetcher)}, nil
}

func open(t testing.TB, node http.Handler, events string, keys ...string) subject {
	t.Helper()
	s, err := tryOpen(t, strings.Join(append(keys, "url: "+serve(t, node)), ", "), events, "")
	must(t, err)
	return s
}

// another opens a second stream on the subject's source.
func (s subject) another(t testing.TB, events string) subject {
	t.Helper()
	cfg, err := config.Parse("indexerd.yaml", fmt.Appendf(nil, "sources:\n  eth: {type: evm, url: http://127.0.0.1}\nstreams:\n  s: {source: eth, events: {%s}}\n", events))
	must(t, err)
	feed, err := s.Open(t.Context(), source.Selector{Section: cfg.Streams[0].Events})
	must(t, err)
	return subject{s.Source, feed, feed.(source.Fetcher)}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error = %v, want %q", err, want)
	}
}

// busy returns a node with some transfers in each block.
func busy(behaviour sim.Behaviour, blocks, each int) *sim.Node {
	node := sim.New(behaviour)
	for block := range blocks {
		logs := make([]sim.Log, each)
		for i := range logs {
			logs[i] = sim.Transfer(sim.Token, 1, 2+i%3, block*each+i)
		}
		node.Mine(logs...)
	}
	return node
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, behaviour := range []sim.Behaviour{{Finality: 5}, {NoTimestamps: true, Disorder: true, MaxBlocks: 7, MaxCalls: 4}} {
		conformance.Test(t, evm.Driver, fmt.Sprintf(`
sources:
  eth: {type: evm, url: %s}
streams:
  one: {source: eth, events: {%s}}
  matched: {source: eth, events: {%s, match: {to: %s}}}
`, serve(t, busy(behaviour, 60, 3)), tokenTransfers, transfer, sim.Address(3)))
	}
}

func TestHead(t *testing.T) {
	for _, c := range []struct {
		behaviour sim.Behaviour
		keys      []string
		final     int64
	}{
		{sim.Behaviour{Finality: 10}, nil, 290},
		{sim.Behaviour{NoFinalized: true}, nil, 44},
		{sim.Behaviour{Finality: 10}, []string{"finality_depth: 0"}, 300},
		{sim.Behaviour{NoFinalized: true}, []string{"finality_depth: 1000"}, -1},
	} {
		node := busy(c.behaviour, 300, 0)
		s := open(t, node, transfer, c.keys...)
		_, err := s.Head(t.Context())
		must(t, err)
		before := node.Requests()
		head, err := s.Head(t.Context())
		head.FinalLag = 0
		if want := (source.Head{Latest: 300, Final: c.final, Hash: node.Blocks()[300].Hash}); head != want || err != nil || node.Requests() != before+1 {
			t.Errorf("%v: head = %v, %v in %d requests; want %v in one", c.keys, head, err, node.Requests()-before, want)
		}
	}
}

func TestHeadTellsOfSyncingAndOfOldFinality(t *testing.T) {
	node := busy(sim.Behaviour{SyncingTo: 5000, Finality: 100}, 300, 0)
	s := open(t, node, transfer)
	if head, err := s.Head(t.Context()); err != nil || head.SyncingTo != 5000 || head.FinalLag != 100*sim.BlockSeconds*time.Second {
		t.Errorf("head = %+v, %v", head, err)
	}
	node.Change(func(b *sim.Behaviour) { b.SyncingTo = 302 })
	for range 3 {
		if head, err := s.Head(t.Context()); err != nil || head.SyncingTo != 0 {
			t.Errorf("near the head, head = %+v, %v", head, err)
		}
	}
	if calls := node.Calls("eth_syncing"); calls != 2 {
		t.Errorf("asked %d times whether the node is syncing", calls)
	}
	for _, status := range []int{0, http.StatusForbidden, http.StatusInternalServerError} {
		_, err := open(t, refusing(node, "eth_syncing", status), transfer).Head(t.Context())
		must(t, err)
	}
}

func TestOnlyAHashOrAWholeBlockDisprovesARecord(t *testing.T) {
	node := busy(sim.Behaviour{}, 5, 2)
	s := open(t, node, tokenTransfers)
	batch, err := s.Fetch(t.Context(), source.Request{From: 5, To: 5, Final: true})
	must(t, err)
	stored, invented := batch.Records[1], batch.Records[1]
	invented.Index = 7
	expect := func(record source.Raw, want bool) {
		t.Helper()
		if got, err := s.Feed.(source.Disprover).Disproves(t.Context(), record); got != want || err != nil {
			t.Errorf("disproved = %v, %v", got, err)
		}
	}
	expect(stored, false)
	expect(invented, true)
	node.Change(func(b *sim.Behaviour) { b.PrunedBelow, b.Pruning = 6, sim.EmptyReceipts })
	expect(stored, false)
	node.Change(func(b *sim.Behaviour) { b.PrunedBelow, b.NoReceipts, b.SilentCap = 0, true, 1 })
	expect(stored, false)
	node.Reorg(1, nil)
	expect(stored, true)
}

func TestANodeThatStopsFinalizingGetsNoFallback(t *testing.T) {
	node := busy(sim.Behaviour{Finality: 290}, 300, 0)
	s := open(t, node, transfer)
	_, err := s.Head(t.Context())
	must(t, err)
	node.Change(func(b *sim.Behaviour) { b.NoFinalized = true })
	_, err = s.Head(t.Context())
	wantError(t, err, "finalized block not found")
}

func TestChainIDIsCheckedOnEveryEndpoint(t *testing.T) {
	_, err := open(t, sim.New(sim.Behaviour{ChainID: 5}), transfer, "chain_id: 1").Head(t.Context())
	if wantError(t, err, "on chain 5, and chain_id is 1"); !source.Classify(err).Permanent {
		t.Error("another chain is worth a retry")
	}

	primary, other := sim.New(sim.Behaviour{ChainID: 1}), sim.New(sim.Behaviour{ChainID: 10})
	var revoked atomic.Bool
	gate := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if revoked.Load() {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		primary.ServeHTTP(w, r)
	})
	s, err := tryOpen(t, fmt.Sprintf("url: [%s, %s]", serve(t, gate), serve(t, other)), transfer, "")
	must(t, err)
	if identity, err := s.Identity(t.Context()); identity != "evm chain 1" {
		t.Errorf("identity = %q, %v", identity, err)
	}
	revoked.Store(true)
	if _, err := s.Head(t.Context()); err == nil || other.Calls("eth_chainId") == 0 || other.Calls("eth_getBlockByNumber") > 0 {
		t.Errorf("failover to another chain: error %v after %d calls for blocks", err, other.Calls("eth_getBlockByNumber"))
	}
}

func TestIdentityTellsAResetDevelopmentChain(t *testing.T) {
	node := sim.New(sim.Behaviour{})
	s := open(t, node, transfer)
	before, err := s.Identity(t.Context())
	must(t, err)
	node.Reorg(1, nil)
	if after, err := s.Identity(t.Context()); after == before || err != nil {
		t.Errorf("identity is %q before a reset and %q after: %v", before, after, err)
	}
}

func TestIdentityFollowsANodeThatHasChangedItsChain(t *testing.T) {
	var serving atomic.Pointer[sim.Node]
	main, development := sim.New(sim.Behaviour{ChainID: 1}), sim.New(sim.Behaviour{})
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serving.Load().ServeHTTP(w, r) }))
	s, err := tryOpen(t, "url: "+url, transfer, "")
	must(t, err)
	for _, node := range []*sim.Node{main, development, main} {
		want := "evm chain 1"
		if serving.Store(node); node == development {
			want = "evm chain 31337 with genesis " + development.Blocks()[0].Hash
		}
		if got, err := s.Identity(t.Context()); got != want || err != nil {
			t.Errorf("identity = %q, %v; want %q", got, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	node := busy(sim.Behaviour{}, 5, 0)
	s, seal := open(t, node, transfer), source.Seal{Height: 5, Hash: node.Blocks()[5].Hash}
	expect := func(want source.Verdict) {
		t.Helper()
		if got, err := s.Check(t.Context(), seal); got != want || err != nil {
			t.Errorf("verdict = %v, %v; want %v", got, err, want)
		}
	}
	expect(source.Stands)
	node.Reorg(1)
	expect(source.Unknown)
	node.Mine()
	expect(source.Forked)
}
