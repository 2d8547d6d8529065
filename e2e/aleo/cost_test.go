package aleo

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	quietBlocks = 100_000
	blockBytes  = 400_000
	// What reading every block whole takes.
	wholeRequests, wholeBytes = quietBlocks / 50, quietBlocks * blockBytes
	unlimited                 = 1 << 20
)

func quietMarket(faults sim.Faults) *sim.Node {
	node := sim.NewNode(1)
	generator := sim.NewGenerator(node, 8)
	generator.MarketEvery = 10_000
	generator.Mine(quietBlocks, 0.01)
	faults.Padding = blockBytes
	node.SetFaults(faults)
	return node
}

func nodeURL(p *testkit.Project) string { return strings.TrimPrefix(p.Env[0], "NODE_URL=") }

var estimated = regexp.MustCompile(`has 100,001 blocks to read. That takes about ([\d,]+) requests, [\d.]+ [MG]B and (a minute|\d+ minutes), at `)

func TestAQuietProgramCostsLittle(t *testing.T) {
	hosted := sim.Faults{Hosted: true, Rate: unlimited}
	for name, c := range map[string]struct {
		faults       sim.Faults
		flags        []string
		mostRequests int
		advisesList  bool
	}{
		"snarkOS":   {mostRequests: wholeRequests / 2},
		"hosted":    {faults: hosted, mostRequests: wholeRequests / 2, advisesList: true},
		"call list": {faults: hosted, flags: []string{"--set", "call_list=true"}, mostRequests: wholeRequests / 20},
	} {
		t.Run(name, func(t *testing.T) {
			node := quietMarket(c.faults)
			p := project(t, node, "")
			said := p.MustRun(append([]string{"init", "aleo", "--url", nodeURL(p), "--program", sim.MoneyMarket}, c.flags...)...).Stdout
			estimate := estimated.FindStringSubmatch(said)
			if estimate == nil || strings.Contains(said, "call_list: true") != c.advisesList || !strings.Contains(p.MustRun("check").Stdout, estimate[0]) {
				t.Fatalf("init said %s", said)
			}

			before := node.Traffic()
			p.MustRun("run", "--once")
			requests, bytes := node.Traffic().Requests-before.Requests, node.Traffic().Bytes-before.Bytes
			t.Logf("%d requests, %d bytes; %s", requests, bytes, estimate[0])
			if requests > c.mostRequests || bytes > wholeBytes/20 {
				t.Errorf("the backfill took %d requests and %d bytes", requests, bytes)
			}
			if told, _ := strconv.Atoi(strings.ReplaceAll(estimate[1], ",", "")); told > 2*requests || requests > 2*told+50 {
				t.Errorf("init told of %d requests, and it took %d", told, requests)
			}
			wantRows(t, p, "SELECT finalize_0, input_0 || 'field', input_1 || 'u128' FROM deposit ORDER BY _height, _index", arguments(node, sim.MoneyMarket, "deposit")...)
			wantRows(t, p, "SELECT count(*) FROM deposit WHERE extract(epoch FROM _time) <> 1725479626 + 3 * _height", "0")
			wantRows(t, p, "SELECT count(*) FROM positions", fmt.Sprint(len(node.Mapping(sim.MoneyMarket, "positions"))))
			before = node.Traffic()
			p.MustRun("verify", "deposit")
			if bytes := node.Traffic().Bytes - before.Bytes; bytes > wholeBytes/20 {
				t.Errorf("verify took %d bytes", bytes)
			}
			if said := p.MustRun("check").Stdout; strings.Contains(said, "blocks to read") {
				t.Errorf("with nothing left to read, check said %s", said)
			}
		})
	}
}

func TestAnOldNodeIsToldOfANewerOne(t *testing.T) {
	p := project(t, quietMarket(sim.Faults{Without: []string{"transactions"}}), sources+"streams: {s: {source: aleo, start: 5, events: {program: credits.aleo}}}")
	if said := p.MustRun("check").Stdout; !strings.Contains(said, "about 2,000 requests, 4") || !strings.Contains(said, "A node with /blocks/transactions") {
		t.Errorf("check said %s", said)
	}
}

func TestTheHostedRateIsKeptWithoutASetting(t *testing.T) {
	node := sim.NewNode(1)
	generator := sim.NewGenerator(node, 2)
	generator.MarketEvery = 100
	generator.Mine(600, 0.1)
	node.SetFaults(sim.Faults{Hosted: true})
	p := project(t, node, "")
	p.MustRun("init", "aleo", "--url", nodeURL(p), "--program", sim.MoneyMarket)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT finalize_0, input_0 || 'field', input_1 || 'u128' FROM deposit ORDER BY _height, _index", arguments(node, sim.MoneyMarket, "deposit")...)
	wantRows(t, p, "SELECT count(*) FROM positions", fmt.Sprint(len(node.Mapping(sim.MoneyMarket, "positions"))))
	if node.Traffic().Throttled == 0 {
		t.Error("the limit was never met")
	}
}

// At 3 s a block, a poll every 2 s and one request for the block itself make 2.5 requests.
func TestABlockAtTheHeadCostsItsPollsAndOneRequest(t *testing.T) {
	const blocks, pollInterval = 4, 2 * time.Second
	node := sim.NewNode(1)
	generator := sim.NewGenerator(node, 2)
	generator.Mine(40, 1)
	node.SetFaults(sim.Faults{Hosted: true, Rate: unlimited, Padding: blockBytes})
	p := project(t, node, "")
	p.MustRun("init", "aleo", "--url", nodeURL(p), "--program", sim.MoneyMarket)
	daemon := p.Start()
	daemon.WaitSynced()
	mine := func() {
		head := node.Mine()
		testkit.Eventually(t, "every stream to reach the head", func() bool {
			return !slices.ContainsFunc(daemon.Status().Streams, func(s status.Stream) bool { return s.CheckpointHeight < head })
		})
	}
	// The counted blocks include the last of a page of 50.
	node.Skip(45 - node.Mine())
	mine()

	began, before, pollsBefore := time.Now(), node.Traffic(), node.Requests("block")
	for range blocks {
		mine()
	}
	daemon.Stop()
	polls := node.Requests("block") - pollsBefore
	others, bytes := node.Traffic().Requests-before.Requests-polls, node.Traffic().Bytes-before.Bytes
	if polls > 2+int(time.Since(began)/pollInterval) || others > blocks || bytes > 2*blocks*blockBytes {
		t.Errorf("%d blocks in %s took %d polls, %d other requests and %d bytes", blocks, time.Since(began), polls, others, bytes)
	}
}
