package aleo

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestKeysThatAreHashedOrAProgramsAddress(t *testing.T) {
	// The hash of { account: holder, token_id: 7field }, and two addresses, as Provable's SDK gives them.
	const (
		holder   = "aleo1fagxe9lxaxektcnqfz4vpp0f9w7muxvwmrprepus8tve4h9fyyzq80pwu5"
		hash     = "4393385888805270065336482057549763278614012240949077601844238182673503905078"
		registry = "aleo1m50rc7x4cgsr5y8h2s3d6f7rzm5tvz5zqcz7ak55gmkv76pgu5qsuyq0k7"
		credits  = "aleo1lqmly7ez2k48ajf5hs92ulphaqr05qm4n8qwzj8v0yprmasgpqgsez59gg"
	)
	node := deployed(`program token_registry.aleo;
		struct Owner: account as address; token_id as field;
		mapping approvals: key as field.public; value as u64.public;
		mapping held: key as address.public; value as u64.public;
		function approve: finalize approve: input r0 as address.public; input r1 as field.public;
			cast r0 r1 into r2 as Owner; hash.bhp256 r2 into r3 as field; set 5u64 into approvals[r3];
			set 6u64 into held[token_registry.aleo];`)
	node.Mine(sim.Tx{Writes: []sim.Write{{Program: "token_registry.aleo", Mapping: "held", Key: credits, Value: "7u64"}}})
	tx := executing(sim.Call{Program: "token_registry.aleo", Function: "approve", Finalize: []string{holder, "7field"}})
	tx.Writes = []sim.Write{
		{Program: "token_registry.aleo", Mapping: "approvals", Key: hash + "field", Value: "5u64"},
		{Program: "token_registry.aleo", Mapping: "held", Key: registry, Value: "6u64"},
	}
	node.Mine(tx)
	p := project(t, node, sources+`
streams:
  approvals: {source: aleo, state: {program: token_registry.aleo, name: approvals}}
  held: {source: aleo, start: 3, state: {program: token_registry.aleo, name: held, keys: [credits.aleo]}}
`)
	if said := p.MustRun("check").Stderr; strings.Contains(said, "computed on chain") {
		t.Errorf("check said %s", said)
	}
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT key, data FROM approvals", hash+"|5")
	wantRows(t, p, "SELECT key, data FROM held ORDER BY data", registry+"|6", credits+"|7")
	p.MustRun("verify", "approvals")
}

func staking(function, validator, delegated string, arguments ...string) sim.Tx {
	tx := executing(sim.Call{Program: "credits.aleo", Function: function, Finalize: arguments})
	tx.Writes = []sim.Write{{Program: "credits.aleo", Mapping: "delegated", Key: validator, Value: delegated}}
	return tx
}

func TestAKnownRowFollowsAWriteThatDoesNotNameItsKey(t *testing.T) {
	staker, validator := sim.Address(1), sim.Address(2)
	node := sim.NewNode(1)
	node.Mine(staking("bond_public", validator, "100u64", staker, validator, staker, "100u64"))
	p := project(t, node, sources+"streams:\n  m: {source: aleo, state: {program: credits.aleo, name: delegated}}")
	p.MustRun("run", "--once")
	node.Mine(staking("unbond_public", validator, "60u64", staker, staker, "40u64"))
	p.MustRun("run", "--once")
	wantRows(t, p, selectAll, validator+"|60|2")
	p.MustRun("verify", "m")

	// Format 1 stored no hashes of keys.
	p.Rows("DELETE FROM public_indexerd.key_hashes")
	node.Mine(staking("unbond_public", validator, "", staker, staker, "60u64"))
	p.MustRun("run", "--once")
	wantRows(t, p, selectAll)
}

func awaitUntraced(t *testing.T, daemon *testkit.Process, head, want int64) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(want, " untraced keys"), func() bool {
		s := daemon.Stream("m")
		return s.CheckpointHeight == head && s.Counters.Untraced == want
	})
}

// hidden writes a key that its call does not show.
func hidden(key, value string) sim.Tx {
	tx := writing("mix", "0u8", "")
	tx.Writes[0].Key, tx.Writes[0].Value = key, value
	return tx
}

