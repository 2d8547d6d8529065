package abi_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/value"
)

func compile(signature string) (*abi.Event, error) {
	declaration, err := abi.ParseSignature(signature)
	if err != nil {
		return nil, err
	}
	return declaration.Compile()
}

func mustCompile(t testing.TB, signature string) *abi.Event {
	t.Helper()
	event, err := compile(signature)
	if err != nil {
		t.Fatalf("%s: %v", signature, err)
	}
	return event
}

func wantError(t *testing.T, input string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80s: error = %v, want %q", input, err, want)
	}
}

func TestSignatures(t *testing.T) {
	for text, want := range map[string]string{
		"event Transfer( address indexed from,address payable indexed to , uint value );": "Transfer(address indexed from, address indexed to, uint256 value)",
		"Paused()":                               "Paused()",
		"E(int, byte indexed, fixed) anonymous":  "E(int256 arg0, bytes1 indexed arg1, fixed128x18 arg2) anonymous",
		"E(tuple(uint8 k, string)[2] [ ] d)":     "E((uint8 k, string arg1)[2][] d)",
		"E(bool arg1, bool, bool a, function a)": "E(bool arg1, bool arg1_1, bool a, function a_3)",
	} {
		if got := mustCompile(t, text).String(); got != want || mustCompile(t, got).String() != got {
			t.Errorf("%s reads as %s, want %s", text, got, want)
		}
	}
	const transfer = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
	if topic := mustCompile(t, "Transfer(address indexed from, address indexed to, uint value)").Topic; abi.Hex(topic[:]) != transfer {
		t.Errorf("the topic of Transfer is %x", topic)
	}
}

func TestBadSignatures(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "the event's name",
		"Transfer":         `expected "("`,
		"E(uint a b)":      `found "b"`,
		"E(uint,)":         "expected a type",
		"E() x":            "expected the end",
		"E(uint7)":         "not an ABI type",
		"E(bytes33)":       "not an ABI type",
		"E(uint8x1)":       "not an ABI type",
		"E(IERC20 token)":  "a contract as address",
		"E(())":            "needs components",
		"E(uint[0])":       "not an array's length",
		"E(uint[9999999])": "more than 256 MiB",
		"E(bool indexed, bool indexed, bool indexed, bool indexed)": "too many indexed",
		"E" + strings.Repeat("(", 1e5):                              "nested",
		"E(bool" + strings.Repeat("[]", 1e5) + ")":                  "nested",
	} {
		_, err := compile(text)
		wantError(t, text, err, want)
	}
}

func TestFilesAsToolsWriteThem(t *testing.T) {
	const entries = `[{"type":"function","name":"f","inputs":[{"type":"Lib.Enum"}]},` + "\r\n" +
		`{"type":"event","name":"E","inputs":[{"name":"p","type":"tuple[]","indexed":true,"components":[{"name":"a","type":"bool"}]}]}]`
	for _, text := range []string{
		entries,
		` {"bytecode":"0x","abi":` + entries + "}\n",
		`{"output":{"abi":` + entries + `}}`,
		`{"status":"1","result":` + strconv.Quote(entries) + `}`,
		`["function f()", "event E((bool a)[] indexed p)"]`,
	} {
		declarations, err := abi.Parse([]byte(text))
		if err != nil || len(declarations) != 1 {
			t.Fatalf("%s: %v, %v", text, declarations, err)
		}
		if event, err := declarations[0].Compile(); err != nil || event.String() != "E((bool a)[] indexed p)" {
			t.Errorf("%s: %v, %v", text, event, err)
		}
	}
	for text, want := range map[string]string{
		``: "neither", `{"a":1}`: "neither", `[{"type":"event"`: "not valid JSON", `[]`: "proxy", `["event ("]`: "entry 1",
	} {
		_, err := abi.Parse([]byte(text))
		wantError(t, text, err, want)
	}
}

func TestShapes(t *testing.T) {
	event := mustCompile(t, "E(uint24, int32, uint32, int64, uint64, ufixed8x1, address, bytes32, bytes4, string, string indexed, bool[])")
	var kinds []string
	for _, field := range event.Shape().Fields {
		kinds = append(kinds, field.Type.Kind.String())
	}
	if got, want := strings.Join(kinds, " "), "integer integer bigint bigint numeric numeric id id bytes text id list"; got != want {
		t.Errorf("kinds = %s, want %s", got, want)
	}
}

