package xl1

import (
	"crypto/sha256"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/indexerd/indexerd/internal/value"
)

// rules are what a JSON Schema says of a payload's body.
type rules struct {
	schema *jsonschema.Schema
	shape  value.Type
	// digest changes with the rules, and not with their layout or descriptions.
	digest string
}

// loadRules compiles the JSON Schema at path, which may refer to other files but not to the network.
func loadRules(path string, read func(path string) ([]byte, error)) (*rules, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	files := &schemaFiles{read: read, order: map[string]int{}}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(files)
	compiler.AssertFormat()
	schema, err := compiler.Compile((&url.URL{Scheme: "file", Path: path}).String())
	failed, ok := errors.AsType[*jsonschema.LoadURLError](err)
	if ok {
		return nil, failed.Err
	}
	if err != nil {
		return nil, fmt.Errorf("not a usable JSON Schema: %s", oneLine(err))
	}
	shape, err := bodyShape(schema, files.order)
	if err != nil {
		return nil, err
	}
	slices.Sort(files.essences)
	digest := sha256.Sum256([]byte(strings.Join(files.essences, "\n")))
	return &rules{schema: schema, shape: shape, digest: fmt.Sprintf("%x", digest)}, nil
}

// Anyone can send a body, and the validator's memory grows with the square of its depth.
const maxDepth = 256

func deeperThan(v value.Value, limit int) bool {
	return limit < 0 || slices.ContainsFunc(v.Items(), func(item value.Value) bool { return deeperThan(item, limit-1) })
}

func (r *rules) validate(body value.Value) error {
	if deeperThan(body, maxDepth) {
		return fmt.Errorf("the body is nested more than %d deep", maxDepth)
	}
	invalid, failed := errors.AsType[*jsonschema.ValidationError](r.schema.Validate(generic(body)))
	if !failed {
		return nil
	}
	// The error's own text names the schema's file, and the order of its causes is random.
	reasons := leafReasons(nil, invalid)
	slices.Sort(reasons)
	return fmt.Errorf("invalid by its JSON Schema: %.500s", strings.Join(slices.Compact(reasons), "; "))
}

func leafReasons(reasons []string, invalid *jsonschema.ValidationError) []string {
	const plenty = 50
	if len(invalid.Causes) == 0 && len(reasons) < plenty {
		return append(reasons, oneLine(invalid))
	}
	for _, cause := range invalid.Causes {
		reasons = leafReasons(reasons, cause)
	}
	return reasons
}

func oneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }

// generic gives parsed JSON the form that the validator takes.
func generic(v value.Value) any {
	switch v.Kind() {
	case value.Struct:
		object := make(map[string]any, len(v.Items()))
		for i, item := range v.Items() {
			object[v.Names()[i]] = generic(item)
		}
		return object
	case value.List:
		list := make([]any, len(v.Items()))
		for i, item := range v.Items() {
			list[i] = generic(item)
		}
		return list
	case value.Numeric:
		return stdjson.Number(v.String())
	case value.Boolean:
		return v.String() == "true"
	case value.Text:
		return v.String()
	}
	return nil
}

// schemaFiles loads the files of one JSON Schema for its compiler.
type schemaFiles struct {
	read func(path string) ([]byte, error)
	// order ranks the names of properties as the files do, which the compiler forgets.
	order    map[string]int
	essences []string
}

func (s *schemaFiles) Load(location string) (any, error) {
	u, err := url.Parse(location)
	if err != nil || u.Scheme != "file" || u.Host != "" {
		return nil, fmt.Errorf("it refers to %s, and schemas are not loaded from the network: save it as a file, and refer to that by a relative path, with no $id in between", location)
	}
	text, err := s.read(u.Path)
	if err != nil {
		return nil, err
	}
	document, err := value.ParseJSON(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", filepath.Base(u.Path), err)
	}
	s.rank(document)
	essence, err := stdjson.Marshal(withoutProse(generic(document)))
	if err != nil {
		return nil, err
	}
	s.essences = append(s.essences, string(essence))
	return generic(document), nil
}

func (s *schemaFiles) rank(v value.Value) {
	for _, name := range v.Field("properties").Names() {
		_, known := s.order[name]
		if !known {
			s.order[name] = len(s.order)
		}
	}
	for _, item := range v.Items() {
		s.rank(item)
	}
}

func withoutProse(schema any) any {
	switch schema := schema.(type) {
	case []any:
		for _, item := range schema {
			withoutProse(item)
		}
	case map[string]any:
		maps.DeleteFunc(schema, func(key string, item any) bool {
			_, isText := item.(string) // unlike a property of that name
			return isText && (key == "title" || key == "description" || key == "$comment")
		})
		for key, item := range schema {
			if key != "const" && key != "enum" {
				withoutProse(item)
			}
		}
	}
	return schema
}
