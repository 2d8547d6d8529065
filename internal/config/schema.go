package config

import (
	"encoding"
	"encoding/json"
	"path"
	"reflect"
	"strconv"
	"time"
)

// A SourceType gives the structs that one type of source decodes its own keys into. Any may be nil.
type SourceType struct {
	Name                   string
	Options, Events, State reflect.Type
}

// A schema is the part of JSON Schema, draft 7, that describes a config.
type schema struct {
	Schema            string             `json:"$schema,omitempty"`
	Ref               string             `json:"$ref,omitempty"`
	Title             string             `json:"title,omitempty"`
	Description       string             `json:"description,omitempty"`
	Type              string             `json:"type,omitempty"`
	Default           json.RawMessage    `json:"default,omitempty"`
	Enum              []string           `json:"enum,omitempty"`
	Pattern           string             `json:"pattern,omitempty"`
	Items             *schema            `json:"items,omitempty"`
	Required          []string           `json:"required,omitempty"`
	Properties        map[string]*schema `json:"properties,omitempty"`
	PatternProperties map[string]*schema `json:"patternProperties,omitempty"`
	Additional        any                `json:"additionalProperties,omitempty"` // false or a *schema
	AnyOf             []*schema          `json:"anyOf,omitempty"`
	AllOf             []*schema          `json:"allOf,omitempty"`
	If                *schema            `json:"if,omitempty"`
	Then              *schema            `json:"then,omitempty"`
	Definitions       definitions        `json:"definitions,omitempty"`
}

type definitions map[string]*schema

func ref(name string) *schema { return &schema{Ref: "#/definitions/" + name} }

func anyOf(choices ...*schema) *schema { return &schema{AnyOf: choices} }

// JSONSchema describes the config file to editors.
func JSONSchema(types []SourceType) ([]byte, error) {
	matching := func(pattern string) *schema { return &schema{Type: "string", Pattern: pattern} }
	d := definitions{
		"variable": matching(`\$\{`),
		"scalar":   anyOf(&schema{Type: "string"}, &schema{Type: "number"}, &schema{Type: "boolean"}),
		"boolean":  anyOf(&schema{Type: "boolean"}, matching(`^(yes|no|on|off)$`), ref("variable")),
		"integer":  anyOf(&schema{Type: "integer"}, matching(`^-?[0-9_]+$`), ref("variable")),
		"number":   anyOf(&schema{Type: "number"}, ref("integer")),
		"duration": anyOf(matching(`^([0-9.]+(ns|us|ms|s|m|h))+$`), ref("variable")),
	}
	top := d.object(reflect.TypeFor[Config]())
	top.Schema, top.Title, top.Definitions = "http://json-schema.org/draft-07/schema#", "indexerd.yaml", d
	top.PatternProperties = map[string]*schema{"^" + ownKeyPrefix: {}}
	var described []SourceType
	for _, t := range types {
		d.addSourceType(t)
		if t.Events != nil || t.State != nil {
			described, top.AllOf = append(described, t), append(top.AllOf, d.selectors(t))
		}
	}
	top.AllOf = append(top.AllOf, d.selectors(described...))
	text, err := json.MarshalIndent(top, "", "  ")
	return append(text, '\n'), err
}

func (d definitions) addSourceType(t SourceType) {
	source := d["config.Source"]
	own := &schema{Properties: map[string]*schema{}, Additional: false}
	if t.Options != nil {
		own = d.object(t.Options)
	}
	for key := range source.Properties {
		own.Properties[key] = &schema{}
	}
	named := &schema{Enum: []string{t.Name}}
	source.Properties["type"].Enum = append(source.Properties["type"].Enum, t.Name)
	source.AllOf = append(source.AllOf, &schema{If: &schema{Properties: map[string]*schema{"type": named}}, Then: own})
}

// selectors describes the streams of a config whose sources all have one of the types.
// That is as near as a schema can come to following a stream to its source.
func (d definitions) selectors(types ...SourceType) *schema {
	names, events, state := &schema{}, &schema{}, &schema{}
	for _, t := range types {
		names.Enum = append(names.Enum, t.Name)
		if t.Events != nil {
			events.AnyOf = append(events.AnyOf, d.of(t.Events))
		}
		if t.State != nil {
			state.AnyOf = append(state.AnyOf, d.of(t.State))
		}
	}
	inEach := func(section string, properties map[string]*schema) *schema {
		return &schema{Properties: map[string]*schema{section: {Additional: &schema{Properties: properties}}}}
	}
	condition := inEach("sources", map[string]*schema{"type": names})
	condition.Required = []string{"sources"}
	return &schema{If: condition, Then: inEach("streams", map[string]*schema{"events": events, "state": state})}
}

func (d definitions) of(t reflect.Type) *schema {
	switch v := reflect.Zero(t); {
	case t == reflect.TypeFor[Section]():
		return &schema{}
	case t == reflect.TypeFor[time.Duration]():
		return ref("duration")
	case t.Kind() == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return ref("scalar")
	case t.Kind() == reflect.Bool:
		return ref("boolean")
	case v.CanInt() || v.CanUint():
		return ref("integer")
	case v.CanFloat():
		return ref("number")
	case t.Kind() == reflect.Pointer:
		return d.of(t.Elem())
	case t.Kind() == reflect.Struct:
		return d.define(t)
	case t.Kind() == reflect.Map || isNamed(t.Elem()):
		return &schema{Type: "object", Additional: d.of(t.Elem())}
	}
	return anyOf(d.of(t.Elem()), &schema{Type: "array", Items: d.of(t.Elem())})
}

func (d definitions) define(t reflect.Type) *schema {
	if t.Name() == "" {
		return d.object(t)
	}
	name := path.Base(t.PkgPath()) + "." + t.Name()
	if d[name] == nil {
		d[name] = &schema{} // ends the recursion of a type that contains itself
		d[name] = d.object(t)
	}
	return ref(name)
}

func (d definitions) object(t reflect.Type) *schema {
	object := &schema{Type: "object", Properties: map[string]*schema{}, Additional: false}
	var short *schema
	for _, f := range fieldsOf(t) {
		if f.rest {
			object.Additional = nil
			continue
		}
		object.Properties[f.key] = d.property(f)
		if f.required {
			object.Required = append(object.Required, f.key)
		}
		if f.short {
			short = d.of(f.Type)
			if f.Type.Kind() == reflect.Slice {
				short = &schema{Type: "array", Items: d.of(f.Type.Elem())}
			}
		}
	}
	if short != nil {
		return anyOf(short, object)
	}
	return object
}

func (d definitions) property(f field) *schema {
	property := d.of(f.Type)
	if choices := f.choices(); len(choices) > 0 {
		property = anyOf(&schema{Enum: choices}, ref("variable"))
	} else if property.Ref != "" {
		property = &schema{AllOf: []*schema{property}} // draft 7 ignores what stands beside a $ref
	}
	property.Description = f.Tag.Get("doc")
	if fallback := f.Tag.Get("default"); json.Valid([]byte(fallback)) {
		property.Default = json.RawMessage(fallback)
	} else if fallback != "" {
		property.Default = json.RawMessage(strconv.Quote(fallback))
	}
	return property
}