// words spells data as right-aligned words.
func words(t testing.TB, text string) []byte {
	t.Helper()
	var data []byte
	for _, digits := range strings.Fields(text) {
		var word abi.Word
		if err := abi.ParseHex(word[:], "0x"+strings.Repeat("0", 64-len(digits))+digits); err != nil {
			t.Fatal(err)
		}
		data = append(data, word[:]...)
	}
	return data
}

func TestBadLogs(t *testing.T) {
	for _, c := range []struct{ signature, data, want string }{
		{"E(uint a, uint b)", "1", "needs 64 bytes"},
		{"E(uint8 a)", "100", "not a valid uint8"},
		{"E(int8 a)", "80", "not a valid int8"},
		{"E(bool a)", "2", "not a valid bool"},
		{"E(bytes1 a)", "1", "not a valid bytes1"},
		{"E(address a)", "1" + strings.Repeat("0", 40), "not a valid address"},
		{"E(string a)", "40 0", "outside"},
		{"E(string a)", "20 21 0", "outside"},
		{"E(uint[] a)", "20 ffffffffffffffff", "outside"},
		{"E(string[1000000] a)", "20 0", "outside"},
		{"E(uint[][] a)", "20 14" + strings.Repeat(" 280", 20) + " 14" + strings.Repeat(" 0", 20), "too many times"},
	} {
		event := mustCompile(t, c.signature)
		_, err := event.Decode(event.Topic[:], words(t, c.data))
		wantError(t, c.signature, err, c.want)
	}
}

func TestOtherLayoutsAreOtherEvents(t *testing.T) {
	named, anonymous := mustCompile(t, "E(uint indexed a, uint b)"), mustCompile(t, "E(uint indexed a, uint b) anonymous")
	topic := abi.Hex(named.Topic[:])[2:]
	for _, c := range []struct {
		event        *abi.Event
		topics, data string
		other        bool
	}{
		{named, topic + " 1", "2", false},
		{named, topic + " 1", "2 3", false},
		{named, topic + " 1 2", "", true},
		{named, "7 1", "2", true},
		{named, "", "", true},
		{anonymous, "1", "2", false},
		{anonymous, "1", "2 3", true},
		{anonymous, "1", "", true},
	} {
		got, err := c.event.Decode(words(t, c.topics), words(t, c.data))
		if errors.Is(err, abi.ErrOtherEvent) != c.other || !c.other && got.String() != `{"a":"1","b":"2"}` {
			t.Errorf("%s with topics %q and data %q: %v, %v", c.event, c.topics, c.data, got, err)
		}
	}
}

func TestTopicOf(t *testing.T) {
	abc := abi.Keccak([]byte("abc"))
	for _, c := range []struct{ kind, text, want string }{
		{"address", "0X" + strings.Repeat("aB", 20), "0x" + strings.Repeat("ab", 20)},
		{"int24", "-8388608", "-8388608"},
		{"uint", "0x" + strings.Repeat("f", 64), "115792089237316195423570985008687907853269984665640564039457584007913129639935"},
		{"fixed16x2", "-1.5", "-1.50"},
		{"bool", "True", "true"},
		{"bytes2", "0xBEEF", "0xbeef"},
		{"string", "abc", abi.Hex(abc[:])},
		{"bytes", "0x616263", abi.Hex(abc[:])},
		{"uint[]", abi.Hex(abc[:]), abi.Hex(abc[:])},
		{"uint8", "256", ""}, {"uint", "-1", ""}, {"int8", "128", ""}, {"int", "0x8" + strings.Repeat("0", 63), ""},
		{"uint", "1.5", ""}, {"address", "0x12", ""}, {"bool", "yes", ""}, {"bytes", "0x1", ""}, {"uint[]", "1", ""},
	} {
		event := mustCompile(t, "E("+c.kind+" indexed x) anonymous")
		var got value.Value
		_, topic, err := event.TopicOf("x", c.text)
		if err == nil {
			got, _ = event.Decode(topic[:], nil)
		}
		if (err != nil) != (c.want == "") || got.Field("x").String() != c.want {
			t.Errorf("%s %s: %v, %v; want %q", c.kind, c.text, got, err, c.want)
		}
	}
}
