package aleo

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/testkit"
)

type sdkValue struct {
	Printed string            `json:"printed"`
	Hashes  map[string]string `json:"hashes"`
}

type sdkProgram struct {
	Printed   string   `json:"printed"`
	Functions []string `json:"functions"`
	Mappings  []string `json:"mappings"`
}

type sdkAnswers struct {
	Values   []*sdkValue  `json:"values"` // nil for a value that the SDK refuses
	Programs []sdkProgram `json:"programs"`
	Credits  sdkProgram   `json:"credits"`
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func askSDK(t *testing.T, values, programs []string) (answers sdkAnswers) {
	questions, err := json.Marshal(map[string][]string{"values": values, "programs": programs})
	noError(t, err)
	sdk, file := testkit.NodeModule(t, "@provablehq/sdk/dist/testnet/node.js"), filepath.Join(t.TempDir(), "answers.json")
	testkit.RunTool(t, string(questions), "node", "internal/source/aleo/testdata/sdk.mjs", sdk, file)
	text, err := os.ReadFile(file)
	noError(t, err)
	noError(t, json.Unmarshal(text, &answers))
	return answers
}

// randomPlaintext is nearly always valid. Its numbers lie at the edges of their ranges, on either side.
func randomPlaintext(r *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	parts := func(label func(i int) string) string {
		list := make([]string, 1+r.IntN(3))
		for i := range list {
			list[i] = pick("", " ", "\n  ", " /* a */ ") + label(i) + randomPlaintext(r, depth-1)
		}
		return strings.Join(list, ",")
	}
	kinds := 5
	if depth > 0 {
		kinds += 3
	}
	switch r.IntN(kinds) {
	case 0, 1:
		bits := 8 << r.IntN(5)
		edge := new(big.Int).Lsh(big.NewInt(1), uint(bits-1-r.IntN(2)))
		return fmt.Sprintf(pick("%vu%d", "%vi%d", "-%vi%d", "0%v_u%d"), edge.Sub(edge, big.NewInt(r.Int64N(2))), bits)
	case 2:
		return pick("", "-") + strings.Repeat(fmt.Sprint(1+r.IntN(1e9)), 1+r.IntN(10)) + pick("field", "scalar")
	case 3:
		return fmt.Sprintf("%s%d.aleo", pick("p", "token_", "r"), r.IntN(1e6))
	case 4:
		return pick("true", "false", "2group", "-2group", "'name_1'", `"h\u{e9}llo, wörld"`, `"a"`, "aleo1fagxe9lxaxektcnqfz4vpp0f9w7muxvwmrprepus8tve4h9fyyzq80pwu5")
	case 5:
		return "[" + parts(func(int) string { return "" }) + "]"
	}
	return "{" + parts(func(i int) string { return fmt.Sprint(pick("a", "owner_", "Token_Id"), i, pick(":", " : ")) }) + "}"
}

func TestValuesAgainstTheSDK(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	var values []string
	for range 150 {
		text := randomPlaintext(r, 3)
		if strings.Contains(text, `"`) {
			// Nodes print strings unescaped, so we take no comment after one.
			text = strings.ReplaceAll(text, "/* a */", "")
		}
		cut := r.IntN(len(text))
		values = append(values, text, strings.ToValidUTF8(text[:cut]+text[cut+1:], ""))
	}
	accepted := 0
	for i, want := range askSDK(t, values, nil).Values {
		text := values[i]
		got, err := syntax.ParseValue(text)
		if want == nil {
			// Our parser is more lenient about layout. Where the layout is sound, only a number's range can be at fault.
			if undamaged := i%2 == 0; undamaged && err == nil {
				t.Errorf("%q: the SDK refuses it, and we read %s", text, got)
			}
			continue
		}
		accepted++
		printed, printedErr := syntax.ParseValue(want.Printed)
		if err != nil || printedErr != nil || got.String() != printed.String() {
			t.Errorf("%q: got %s, %v; the SDK prints %q, which gives %s, %v", text, got, err, want.Printed, printed, printedErr)
		}
		for opcode, hash := range want.Hashes {
			if got, err := syntax.Hash(opcode, text, "field"); err != nil || got.String()+"field" != hash {
				t.Errorf("%s of %q: got %s, %v; want %s", opcode, text, got, err, hash)
			}
		}
	}
	if accepted < len(values)/3 {
		t.Errorf("the SDK accepted only %d of %d values", accepted, len(values))
	}
}

func parsed(t *testing.T, text string) *syntax.Program {
	p, err := syntax.ParseProgram(text)
	noError(t, err)
	return p
}

func TestProgramsAgainstTheSDK(t *testing.T) {
	market, err := os.ReadFile(filepath.Join(testkit.Root(t), "internal/sim/aleo/money_market.aleo"))
	noError(t, err)
	answers := askSDK(t, nil, []string{string(market)})
	for _, want := range append(answers.Programs, answers.Credits) {
		p := parsed(t, want.Printed)
		var functions, mappings []string
		for _, f := range p.Functions {
			functions = append(functions, fmt.Sprint(f.Name, "/", len(f.Inputs)))
		}
		for _, m := range p.Mappings {
			mappings = append(mappings, fmt.Sprintf("%s: %s to %s", m.Name, m.Key, m.Value))
		}
		if !slices.Equal(functions, want.Functions) || !slices.Equal(mappings, want.Mappings) {
			t.Errorf("%s has %q and %q; the SDK finds %q and %q", p.ID, functions, mappings, want.Functions, want.Mappings)
		}
	}
	// The built-in text may guess at more keys: a validator that unbonds is its own staker.
	builtIn := outline(parsed(t, creditsInterface))
	for _, line := range outline(parsed(t, answers.Credits.Printed)) {
		if !slices.Contains(builtIn, line) {
			t.Errorf("the built-in credits.aleo lacks: %s", line)
		}
	}
}

// outline lists a program's declarations and the keys of its writes.
func outline(p *syntax.Program) (lines []string) {
	for name, members := range p.Structs {
		lines = append(lines, fmt.Sprint(name, members))
	}
	for _, m := range p.Mappings {
		lines = append(lines, fmt.Sprint(*m))
	}
	for _, f := range p.Functions {
		lines = append(lines, fmt.Sprint(f.Name, f.Inputs, f.Outputs, f.Finalize))
		for _, w := range f.Writes {
			lines = append(lines, fmt.Sprint(f.Name, " writes ", w.Mapping, w.Keys))
		}
	}
	return lines
}
