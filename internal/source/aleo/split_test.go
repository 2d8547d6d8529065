package aleo

import (
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json"
)

// FuzzSplitBlocks compares the splitter with a JSON decoder.
func FuzzSplitBlocks(f *testing.F) {
	f.Add(`[{"a":"}\\","authority" : {"b":{"c":"\"}{"},"d":[{}]},"e":{"authority":{"f":1}}} , {"authority":{}}]`)
	f.Add(`[{"x":"authority","y":{"z":"{\n}"}},{"authority":"{"}]`)
	f.Add(`[{"x\"authority":{"z":1}}]`)
	f.Add(`[{"authority":{"a":1}`)
	f.Fuzz(func(t *testing.T, text string) {
		var want []map[string]any
		valid := json.Unmarshal([]byte(text), &want) == nil && len(want) > 0 && !strings.Contains(text, `\u`)
		for _, b := range want {
			if _, isObject := b["authority"].(map[string]any); isObject {
				b["authority"] = map[string]any{}
			}
			valid = valid && b != nil
		}
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			var got []map[string]any
			err := splitBlocks(r, func(text []byte) error {
				got = append(got, nil)
				return json.Unmarshal(text, &got[len(got)-1])
			})
			if valid && (err != nil || !reflect.DeepEqual(got, want)) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		}
	})
}
