package abi

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/value"
)

func mustParseFunction(t *testing.T, text string) *Function {
	t.Helper()
	f, err := ParseFunction(text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestACallIsEncodedAsInSoliditysSpecification(t *testing.T) {
	f := mustParseFunction(t, "function sam(bytes memory name, bool, uint[] calldata) public pure")
	arguments, err := value.ParseJSON([]byte(`["0x64617665", true, [1, 2, 3]]`))
	if err != nil {
		t.Fatal(err)
	}
	got, err := f.EncodeCall(arguments.Items())
	want := fmt.Sprintf("a5643bf2%064x%064x%064x%064x64617665%056x%064x%064x%064x%064x", 0x60, 1, 0xa0, 4, 0, 3, 1, 2, 3)
	if err != nil || hex.EncodeToString(got) != want {
		t.Errorf("got %x, %v", got, err)
	}
}

func TestEncodedArgumentsDecodeAsResults(t *testing.T) {
	const types = "((string s, int8[2] n)[] a, string[2] b, bytes3 c, uint8[][] d)"
	const text = `{"a":[{"s":"é","n":[-1,2]},{"s":"","n":[0,-128]}],"b":["x","01234567890123456789012345678901"],"c":"0x0a0b0c","d":[[],[7]]}`
	f := mustParseFunction(t, "echo"+types+" returns "+types)
	arguments, err := value.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	call, err := f.EncodeCall(arguments.Items())
	if err != nil {
		t.Fatal(err)
	}
	got, err := f.DecodeResult(call[SelectorSize:])
	if err != nil || got.String() != text {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAWordIsReadAsAString(t *testing.T) {
	word := Word{'M', 'K', 'R'}
	got, err := mustParseFunction(t, "symbol() returns (string)").DecodeResult(word[:])
	if err != nil || got.String() != "MKR" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestFindFunction(t *testing.T) {
	const file = `{"abi": [{"type": "event", "name": "Sent"}, {"name": "old"}, "function send(address) returns (bool)",
		{"type": "function", "name": "send", "inputs": [{"type": "uint256"}]}]}`
	for wanted, want := range map[string]string{
		"old":           "old()",
		"send(uint)":    "send(uint256)",
		"send(address)": "send(address)",
		"send":          "say which send is meant: send(address) or send(uint256)",
		"send(bool)":    "say which send is meant",
		"Sent":          `the ABI has no function "Sent"`,
	} {
		f, err := FindFunction([]byte(file), wanted)
		got := fmt.Sprint(err)
		if err == nil {
			got = f.Signature
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s", wanted, got)
		}
	}
}
