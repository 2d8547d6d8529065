package syntax_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/value"
)

const vault = `import base.aleo; import unused.aleo;
program vault.aleo; // function ghost:

struct Pair: left as address; right as [ [u8; 2u32] ; 3u32 ];
record Note:
    owner as address.private;
mapping m:
    key as Pair.public;
    value as base.aleo/Amount.public;
closure helper:
    input r0 as u8;
    output r0 as u8;
function put :
    input r0 as Pair.public;
    input r1 as u64 /* input r9 as u8.public; */ .private;
    input r2 as unused.aleo/Coin.record;
    input r3 as u8.constant;
    assert.eq "a; function b: [ // {" 'c';
    mul group::GEN 2scalar into r4;
    call.dynamic 'a' 'aleo' 'f' with r1 (as u64.public) into r5 (as dynamic.future);
    output r0.right[0u32] as [u8; 2u32].public;
    output r6 as vault.aleo/put.future;
finalize put:
    input r0 as dynamic.future;
    input r1 as Pair.public;
    input r2 as u8.public;
    input r3 as i8.public;
    set 1u8 into m[r1];
    remove m[ r1.right[2u32] ];
    set r2 into m[false];
    cast r1.left r2 into r4 as Pair;
    set r2 into m[r4];
    set r2 into m[r4.right];
    ternary true r2 7u8 into r5;
    set r2 into m[r5];
    cast r2 into r6 as field;
    set r2 into m[r6];
    cast r3 into r7 as field;
    set r2 into m[r7];
    hash.bhp256 r1 into r8 as field;
    cast r8 r2 into r9 as Pair;
    set r2 into m[r9];
    set r2 into m[block.height];
view peek:
    input r0 as u8.public;
constructor:
    set 0u8 into m[0u8];
`

func mustParse(t *testing.T, text string) *syntax.Program {
	t.Helper()
	p, err := syntax.ParseProgram(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestProgramDeclarations(t *testing.T) {
	for _, text := range []string{vault, strings.ReplaceAll(vault, "\n", "\r\n\r\n")} {
		p := mustParse(t, text)
		f := p.Functions[0]
		var got []string
		for _, parameter := range slices.Concat(f.Inputs, f.Outputs, f.Finalize) {
			got = append(got, fmt.Sprint(parameter.Mode, parameter.Type))
		}
		want := []string{"0 Pair", "1 u64", "2 ", "0 u8", "0 [u8; 2u32]", "3 ", "3 ", "0 Pair", "0 u8", "0 i8"}
		if len(p.Functions) != 1 || !slices.Equal(got, want) {
			t.Errorf("got %d functions, and %q", len(p.Functions), got)
		}
	}
}

func TestResolveLoadsOnlyWhatItNeeds(t *testing.T) {
	p := mustParse(t, vault)
	load := func(id string) (*syntax.Program, error) {
		if id != "base.aleo" {
			return nil, errors.New("loaded " + id)
		}
		return mustParse(t, "program base.aleo; struct Pair: n as u128; struct Amount: pair as Pair;"), nil
	}
	for want, declared := range map[string]syntax.Type{
		"{ left: address, right: [[u8; 2u32]; 3u32] }": p.Mappings[0].Key,
		"{ pair: { n: u128 } }":                        p.Mappings[0].Value,
	} {
		if got, err := p.Resolve(declared, load); err != nil || got.String() != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestResolveRefusesEndlessTypes(t *testing.T) {
	text := "program a.aleo; struct Loop: a as Loop; struct S0: a as u8;"
	for i := range 30 {
		text += fmt.Sprintf("struct S%d: a as S%d; b as S%[2]d;", i+1, i)
	}
	for _, name := range []string{"Loop", "S30", "Absent"} {
		if _, err := mustParse(t, text).Resolve(syntax.Type{Name: name}, nil); err == nil {
			t.Errorf("%s was resolved", name)
		}
	}
}

func TestKeysOfWrites(t *testing.T) {
	p := mustParse(t, vault)
	var got []string
	for _, w := range slices.Concat(p.Functions[0].Writes, p.Constructor.Writes) {
		got = append(got, fmt.Sprint(w.Operand, " ", w.Keys))
	}
	want := []string{
		"r1 [finalize[1]]", "r1.right[2u32] [finalize[1].right[2]]", "false [false]", "r4 [[finalize[1].left finalize[2]]]",
		"r4.right [finalize[2]]", "r5 [finalize[2] 7]", "r6 [finalize[2]]", "r7 []", "r9 [[hash.bhp256[finalize[1]] finalize[2]]]", "block.height []", "0u8 [0]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestProgramErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "not a program in Aleo instructions",
		"program a.aleo {\n}":                   "leo build",
		"program A;":                            `line 1: "A" is not a program id`,
		"program a.aleo;\nfinalize f:":          "line 2: finalize f does not follow",
		"program a.aleo;\nstruct S:\na as [u8;": `line 3: expected "]"`,
		"program a.aleo;\n/* open":              "line 2: expected a comment that ends",
		"program a.aleo; function f: input r0 as [u8; 0u32].public;": "is not a type",
	} {
		if _, err := syntax.ParseProgram(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParseProgram(f *testing.F) {
	f.Add(vault)
	doubling := "program a.aleo; constructor: cast 1u8 into r0 as S;"
	for i := range 100 {
		doubling += fmt.Sprintf("cast r%d r%[1]d into r%d as S; remove m[r%[2]d];", i, i+1)
	}
	f.Add(doubling)
	f.Fuzz(func(t *testing.T, text string) {
		var p *syntax.Program
		frugally(t, text, func() { p, _ = syntax.ParseProgram(text) })
		if p == nil {
			return
		}
		for _, m := range p.Mappings {
			key, err := p.Resolve(m.Key, func(string) (*syntax.Program, error) { return p, nil })
			if err != nil {
				continue
			}
			key.Shape()
			if text, err := key.Format(value.Value{}); err == nil {
				t.Errorf("null passed for the key %s", text)
			}
		}
	})
}
