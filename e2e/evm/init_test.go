package evm

import (
	"math"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

func TestInitForTwoFactoriesAndTheirChildren(t *testing.T) {
	t.Parallel()
	a := evmkit.StartAnvil(t, "--chain-id", "1") // as when it forks Ethereum
	a.Mine(5)
	first := a.Deploy("Factory")
	a.Send(evmkit.Invoke(first, "create(uint256)", 10))
	second := a.Deploy("Factory")
	a.Send(evmkit.Invoke(second, "create(uint256)", 20))
	p := testkit.NewProject(t, "")
	for _, name := range []string{"Factory", "Pair"} {
		artifact, err := json.Marshal(evmkit.Compiled(t, name))
		must(t, err)
		p.WriteFile("out/"+name+".json", string(artifact))
	}
	args := func(more string) []string {
		return strings.Fields("init evm --abi out/Factory.json --child-abi out/Pair.json --url " + a.URL + " " + more)
	}
	for flags, want := range map[string]string{
		"":                           "PairCreated.token0 or PairCreated.token1 or PairCreated.pair",
		"--child PairCreated.pari":   `did you mean "PairCreated.pair"`,
		"--child PairCreated.number": "has no address input",
	} {
		if got := p.Run(args(flags)...).Stderr; !strings.Contains(got, want) {
			t.Errorf("%s: got %s", flags, got)
		}
	}

	p.MustRun(args("--child PairCreated.pair --address " + second + " --address " + first)...)
	written := p.ReadFile("indexerd.yaml")
	if strings.Count(written, "start: 6\n") != 2 {
		t.Errorf("the streams do not start with the first factory:\n%s", written)
	}
	p.MustRun("check")
	p.MustRun("run", "--once") // nothing is final yet
	wantRows(t, p, logRows("pair_swap", "amount0_in"), chainLogs(a, "Swap(address,uint256,uint256,uint256,uint256,address)", math.MaxInt64)...)
	wantRows(t, p, "SELECT count(*) FROM pair_swap", "4")

	p.MustRun(args("--child PairCreated.pair --address " + first + "," + second)...)
	if again := p.ReadFile("indexerd.yaml"); again != written {
		t.Errorf("the same streams were added again:\n%s", again)
	}
}

func TestInitFindsTheColumnsThatNameChildren(t *testing.T) {
	t.Parallel()
	p := testkit.NewProject(t, "sources:\n  chain: {type: evm, url: "+serve(t, sim.New(sim.Behaviour{}))+`}
streams:
  mine:
    source: chain
    events: {abi: factory.json, name: Cloned}
    columns: {twin: data.clone}
`)
	p.WriteFile("factory.json", `["event Created(address _newPool)", "event Cloned(address clone)"]`)
	p.WriteFile("pool.abi.json", `["event Paused()"]`)
	result := p.MustRun(strings.Fields("init evm --abi factory.json --child-abi pool.abi.json --child Created._newPool --child Cloned.clone")...)
	if !strings.Contains(result.Stdout, "created, pool_paused") || !strings.Contains(result.Stderr, "should have `follow: latest`") {
		t.Errorf("init says: %s%s", result.Stdout, result.Stderr)
	}
	if written := p.ReadFile("indexerd.yaml"); !strings.Contains(written, "- {stream: mine, column: twin}") {
		t.Errorf("the config is:\n%s", written)
	}
	p.MustRun("check")
}

func TestInitLeavesALiveChainOrAChoiceAlone(t *testing.T) {
	t.Parallel()
	for flags, behaviour := range map[string]sim.Behaviour{"": {ChainID: 1}, "--set follow=3": {}, "--set finality_depth=0": {}} {
		p := testkit.NewProject(t, "")
		p.WriteFile("abi.json", `["event Paused()"]`)
		p.MustRun(strings.Fields("init evm --abi abi.json --url " + serve(t, sim.New(behaviour)) + " " + flags)...)
		if written := p.ReadFile("indexerd.yaml"); strings.Contains(written, "latest") {
			t.Errorf("with %q the config is:\n%s", flags, written)
		}
	}
}
