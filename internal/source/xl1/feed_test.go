package xl1

import (
	"fmt"
	"strings"
	"testing"
	"time"

	sim "github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, stream := range []string{moves, transfers} {
		t.Run(stream, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.keys = "page_size: 7"
			for n := range 40 {
				r.Mine(sim.Transaction{From: alice, OffChain: []string{move(n)}, Withheld: []string{move(-1)}})
			}
			conformance.Test(t, Driver, r.config(stream))
		})
	}
}

func TestPayloads(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	forged := `{"schema":"com.example.move","game":"\ud800\u0000","n":9007199254740993,"from":"` + alice + `"}`
	r.Mine(
		sim.Transaction{From: alice, OffChain: []string{move(1), `{"schema":"com.example.chat"}`, move(1)}, Withheld: []string{move(2)}},
		sim.Transaction{From: bob, OffChain: []string{forged, `{"schema":"com.example.move","game":7}`}},
	)
	f := r.open(moves)
	batch := r.fetch(f, 0, 0)
	expect(t, rows(f, batch.Records, "from", "position", "data.n", "transaction.fees.gasLimit"),
		alice+"|0|1|256", alice+"|2|1|256", "pending",
		bob+"|0|9007199254740992|256", // the hash covers only a float64
		"invalid by its JSON Schema: at '': missing property 'n'; at '/game': got number, want string")
	if record, _ := f.Decode(batch.Records[4]); len(record.Tx) != hashDigits {
		t.Errorf("an invalid record has the transaction %q", record.Tx)
	}
	if got := r.Requests("get"); got != 4 {
		t.Errorf("%d reads of the datalake for four different moves", got)
	}

	f = r.open("events: {schema: com.example.move, from: 0x" + strings.ToUpper(bob) + "}")
	expect(t, rows(f, r.fetch(f, 0, 0).Records, "from", "position"), bob+"|0", bob+"|1")
	if got := r.Requests("blockViewer_blocksByNumber"); got != 1 {
		t.Errorf("two streams read the block %d times", got)
	}
}

func TestAWitnessThatASenderMadeUpIsNoTransaction(t *testing.T) {
	t.Parallel()
	witness := func(fields string) string {
		return `{"schema":"network.xyo.boundwitness","payload_hashes":["` + sim.Hash(move(1)) + `"],"payload_schemas":["com.example.move"],` + fields + "}"
	}
	r := newRig(t)
	r.Mine(sim.Transaction{From: alice, OffChain: []string{move(1)}, OnChain: []string{
		witness(`"from":5`),
		witness(`"from":"` + bob + `","fees":{}`),
		witness(`"from":"` + bob + `","fees":{},"chain":"","nbf":0.5,"exp":1`),
	}})
	f := r.open(moves)
	expect(t, rows(f, r.fetch(f, 0, 0).Records, "from"), alice)
}

func TestPayloadsOnChain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Mine(sim.Transaction{From: alice, OnChain: []string{`{"schema":"network.xyo.time","epoch":5,"note":"\udc00"}`}})
	f := r.open("events: {schema: network.xyo.time}")
	batch := r.fetch(f, 0, 0)
	expect(t, rows(f, batch.Records, "from", "data.epoch"), alice+"|5", fmt.Sprint("|", sim.Epoch))
	if got := batch.Records[0].Time; !got.Equal(time.UnixMilli(sim.Epoch)) || r.Requests("get") > 0 {
		t.Errorf("the block's time is %s, after %d reads of the datalake", got, r.Requests("get"))
	}
	f = r.open("events: {schema: network.xyo.boundwitness}")
	expect(t, rows(f, r.fetch(f, 0, 0).Records, "from", "data.payload_schemas"), alice+`|["network.xyo.time"]`)
}