func TestEachKeyIsARowOrIsCounted(t *testing.T) {
	for seed := range uint64(3) {
		r := rand.New(rand.NewPCG(seed, 0))
		node := deployed(program("u8") + hashing)
		p := project(t, node, fmt.Sprintf(mappingM, ""))
		shown := map[string]bool{}
		for range 5 {
			for range 1 + r.IntN(25) {
				key, value := fmt.Sprint(r.IntN(20), "u8"), fmt.Sprint(r.IntN(1000), "u64")
				if r.IntN(3) == 0 {
					value = ""
				}
				if r.IntN(5) == 0 {
					shown[key] = true
					node.Mine(writing("put", key, value))
				} else {
					node.Mine(hidden(key, value))
				}
				node.Skip(r.Int64N(200))
			}
			p.MustRun("run", "--once")
			all := entries(node, "a.aleo", "m")
			rows := slices.DeleteFunc(slices.Clone(all), func(entry string) bool { return !shown[strings.Split(entry, "=")[0]] })
			wantRows(t, p, sorted("key || 'u8=' || data || 'u64'", "m"), rows...)
			wantRows(t, p, "SELECT untraced FROM public_indexerd.heights", fmt.Sprint(len(all)-len(rows)))
		}
		if differences := p.Run("verify", "m").Stdout; differences != "" && !strings.Contains(differences, "as the node has it") {
			t.Errorf("seed %d: verify said %s", seed, differences)
		}
	}
}

func TestRepairCountsWhatFormat1DidNot(t *testing.T) {
	node := deployed(program("u8") + hashing)
	node.Mine(hidden("1u8", "1u64"))
	p := project(t, node, fmt.Sprintf(mappingM, ""))
	p.MustRun("run", "--once")
	p.Rows("DELETE FROM public_indexerd.untraced")
	if said := p.Run("verify", "m", "--repair").Stdout; !strings.Contains(said, "1 are not counted") {
		t.Errorf("verify said %s", said)
	}
	wantRows(t, p, "SELECT untraced FROM public_indexerd.heights", "1")
}

func TestAnUntracedKeyMakesTheTableSaySo(t *testing.T) {
	node := deployed(program("u8") + hashing)
	node.Mine(hidden("1u8", "1u64"), hidden("2u8", "1u64"), hidden("3u8", "1u64"), hidden("4u8", "1u64"))
	node.Mine(hidden("4u8", ""))
	p := project(t, node, fmt.Sprintf(mappingM, ""))
	p.MustRun("run", "--once")
	for _, args := range [][]string{{"verify", "m"}, {"verify", "m", "--repair"}} {
		if got := p.Run(args...); got.Code != 1 || !strings.Contains(got.Stderr, "m is incomplete: the chain has 3 keys") {
			t.Errorf("%s gave %+v", args, got)
		}
	}

	daemon := p.Start()
	awaitUntraced(t, daemon, node.Mine(hidden("1u8", "2u64")), 3)
	if got := p.MustRun("status").Stdout; !strings.Contains(got, "incomplete") {
		t.Errorf("status said %s", got)
	}
	if got := daemon.Query("{_meta {untraced}}"); !strings.Contains(got, `"untraced":"3"`) {
		t.Errorf("_meta is %s", got)
	}
	awaitUntraced(t, daemon, node.Mine(hidden("2u8", "")), 2)
	awaitUntraced(t, daemon, node.Mine(writing("put", "1u8", "7u64")), 1)
	daemon.Stop()

	node.SetFaults(sim.Faults{Listing: true})
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT key, data FROM m ORDER BY 1", "1|7", "3|1")
	p.MustRun("verify", "m")
}

func TestAListingSeedsTheTableAndItsAbsenceDeletesNothing(t *testing.T) {
	node := deployed(program("K"))
	early, late := sim.Struct("id", "1u64", "side", "true"), sim.Struct("id", "2u64", "side", "true")
	node.Mine(writing("put", early, "1u64"), writing("put", late, "1u64"))
	node.Skip(5)
	node.Mine(writing("put", late, "2u64"))
	node.SetFaults(sim.Faults{Listing: true})
	p := project(t, node, strings.Replace(fmt.Sprintf(mappingM, ""), "source: aleo,", "source: aleo, start: 5,", 1))
	p.MustRun("run", "--once")
	const rows = "SELECT key->>'id', data, _height FROM m ORDER BY 1"
	wantRows(t, p, rows, "1|1|5", "2|2|8")

	node.SetFaults(sim.Faults{})
	p.MustRun("verify", "m", "--repair")
	wantRows(t, p, rows, "1|1|5", "2|2|8")
}
