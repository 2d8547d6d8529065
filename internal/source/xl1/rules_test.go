package xl1

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

func load(text string) (*rules, error) {
	files := map[string]string{"/é #%/main.json": text, "/é #%/parts/id.json": `{"type": "string"}`}
	return loadRules("/é #%/main.json", func(path string) ([]byte, error) {
		if files[path] == "" {
			return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
		}
		return []byte(files[path]), nil
	})
}

func spell(t value.Type) string {
	switch t.Kind {
	case value.List:
		return "[" + spell(*t.Elem) + "]"
	case value.Struct:
		var fields []string
		for _, f := range t.Fields {
			fields = append(fields, f.Name+":"+spell(f.Type))
		}
		return "{" + strings.Join(fields, " ") + "}"
	}
	return t.Kind.String()
}

func TestShapes(t *testing.T) {
	for property, want := range map[string]string{
		`{"type": ["string", "null"]}`:                             "text",
		`{"type": "string", "format": "date-time"}`:                "timestamp",
		`{"type": "integer"}`:                                      "numeric",
		`{"type": "integer", "minimum": 0, "maximum": 2147483647}`: "integer",
		`{"type": "integer", "minimum": 0, "maximum": 2147483648}`: "bigint",
		`{"type": "integer", "minimum": -1e19, "maximum": 0}`:      "numeric",
		`{"enum": ["a", null]}`:                                    "text",
		`{"type": ["string", "number"]}`:                           "json",
		`true`:                                                     "json",
		`{"$ref": "parts/id.json"}`:                                "text",
		`{"type": "array", "items": {"$ref": "#"}}`:                "[json]",
		`{"type": "array", "items": {"type": "boolean"}}`:          "[boolean]",
		`{"allOf": [{"properties": {"z": {"const": 1}, "a": {}}}, {"properties": {"a": {"type": "string"}}}]}`: "{z:numeric a:text}",
		`{"oneOf": [{"properties": {"z": {"const": 1}}}, {"properties": {"z": {"const": "x"}, "a": {}}}]}`:     "{z:json a:json}",
	} {
		r, err := load(`{"properties": {"schema": {}, "p": ` + property + `}}`)
		if must(t, err); spell(r.shape) != "{p:"+want+"}" {
			t.Errorf("%s gives %s, want %s", property, spell(r.shape), want)
		}
	}
}

func TestUnusableSchemas(t *testing.T) {
	for text, want := range map[string]string{
		`{"$ref": "http://127.0.0.1:1/x.json"}`:                    "not loaded from the network",
		`{"$ref": "gone.json"}`:                                    "gone.json: file does not exist",
		`{"type": "object",}`:                                      "main.json is not JSON",
		`{"type": "thing"}`:                                        "not a usable JSON Schema",
		`{"type": "array"}`:                                        `must be "object"`,
		`{"properties": {"n": {}}, "additionalProperties": false}`: `the property "schema"`,
	} {
		_, err := load(text)
		expectError(t, err, want)
	}
}

func TestDepthLimit(t *testing.T) {
	r, err := load(`{"additionalProperties": {"$ref": "#"}}`)
	must(t, err)
	nested := func(depth int) value.Value {
		body, err := value.ParseJSON([]byte(strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)))
		must(t, err)
		return body
	}
	must(t, r.validate(nested(maxDepth)))
	expectError(t, r.validate(nested(maxDepth+1)), "nested more than 256 deep")
}

func TestDigestFollowsRulesOnly(t *testing.T) {
	digest := func(text string) string {
		r, err := load(text)
		must(t, err)
		return r.digest
	}
	plain := digest(`{"type": "object", "properties": {"title": {"const": {"title": "a"}}}}`)
	if digest("{\"properties\": {\"title\": {\"description\": \"x\", \"const\": {\"title\": \"a\"}}},\r\n\"title\": \"y\", \"type\": \"object\"}") != plain {
		t.Error("layout or prose changes the digest")
	}
	if digest(`{"type": "object", "properties": {"title": {"const": {"title": "b"}}}}`) == plain {
		t.Error("a changed rule keeps the digest")
	}
}

func TestScaffold(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "named.json"), []byte("\ufeff"+`{"properties": {"schema": {"const": "com.example.bid"}}}`), 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "free.json"), []byte(`{}`), 0o644))
	for hints, want := range map[*source.Hints]string{
		{}:                                 "transfers [[schema network.xyo.transfer]]",
		{Addresses: []string{"0x" + bob}}:  "transfers [[schema network.xyo.transfer] [from " + bob + "]]",
		{ABI: "named.json"}:                "bid [[schema com.example.bid] [json_schema named.json]]",
		{ABI: "free.json", Program: "a.b"}: "b [[schema a.b] [json_schema free.json]]",
		{ABI: "free.json"}:                 "--program com.example.move",
		{Program: "A"}:                     "lower-case",
	} {
		hints.Dir = dir
		scaffold, err := new(chain).Scaffold(t.Context(), *hints)
		if err != nil {
			expectError(t, err, want)
		} else if s := scaffold.Streams[0]; fmt.Sprint(s.Name, " ", s.Selector) != want {
			t.Errorf("%v gives %v, want %s", hints, s, want)
		}
	}
}
