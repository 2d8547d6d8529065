package syntax_test

import (
	"bytes"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/value"
)

const zeroAddress = "aleo1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq3ljyzc"

var validValues = map[string]string{
	"4294967295u32":                         `4294967295`,
	"-2147483648i32":                        `-2147483648`,
	"1u64":                                  `"1"`,
	"-0i8":                                  `0`,
	"9223372036854775808u64":                `"9223372036854775808"`,
	"-9223372036854775809i128":              `"-9223372036854775809"`,
	"0_1_u8":                                `1`,
	"-0field":                               `"0"`,
	"-2scalar":                              `"2111115437357092606062206234695386632838870926408408195193685246394721360381"`,
	"credits.aleo":                          `"aleo1lqmly7ez2k48ajf5hs92ulphaqr05qm4n8qwzj8v0yprmasgpqgsez59gg"`,
	"'u8'":                                  `"u8"`,
	"\"a\x00b\"":                            "\"a\uFFFD00b\"",
	`"\u{e9}\b"`:                            `"é\b"`,
	`"` + strings.Repeat("x", 255) + `"`:    `"` + strings.Repeat("x", 255) + `"`,
	zeroAddress[:9] + "_" + zeroAddress[9:]: `"` + zeroAddress + `"`,
	"/**/{a:[true,false]// x\n}":            `{"a":[true,false]}`,
	"{ program_id: 1u8 }":                   `{"program_id":1}`,
	"{ owner: " + zeroAddress + `.private, s: "x".public, _nonce: 0group.public, }`:                    `{"owner":"` + zeroAddress + `","s":"x","_nonce":"0"}`,
	"{program_id:a.aleo,function_name:f,arguments:[{program_id:b.aleo,function_name:g,arguments:[]}]}": `{"program_id":"a.aleo","function_name":"f","arguments":[{"program_id":"b.aleo","function_name":"g","arguments":[]}]}`,
	"{ _program_name: 1field, _program_network: 2field, _function_name: 3field, _checksum: 4field }":   `{"_program_name":"1","_program_network":"2","_function_name":"3","_checksum":"4"}`,
}

func TestValuesBecomeJSON(t *testing.T) {
	for text, want := range validValues {
		v, err := syntax.ParseValue(text)
		if got := string(v.AppendJSON(nil)); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestInvalidValuesAreRefused(t *testing.T) {
	for _, text := range []string{
		"-", "u8", "-u8", "-0u8", "1boolean", "1.5u8", "Credits.aleo", "''", "'a", `"a"b"`, `"\u{d800}"`, `"\u0041"`, `"\`, "/* 1u8",
		`"` + strings.Repeat("x", 256) + `"`, strings.Repeat("9", 1001) + "field", "{ u8: 1u8 }", "{ _a: 1u8 }", "[1u8,]", "{ a: [] }",
		"[{ program_id: a.aleo, function_name: f, arguments: [] }]", "{ program_id: a.aleo, arguments: [] }",
		`{ a: "x", n: 999u64, /*", n: 1u64, b: "*/ b: "y" }`,
		strings.Repeat("[", 1<<20), strings.Repeat("{program_id:a.aleo,function_name:f,arguments:[", 1<<12),
	} {
		if v, err := syntax.ParseValue(text); err == nil {
			t.Errorf("%.60s: got %s", text, v)
		}
	}
}

// The vectors spell all numbers as strings.
func withQuotedNumbers(v value.Value) value.Value {
	items := make([]value.Value, len(v.Items()))
	for i, item := range v.Items() {
		items[i] = withQuotedNumbers(item)
	}
	switch v.Kind() {
	case value.Integer:
		return value.OfText(v.String())
	case value.List:
		return value.OfList(items)
	case value.Struct:
		return value.OfStruct(v.Names(), items)
	}
	return v
}

func TestVectorsOfTheRealParser(t *testing.T) {
	for _, file := range []string{"values.jsonl", "real-values.jsonl"} {
		text, err := os.ReadFile(testkit.Shared(t, "data/aleo/"+file))
		if err != nil || len(text) == 0 {
			t.Fatal(file, err)
		}
		for line := range bytes.Lines(text) {
			var vector struct {
				Name     string         `json:"name"`
				Class    string         `json:"class"`
				Input    string         `json:"input"`
				Expected jsontext.Value `json:"expected"`
			}
			if err := json.Unmarshal(line, &vector); err != nil {
				t.Fatal(err)
			}
			want, _ := value.ParseJSON(vector.Expected)
			switch got, err := syntax.ParseValue(vector.Input); {
			case vector.Class == "strict": // may go either way
			case (err != nil) != (vector.Class == "invalid"):
				t.Errorf("%s (%s): got %s, %v", vector.Name, vector.Class, got, err)
			case err == nil && !bytes.Equal(withQuotedNumbers(got).AppendJSON(nil), want.AppendJSON(nil)):
				t.Errorf("%s: got %s, want %s", vector.Name, got, want)
			}
		}
	}
}

func TestBech32mSpellsTheZeroAddress(t *testing.T) {
	if got := syntax.Bech32m("aleo", make([]byte, 32)); got != zeroAddress {
		t.Error(got)
	}
}

func TestFormatChecksTheType(t *testing.T) {
	pair := syntax.Type{Members: []syntax.Member{{"a", syntax.Type{Name: "i8"}}, {"b", syntax.Type{Elem: &syntax.Type{Name: "boolean"}, Length: 1}}}}
	for _, c := range []struct {
		t          syntax.Type
		text, want string
	}{
		{pair, "{b:[false],a:-0_1i8}", "{ a: -1i8, b: [false] }"},
		{pair, "[1i8, [true]]", "{ a: 1i8, b: [true] }"},
		{pair, "{a: 1i8, c: [true]}", ""},
		{pair, "{a: 1i8, b: [true, true]}", ""},
		{syntax.Type{Name: "string"}, `"a\"é\n"`, `"a\u{22}\u{e9}\u{a}"`},
		{syntax.Type{Name: "u8"}, "256u16", ""},
		{syntax.Type{Name: "u8"}, `"5"`, ""},
		{syntax.Type{Name: "field"}, "-1i8", ""},
		{syntax.Type{Name: "address"}, "1u8", ""},
		{syntax.Type{Name: "identifier"}, "'a'", "'a'"},
	} {
		v, err := syntax.ParseValue(c.text)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := c.t.Format(v); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s as %s: got %q, %v; want %q", c.text, c.t, got, err, c.want)
		}
	}
}

// frugally fails if parse allocates out of proportion to its input.
func frugally(t *testing.T, text string, parse func()) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	parse()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 1<<18+256*uint64(len(text)) {
		t.Errorf("%d bytes of input took %d bytes", len(text), used)
	}
}

func FuzzParseValue(f *testing.F) {
	for text := range validValues {
		f.Add(text)
	}
	f.Add("[" + strings.Repeat("1u8,", 1<<14) + "1u8]")
	printable := regexp.MustCompile(`^[^\x00-\x1f]*$`)
	f.Fuzz(func(t *testing.T, text string) {
		var v value.Value
		var err error
		frugally(t, text, func() { v, err = syntax.ParseValue(text) })
		if err != nil && !printable.MatchString(err.Error()) {
			t.Errorf("the error holds control characters: %q", err)
		}
		if !jsontext.Value(v.AppendJSON(nil)).IsValid() {
			t.Errorf("%s is not JSON", v)
		}
	})
}
