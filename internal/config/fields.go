package config

import (
	"reflect"
	"slices"
	"strings"
)

// A field is a struct field and what its tags say, for both the decoder and the JSON Schema.
type field struct {
	reflect.StructField
	key      string
	required bool
	short    bool // a value that is not a mapping stands for this key alone
	rest     bool // it takes the keys that no other field has
}

func fieldsOf(t reflect.Type) []field {
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		parts := strings.Split(f.Tag.Get("yaml"), ",")
		has := func(option string) bool { return slices.Contains(parts[1:], option) }
		if key := parts[0]; key != "" && key != "-" || has("rest") {
			fields = append(fields, field{f, key, has("required"), has("short"), has("rest")})
		}
	}
	return fields
}

func (f field) choices() []string { return strings.Fields(f.Tag.Get("enum")) }

// isNamed reports whether t embeds Entry, so that a slice of it is written as a mapping.
func isNamed(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	f, ok := t.FieldByName("Entry")
	return ok && f.Type == reflect.TypeFor[Entry]()
}
