package syntax_test

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/value"
)

func TestVectorsOfTheRealHashes(t *testing.T) {
	text, err := os.ReadFile(testkit.Shared(t, "data/aleo/bhp256.jsonl"))
	if err != nil || len(text) == 0 {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		var vector struct{ Name, Kind, Input, Program, Mapping, Expected string }
		if err := json.Unmarshal(line, &vector, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Fatal(err)
		}
		var got string
		var v value.Value
		switch vector.Kind {
		case "hash":
			v, err = syntax.Hash("hash.bhp256", vector.Input, "field")
			got = v.String() + "field"
		case "program_address":
			v, err = syntax.ParseValue(vector.Input)
			got = v.String()
		case "key_id":
			got, err = syntax.MappingName{Program: vector.Program, Mapping: vector.Mapping}.KeyID(vector.Input)
		}
		if err != nil || got != vector.Expected {
			t.Errorf("%s: got %s, %v; want %s", vector.Name, got, err, vector.Expected)
		}
	}
}

func TestAHashKeepsItsLowBitsInAnInteger(t *testing.T) {
	// As a field, the hash of 1u8 is 826971438267641450602195065517362179917426805021946277008105613538807734135.
	for as, want := range map[string]string{"u8": "119", "i16": "24439", "i64": "3454866567133355895", "i128": "-2477413287107574232469366580015571081"} {
		if got, err := syntax.Hash("hash.bhp256", "1u8", as); err != nil || got.String() != want {
			t.Errorf("as %s: got %s, %v; want %s", as, got, err, want)
		}
	}
}

func TestHashedKeysFollowTheTypesOfWhatTheyHash(t *testing.T) {
	p := mustParse(t, `program a.aleo;
		struct Approval: approver as address; limits as [u16; 2u32];
		function f: finalize f:
			input r0 as Approval.public; input r1 as u8.public;
			hash.bhp256 r0 into r2 as field; remove m[r2];
			hash.bhp1024 r0.limits[1u32] into r3 as u64; remove m[r3];
			cast r1 into r4 as u32; hash.bhp256.raw r4 into r5 as address; remove m[r5];
			cast r1 r2x.aleo into r6 as base.aleo/Owner; hash.bhp256 r6 into r7 as group; remove m[r7];
			hash.psd2 r1 into r8 as field; remove m[r8];`)
	const approval = "{ approver: " + zeroAddress + ", limits: [1u16, 2u16] }"
	call, err := syntax.ParseValue("{ finalize: [" + approval + ", 7u8] }")
	if err != nil {
		t.Fatal(err)
	}
	load := func(string) (*syntax.Program, error) {
		return syntax.ParseProgram("program base.aleo; struct Owner: id as u8; account as address;")
	}
	var got, want []string
	for _, w := range p.Functions[0].Writes {
		for _, key := range w.Keys {
			resolved, unresolved := key.Resolve(p, load)
			v, err := resolved.From(call)
			if err := errors.Join(unresolved, err); err != nil {
				t.Fatal(w.Operand, err)
			}
			got = append(got, v.String())
		}
	}
	for _, c := range [][3]string{
		{"hash.bhp256", approval, "field"}, {"hash.bhp1024", "2u16", "u64"},
		{"hash.bhp256.raw", "7u32", "address"}, {"hash.bhp256", "{ id: 7u8, account: r2x.aleo }", "group"},
	} {
		v, err := syntax.Hash(c[0], c[1], c[2])
		if err != nil {
			t.Fatal(err)
		}
		want = append(want, v.String())
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func BenchmarkKeyID(b *testing.B) {
	for b.Loop() {
		if _, err := (syntax.MappingName{Program: "credits.aleo", Mapping: "account"}).KeyID(zeroAddress); err != nil {
			b.Fatal(err)
		}
	}
}