func TestTransfers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	twice := sim.Transfer(alice, map[string]string{bob: "01"}, 1)
	r.Mine(sim.Transaction{
		From: alice,
		OnChain: []string{
			twice, twice,
			`{"schema":"network.xyo.transfer","from":"` + alice + `","context":{"memo":"hi"},"transfers":{"0xB0B":"0xA00","` + bob + `":"` + strings.Repeat("f", 32) + `"}}`,
			`{"schema":"network.xyo.transfer","from":"` + alice + `","transfers":{"a":"-1","b":5,"z":"01"}}`,
			`{"schema":"network.xyo.transfer","from":[]}`,
		},
		OffChain: []string{sim.Transfer(alice, map[string]string{bob: "77"}, 2)},
	})
	f := r.open(transfers)
	expect(t, rows(f, r.fetch(f, 0, 0).Records, "data.from", "data.to", "data.amount", "transaction.from", "context.memo"),
		alice+"|"+sim.Zero+"|10||",
		alice+"|"+bob+"|1|"+alice+"|",
		alice+"|"+bob+"|340282366920938463463374607431768211455|"+alice+"|hi",
		alice+"|"+bob+"|2560|"+alice+"|hi",
		`the amount "-1" is not a number in hex`,
		"the amount is not a string of hex digits",
		"the transfer's sender or recipient is not an address",
		"the transfer lacks its sender or its recipients",
		sim.Zero+"|"+sim.Producer+"|1000||")
}

func TestBadAnswersAreNotBelieved(t *testing.T) {
	t.Parallel()
	replace := func(from, to string) func(string) string {
		return func(answer string) string { return strings.ReplaceAll(answer, from, to) }
	}
	for want, rewrite := range map[string]func(string) string{
		"the header does not match its hash": replace(`"block":1`, `"block":1,"extra":0`),
		"block 0: 1 of its payloads":         replace(`"03e8"`, `"03e9"`),
		"block 1: 1 of its payloads":         replace(`"nbf":1`, `"nbf":0`),
		"gave 0 of the 2 blocks":             func(string) string { return `{"id":1,"result":null}` },
		"EOF":                                func(answer string) string { return answer[:len(answer)/2] },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.Mine()
			r.Mine(sim.Transaction{From: alice})
			f := r.open(transfers)
			_, err := r.chain.Head(t.Context())
			must(t, err)
			r.SetFaults(sim.Faults{Rewrite: rewrite})
			_, err = f.Fetch(t.Context(), source.Request{To: 1, Final: true})
			expectError(t, err, want)
			r.SetFaults(sim.Faults{})
			expect(t, rows(f, r.fetch(f, 0, 1).Records, "data.amount"), "1000", "10", "1000")
		})
	}
}

func TestBlocksMustLink(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Mine()
	header := `{"schema":"network.xyo.boundwitness","block":1,"previous":"` + strings.Repeat("0", hashDigits) + `"`
	must(t, r.Append(fmt.Appendf(nil, `[%s,"_hash":%q},[]]`, header, sim.Hash(header+"}"))))
	_, err := r.open(transfers).Fetch(t.Context(), source.Request{To: 1})
	expectError(t, err, "block 1 does not link")
}

func TestCheck(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Mine()
	r.Mine()
	f := r.open(transfers)
	seal := r.fetch(f, 0, 1).Seal
	verdictIs := func(want source.Verdict) {
		t.Helper()
		if got, err := f.Check(t.Context(), seal); got != want || err != nil {
			t.Errorf("verdict = %d, %v, want %d", got, err, want)
		}
	}
	verdictIs(source.Stands)
	r.fetch(f, 0, 1)
	r.Rewind(0)
	verdictIs(source.Unknown)
	replaced := r.Mine()
	verdictIs(source.Forked)
	if got := r.fetch(f, 0, 1).Seal.Hash; got != replaced {
		t.Errorf("the replaced block %s is still served", got)
	}
}

func TestAnotherChainIsReadAfresh(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	f := r.open(transfers)
	for range 2 {
		r.Rewind(-1)
		genesis := r.Mine()
		identity, err := r.chain.Identity(t.Context())
		must(t, err)
		expect(t, []string{identity, r.fetch(f, 0, 0).Seal.Hash}, "xl1:"+genesis, genesis)
	}
}

