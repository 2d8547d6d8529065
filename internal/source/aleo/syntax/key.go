package syntax

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

// A Key says how to get a mapping's key from the record of a call.
// It is a path into that record, the parts of a struct or array, the hash of its one part, or a constant.
type Key struct {
	Path     value.Path
	Parts    []Key
	Constant value.Value

	hash string // the opcode
	// The key's type is at the steps within a declared type. Only a hash needs it, so imports are resolved late.
	declared Type
	within   []string
	size     int // how many keys are within this one
}

func (k Key) String() string {
	if k.Parts != nil {
		return k.hash + fmt.Sprint(k.Parts)
	}
	return k.Path.String() + k.Constant.String()
}

// Resolve fills in the types of what a key of p hashes, as From needs. It calls load only for the imports that those need.
func (k Key) Resolve(p *Program, load func(id string) (*Program, error)) (Key, error) {
	k.Parts = slices.Clone(k.Parts)
	for i, part := range k.Parts {
		var err error
		k.Parts[i], err = part.Resolve(p, load)
		if err != nil {
			return Key{}, err
		}
	}
	if k.hash == "" {
		return k, nil
	}
	hashed := &k.Parts[0]
	t, err := p.Resolve(hashed.declared, load)
	if err != nil {
		return Key{}, err
	}
	for _, step := range hashed.within {
		member := memberIndex(t.Members, step)
		switch {
		case t.Elem != nil:
			t = *t.Elem
		case member >= 0:
			t = t.Members[member].Type
		default:
			return Key{}, fmt.Errorf("%.100s has no member %.40q", t, step)
		}
	}
	hashed.declared, hashed.within = t, nil
	return k, nil
}

func memberIndex(members []Member, name string) int {
	return slices.IndexFunc(members, func(m Member) bool { return m.Name == name })
}

// From returns the value of a resolved key, for Type.Format.
func (k Key) From(call value.Value) (v value.Value, err error) {
	if k.Path != nil {
		return call.At(k.Path)
	}
	if k.Parts == nil {
		return k.Constant, nil
	}
	parts := make([]value.Value, len(k.Parts))
	for i, part := range k.Parts {
		parts[i], err = part.From(call)
		if err != nil {
			return value.Value{}, err
		}
	}
	if k.hash == "" {
		return value.OfList(parts), nil
	}
	plaintext, err := k.Parts[0].declared.Format(parts[0])
	if err != nil {
		return value.Value{}, err
	}
	return Hash(k.hash, plaintext, k.declared.Name)
}

// part returns a member, or an element such as 1u32, of a key of p.
func (k Key) part(p *Program, step string) (Key, bool) {
	i := -1
	if k.declared.Program == "" {
		i = memberIndex(p.Structs[k.declared.Name], step)
	}
	if isDigit(step[0]) {
		var err error
		i, err = strconv.Atoi(strings.ReplaceAll(strings.TrimSuffix(step, "u32"), "_", ""))
		if err != nil {
			return Key{}, false
		}
		step = strconv.Itoa(i)
	}
	switch {
	case k.Path != nil && len(k.Path) <= 2*maxDepth:
		return Key{Path: append(slices.Clip(k.Path), value.Step(step)), declared: k.declared, within: append(slices.Clip(k.within), step)}, true
	case k.hash == "" && i >= 0 && i < len(k.Parts):
		return k.Parts[i], true
	}
	return Key{}, false
}
