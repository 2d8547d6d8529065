package evm

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

// switchable is one URL for whichever node it was last pointed to.
type switchable struct{ target atomic.Pointer[url.URL] }

func (s *switchable) to(node string) {
	s.target.Store(&url.URL{Scheme: "http", Host: strings.TrimPrefix(node, "http://")})
}

func (s *switchable) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	httputil.NewSingleHostReverseProxy(s.target.Load()).ServeHTTP(w, r)
}

func warns(words string) func(status.Stream) bool {
	return func(s status.Stream) bool { return strings.Contains(strings.Join(s.Warnings, "\n"), words) }
}

func failsWith(words string) func(status.Stream) bool {
	return func(s status.Stream) bool {
		return !s.Healthy() && s.LastError != nil && strings.Contains(s.LastError.Message, words)
	}
}

func TestARestartedDevelopmentNodeIsNotTakenForCaughtUp(t *testing.T) {
	t.Parallel()
	var serving switchable
	first := evmkit.Start(t)
	first.Send(evmkit.Invoke(first.Deploy("Token"), "move(address,address,uint256)", 1, 2, 3))
	first.Finalize()
	serving.to(first.URL)
	p := project(t, serve(t, &serving), `
  transfers: {source: chain, events: {signature: "`+transferSignature+`"}}`)
	daemon := p.Start()
	awaitCheckpoint(t, daemon, "transfers", first.Head())
	before := p.Rows("SELECT * FROM transfers")

	serving.to(evmkit.Start(t).URL)
	awaitStream(t, daemon, "transfers", "to name the reset", failsWith("its chain was reset"))
	daemon.Stop()
	wantFailure(t, p.Run("run", "--once"), "`indexerd reset`")
	wantRows(t, p, "SELECT * FROM transfers", before...)
}

func TestADevelopmentNodeMayPruneItsFirstBlock(t *testing.T) {
	t.Parallel()
	node := paying(sim.Behaviour{ChainID: 1337}, 100)
	p := finalProject(t, serve(t, node), transferStream)
	p.MustRun("run", "--once")
	node.Change(func(b *sim.Behaviour) { b.PrunedBelow, b.Pruning = 50, sim.Code4444 })
	node.Mine(pay(101)...)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT count(*) FROM transfers", "101")
}

func TestFinalityThatIsFarBehindIsTold(t *testing.T) {
	t.Parallel()
	p := finalProject(t, serve(t, paying(sim.Behaviour{FinalAt: new(int64(5))}, 500)), transferStream)
	if log := p.MustRun("run", "--once").Stderr; !strings.Contains(log, "finality_depth") {
		t.Errorf("no warning names finality_depth:\n%s", log)
	}
}

func TestFinalityThatStandsStillIsTold(t *testing.T) {
	t.Parallel()
	node := paying(sim.Behaviour{FinalAt: new(int64(5))}, 10)
	p := finalProject(t, serve(t, node), transferStream)
	p.WriteFile("indexerd.yaml", strings.Replace(p.ReadFile("indexerd.yaml"), "supervisor: {", "supervisor: {stale_after: 1s, ", 1))
	daemon := p.Start()
	awaitStream(t, daemon, "transfers", "to warn", func(s status.Stream) bool {
		node.Mine()
		return warns("stands still")(s) && warns("finality_depth")(s)
	})
	node.Change(func(b *sim.Behaviour) { b.FinalAt = nil })
	awaitStream(t, daemon, "transfers", "to stop warning", func(s status.Stream) bool { return len(s.Warnings) == 0 })
}

func TestASyncingNodeIsWaitedFor(t *testing.T) {
	t.Parallel()
	node := paying(sim.Behaviour{SyncingTo: 100}, 10)
	p := testkit.NewProject(t, "sources:\n  chain: {type: evm, poll_interval: 20ms, url: "+serve(t, node)+"}\nstreams:"+
		transferStream+strings.Replace(transferStream, "transfers: {", "newest: {start: latest, ", 1)+impatient)
	daemon := p.Start()
	awaitStream(t, daemon, "newest", "to say that it waits", failsWith("syncing, at height 10 of 100"))
	stream := awaitStream(t, daemon, "transfers", "to name the sync", func(s status.Stream) bool { return strings.Contains(s.Detail, "syncing") })
	if stream.CaughtUp || stream.CheckpointHeight != 10 {
		t.Errorf("with a node that is syncing: %+v", stream)
	}
	blocks := make([][]sim.Log, 90)
	for i := range blocks {
		blocks[i] = pay(11 + i)
	}
	node.Reorg(0, blocks...)
	daemon.WaitSynced()
	awaitRows(t, p, "SELECT value FROM newest", "100")
}
