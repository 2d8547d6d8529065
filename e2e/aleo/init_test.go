package aleo

import (
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
)

func TestInitWithAStartNeedsNoFindRoute(t *testing.T) {
	node := sim.NewNode(1)
	node.Skip(20_000)
	node.Mine(sim.Tx{Deploy: program("u8")})
	node.Mine(writing("put", "1u8", "5u64"))
	node.SetFaults(sim.Faults{Without: []string{"find"}})
	p := project(t, node, "")
	init := []string{"init", "aleo", "--url", nodeURL(p), "--program", "a.aleo"}
	if said := p.Run(init...).Stderr; !strings.Contains(said, "init --start") {
		t.Errorf("without a start, init said %s", said)
	}
	p.MustRun(append(init, "--start", "20000")...)
	p.MustRun("run", "--once")
	wantRows(t, p, selectAll, "1|5|20002")
}

func TestInitForAProgramThatIsYetToBeDeployed(t *testing.T) {
	for base, flags := range map[string][]string{"/v2/": {"--start", "20000"}, "/v1/": nil} {
		node := sim.NewNode(1)
		node.Skip(20_000)
		p := project(t, node, "")
		p.WriteFile("a.aleo", program("u8"))
		p.MustRun(append([]string{"init", "aleo", "--url", strings.Replace(nodeURL(p), "/v2/", base, 1), "--abi", "a.aleo"}, flags...)...)
		p.MustRun("run", "--once")
		node.Mine(sim.Tx{Deploy: program("u8")})
		node.Mine(writing("put", "1u8", "5u64"))
		p.MustRun("run", "--once")
		wantRows(t, p, selectAll, "1|5|20002")
	}
}
