package value_test

import (
	"testing"

	"github.com/indexerd/indexerd/internal/value"
)

func TestCleaningKeepsTextsApart(t *testing.T) {
	pieces := []string{"", "\x00", "\xff", "\uFFFD", "\xef", "\xbf\xbd", "0", "F", "EF", "é"}
	texts := []string{""}
	for range 5 {
		var longer []string
		for _, text := range texts {
			for _, piece := range pieces {
				longer = append(longer, text+piece)
			}
		}
		texts = longer
	}
	origins := map[string]string{}
	for _, text := range texts {
		clean := value.Clean(text)
		other, seen := origins[clean]
		if seen && other != text || !value.Storable(clean) {
			t.Fatalf("%q and %q give %q", text, other, clean)
		}
		origins[clean] = text
	}
	for text, want := range map[string]string{"ab\x00": "ab\uFFFD00", "ab\xff": "ab\uFFFDFF", "ab\uFFFD": "ab\uFFFD", `é \x00 😀`: `é \x00 😀`} {
		if got := value.Clean(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestJSONStringsKeepWhatIsNotUnicode(t *testing.T) {
	for document, want := range map[string]string{
		"\"a\xff\\n\"": "a\xff\n", `"\ud800\\ud800"`: "\xed\xa0\x80\\ud800", `"\udc00\ud83d\ude00\u00e9"`: "\xed\xb0\x80😀é", `"\ufffd\u0000"`: "\uFFFD\x00",
	} {
		v, err := value.ParseJSON([]byte(document))
		if err != nil || v.String() != want {
			t.Errorf("%s gives %q and %v, want %q", document, v.String(), err, want)
		}
	}
}

func TestOnlyHexChainsRespell(t *testing.T) {
	const text = "{0XAb,0xCD%} Fee"
	for spelling, want := range map[value.IDSpelling]string{
		value.AnySpelling: text, value.NeverHex: text, value.LowerHex: "{0xab,0xcd%} Fee", value.BareLowerHex: "{ab,cd%} Fee",
	} {
		if got := spelling.Respell(text); got != want {
			t.Errorf("spelling %d gives %q, want %q", spelling, got, want)
		}
	}
}
