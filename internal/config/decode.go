package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Decode fills what into points at, and refuses unknown keys and wrong types. An absent key leaves its field alone.
//
// A struct's fields are tagged `yaml:"key"` or `yaml:"key,required"`, and may add `doc:"a line for editors"`,
// `default:"value"`, `enum:"one two"` and `min:"1"`. A field may be a string (which takes any scalar
// verbatim), bool, number, time.Duration, encoding.TextUnmarshaler, pointer, slice (which takes a lone
// value too), map with string keys, struct or Section.
func (s Section) Decode(into any) error { return s.decode(reflect.ValueOf(into).Elem()) }

func (s Section) decode(v reflect.Value) error {
	switch target := v.Addr().Interface().(type) {
	case *Section:
		*target = s
		return nil
	case encoding.TextUnmarshaler:
		return s.decodeScalar(func(text string) error { return target.UnmarshalText([]byte(text)) })
	}
	switch {
	case v.Kind() == reflect.Struct:
		return s.decodeStruct(v)
	case !s.Present():
		return nil
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return s.decode(v.Elem())
	case v.Kind() == reflect.Map:
		return s.decodeMap(v)
	case v.Kind() == reflect.Slice && isNamed(v.Type().Elem()):
		return s.decodeNamed(v)
	case v.Kind() == reflect.Slice:
		return s.decodeList(v)
	}
	return s.decodeScalar(func(text string) error { return setScalar(v, text) })
}

func (s Section) expect(k kind) error {
	if s.Present() && s.kind() != k {
		return s.Errorf("must be %s, not %s", k, s.kind())
	}
	return nil
}

func (s Section) decodeList(v reflect.Value) error {
	items := s.Items()
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := item.decode(v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (s Section) decodeNamed(v reflect.Value) error {
	if !s.IsMapping() {
		return s.Errorf("must be a mapping with a name for each item, as in `name: …`, not %s", s.kind())
	}
	entries := s.Entries()
	v.Set(reflect.MakeSlice(v.Type(), len(entries), len(entries)))
	for i, e := range entries {
		if !e.At.Present() {
			return e.At.Errorf("has no value; give it one, or check the indentation of the lines below it")
		}
		v.Index(i).FieldByName("Entry").Set(reflect.ValueOf(e))
		if err := e.At.decode(v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (s Section) decodeMap(v reflect.Value) error {
	if err := s.expect(mapping); err != nil {
		return err
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range s.Entries() {
		if !e.At.Present() {
			continue
		}
		element := reflect.New(v.Type().Elem()).Elem()
		if err := e.At.decode(element); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(e.Name).Convert(v.Type().Key()), element)
	}
	return nil
}

func (s Section) decodeStruct(v reflect.Value) error {
	if at, ok := v.Type().FieldByName("At"); ok && at.Type == reflect.TypeFor[Section]() && at.Tag == "" {
		v.FieldByIndex(at.Index).Set(reflect.ValueOf(s))
	}
	fields := fieldsOf(v.Type())
	if i := slices.IndexFunc(fields, func(f field) bool { return f.short }); i >= 0 && s.Present() && !s.IsMapping() {
		s.node = &node{kind: mapping, entries: []Entry{{Name: fields[i].key, At: s}}}
	}
	rest, err := s.rest(fields)
	if err != nil {
		return err
	}
	for _, f := range fields {
		at := s.Get(f.key)
		if f.rest {
			at = rest
		}
		if f.required && s.Present() && (!at.Present() || at.kind() == scalar && at.Text() == "") {
			return at.Errorf("is required%s", f.explanation())
		}
		if err := at.decodeField(f, v.FieldByIndex(f.Index)); err != nil {
			return err
		}
	}
	return nil
}

func (f field) explanation() string {
	doc := strings.TrimSuffix(f.Tag.Get("doc"), ".")
	if doc == "" {
		return ""
	}
	return " (" + doc + ")"
}

// rest returns the entries that no field names. They are mistakes, unless a field takes them.
func (s Section) rest(fields []field) (Section, error) {
	if !s.Present() {
		return s, nil
	}
	var keys []string
	for _, f := range fields {
		if !f.rest {
			keys = append(keys, f.key)
		}
	}
	known := slices.Concat(keys, s.node.taken)
	if !s.IsMapping() {
		return s, s.Errorf("must be a mapping, not %s; its keys are %s", s.kind(), strings.Join(known, ", "))
	}
	others := slices.DeleteFunc(slices.Clone(s.Entries()), func(e Entry) bool { return slices.Contains(keys, e.Name) })
	if len(others) > 0 && len(keys) == len(fields) {
		return s, others[0].At.Errorf("unknown key; %s", Suggest(others[0].Name, known))
	}
	s.node = &node{kind: mapping, entries: others, taken: known}
	return s, nil
}

func (s Section) decodeField(f field, v reflect.Value) error {
	if fallback := f.Tag.Get("default"); !s.Present() && fallback != "" && v.IsZero() {
		s.node = &node{kind: scalar, text: fallback}
	}
	if choices := f.choices(); len(choices) > 0 && s.kind() == scalar {
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, s.Text()) })
		if i < 0 {
			return s.Errorf("cannot be %q; %s", s.Text(), Suggest(s.Text(), choices))
		}
		s.node = &node{kind: scalar, text: choices[i]}
	}
	if err := s.decode(v); err != nil {
		return err
	}
	if least := f.Tag.Get("min"); least != "" && s.Present() && isBelow(reflect.Indirect(v), least) {
		return s.Errorf("must be at least %s", least)
	}
	return nil
}

func isBelow(v reflect.Value, least string) bool {
	bound := reflect.New(v.Type()).Elem()
	if err := setScalar(bound, least); err != nil {
		panic(err)
	}
	float := reflect.TypeFor[float64]()
	return v.Convert(float).Float() < bound.Convert(float).Float()
}

func (s Section) decodeScalar(set func(text string) error) error {
	if err := s.expect(scalar); err != nil || !s.Present() {
		return err
	}
	if err := set(s.Text()); err != nil {
		return s.Errorf("%w", err)
	}
	return nil
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func setScalar(v reflect.Value, text string) error {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		b, ok := booleans[strings.ToLower(text)]
		if !ok {
			return fmt.Errorf("must be true or false, not %q", text)
		}
		v.SetBool(b)
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return fmt.Errorf("must be a duration with its unit, such as 500ms, 30s, 5m or 2h, not %q", text)
		}
		v.SetInt(int64(d))
	case v.CanInt():
		n, err := strconv.ParseInt(withoutUnderscores(text), 10, v.Type().Bits())
		v.SetInt(n)
		return integerError(text, err)
	case v.CanUint():
		n, err := strconv.ParseUint(withoutUnderscores(text), 10, v.Type().Bits())
		v.SetUint(n)
		return integerError(text, err)
	case v.CanFloat():
		n, err := strconv.ParseFloat(withoutUnderscores(text), 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return fmt.Errorf("must be a number, not %q", text)
		}
		v.SetFloat(n)
	default:
		panic("config: cannot decode into " + v.Type().String())
	}
	return nil
}

func withoutUnderscores(number string) string { return strings.ReplaceAll(number, "_", "") }

func integerError(text string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("%s is out of range", text)
	}
	return fmt.Errorf("must be a whole number such as 1000, not %q", text)
}