func TestStartAfterAHash(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Mine()
	hash := r.Mine()
	if got := r.open(transfers + ", start: 0x" + strings.ToUpper(hash)).Info().Start; got != 2 {
		t.Errorf("start = %d, want the block after block 1", got)
	}
	_, err := r.tryOpen(transfers + ", start: " + strings.Repeat("ab", 32))
	if expectError(t, err, "no block with the hash"); !source.Classify(err).Permanent {
		t.Error("an unknown hash would be retried")
	}
}

func TestChainID(t *testing.T) {
	t.Parallel()
	for id, refused := range map[string]bool{sim.ChainID: false, alice: true} {
		r := newRig(t)
		r.keys = "chain_id: " + id
		r.Mine()
		if _, err := r.open(transfers).chain.Head(t.Context()); source.Classify(err).Permanent != refused {
			t.Errorf("chain_id %s: %v", id, err)
		}
	}
}

func TestConfigMistakes(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct{ keys, stream string }{
		"page_size: an XL1 node gives at most 100": {"page_size: 101", transfers},
		"datalake: a URL must begin":               {"datalake: lake.example", transfers},
		"chain_id: a chain id has 40":              {"chain_id: 1", transfers},
		"has no state":                             {"", "state: {schema: a.b}"},
		"schema: a schema name is":                 {"", "events: {schema: Com.Example}"},
		`from: "bob" is not an address`:            {"", "events: {schema: a.b, from: bob}"},
		"at least one sender":                      {"", "events: {schema: a.b, from: []}"},
		"remove json_schema":                       {"", "events: {schema: network.xyo.transfer, json_schema: x.json}"},
		`did you mean "move.schema.json"`:          {"", "events: {schema: a.b, json_schema: testdata/moves.schema.json}"},
		"or a block hash of 64":                    {"", transfers + ", start: abc"},
	} {
		r := newRig(t)
		r.keys = c.keys
		_, err := r.tryOpen(c.stream)
		expectError(t, err, want)
	}
}

func FuzzDecode(f *testing.F) {
	r := newRig(f)
	r.Mine(sim.Transaction{From: alice, OffChain: []string{move(1)}})
	feeds := []*feed{r.open(moves), r.open(transfers)}
	for _, feed := range feeds {
		f.Add(r.fetch(feed, 0, 0).Records[0].Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, feed := range feeds {
			if record, err := feed.Decode(source.Raw{Data: data}); err == nil && record.Value.Field("data").IsNull() {
				t.Fatalf("%q gave a record without data", data)
			}
		}
	})
}

func TestNoNumberAboveTheHeadIsAskedFor(t *testing.T) {
	r := newRig(t)
	r.Mine()
	f := r.open(transfers)
	_, err := f.Fetch(t.Context(), source.Request{From: 1, To: 1, Final: true})
	expectError(t, err, "block 1: the block is above the node's head, which is 0")
	verdict, err := f.Check(t.Context(), source.Seal{Height: 2, Hash: "ff"})
	must(t, err)
	if asked := r.Requests("blockViewer_blocksByNumber"); asked != 0 || verdict != source.Unknown {
		t.Errorf("the verdict is %v, after %d questions by number", verdict, asked)
	}
}

func TestBlocksAreReadAlthoughTheNodeRepeatsItsRefusalOfTheirNumbers(t *testing.T) {
	r := newRig(t)
	hashes := []string{r.Mine()}
	f := r.open(transfers)
	for _, early := range []int{1, 99, 150, 199, 299, 399, 449} {
		expectError(t, testkit.TryRPC(t, r.url, "blockViewer_blocksByNumber", nil, early, 1), "greater than head")
	}
	for len(hashes) < 450 {
		hashes = append(hashes, r.Mine())
	}
	for from := int64(0); from < 450; from += maxPage {
		to := min(from+maxPage, 450) - 1
		batch := r.fetch(f, from, to)
		if batch.Seal.Hash != hashes[to] || int64(len(batch.Records)) != to-from+1 {
			t.Errorf("the blocks from %d have %d rewards, and end in %v", from, len(batch.Records), batch.Seal)
		}
	}
}
