package abi

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/value"
)

const (
	maxDepth = 128     // of kinds inside kinds
	maxParts = 200_000 // in one type, counting a named type at each use
	maxSize  = 1 << 32 // of a fixed-size type
	// variable is the size of a type whose size depends on its bytes.
	variable = -1
)

// A node decodes one use of a type. Each use is compiled apart, since a size or a tag
// inside a type may name a field of whichever struct encloses it.
type node struct {
	shape value.Type
	size  int
	align int
	read  func(*decoder) value.Value

	primitive *primitive
	record    *record
	array     *array
	bySize    *sized
	format    *format // set where bytes are shown in a declared format
}

type compiler struct {
	digest hash.Hash // of all that bears on decoding
	decls  map[declared]*typeDecl
	open   []declared // the named types being compiled, outermost first
	depth  int
	parts  int
	spans  int

	// wanted is the variant that the user named, and picked its node.
	wanted   string
	picked   *node
	variants []string
	// pickedBySize says that the variants on offer are told apart by their size.
	pickedBySize bool
}

type declared struct {
	file *File
	name string
}

// A place is where a kind stands.
type place struct {
	file  *File
	scope *scope
	// selectable holds where every record has exactly one value: outside arrays and variants.
	selectable bool
	// padded holds inside an unpacked struct, whose layout depends on the kind's alignment and on whether its size is fixed.
	padded bool
}

// Compile makes the decoder of a type. With a variant, it decodes only records of that variant
// of the type's enum or size-discriminated union, and needs none of the other variants' types.
func (f *File) Compile(typeName, variant string) (*Decoder, error) {
	c := &compiler{digest: sha256.New(), decls: map[declared]*typeDecl{}, wanted: variant}
	c.note(variant)
	root, err := c.named(place{file: f, selectable: true}, typeRef{Name: typeName})
	if err != nil {
		return nil, err
	}
	if variant == "" {
		c.picked = root
	} else if c.picked == nil {
		return nil, &NoVariantError{Type: typeName, Name: variant, Known: c.variants}
	}
	return &Decoder{
		Root: root.shape, Data: c.picked.shape, Size: root.size, BySize: c.pickedBySize, Digest: hex.EncodeToString(c.digest.Sum(nil)[:16]),
		root: root, whole: variant == "", parts: c.parts, spans: c.spans,
	}, nil
}

// Variants returns the names that Compile accepts as a type's variant.
func (f *File) Variants(typeName string) ([]string, error) {
	const noSuchName = "\x00"
	_, err := f.Compile(typeName, noSuchName)
	missing, ok := errors.AsType[*NoVariantError](err)
	if ok {
		return missing.Known, nil
	}
	return nil, err
}

// A NoVariantError says that a type lacks the variant that was asked for.
type NoVariantError struct {
	Type, Name string
	Known      []string
}

func (e *NoVariantError) Error() string {
	if len(e.Known) == 0 {
		return fmt.Sprintf("%s has no variants, so leave out the name", e.Type)
	}
	return fmt.Sprintf("%s has no variant %q; %s", e.Type, e.Name, config.Suggest(e.Name, e.Known))
}

// A locatedError names the innermost type that is at fault.
type locatedError struct{ error }

func (e locatedError) Unwrap() error { return e.error }

func (c *compiler) note(facts ...any) { fmt.Fprintln(c.digest, facts...) }

func (c *compiler) named(at place, ref typeRef) (*node, error) {
	file, name, err := at.file.resolve(ref, len(c.open) > 0)
	if err != nil {
		return nil, err
	}
	at.file = file
	n, err := c.declaration(at, declared{file, name})
	_, located := errors.AsType[locatedError](err)
	if err != nil && !located {
		err = locatedError{fmt.Errorf("%s:%d: type %s: %w", file.path, file.types[name].Line, name, err)}
	}
	return n, err
}

func (c *compiler) declaration(at place, id declared) (*node, error) {
	if slices.Contains(c.open, id) {
		return nil, errors.New("it contains itself")
	}
	c.open = append(c.open, id)
	defer func() { c.open = c.open[:len(c.open)-1] }()
	decl := c.decls[id]
	if decl == nil {
		decl = &typeDecl{}
		if err := id.file.types[id.name].Decode(decl); err != nil {
			return nil, err
		}
		c.decls[id] = decl
	}
	n, err := c.kind(at, &decl.Kind)
	if err == nil {
		c.recognise(n, id.name)
		c.applyFormat(n, decl.Format)
	}
	return n, err
}

// descend accounts for one more part of a type or an expression. The caller lowers depth again.
func (c *compiler) descend() error {
	c.depth++
	if c.parts++; c.parts > maxParts || c.depth > maxDepth {
		return fmt.Errorf("it has more than %d parts, or more than %d levels", maxParts, maxDepth)
	}
	return nil
}

func (c *compiler) kind(at place, k *kindDecl) (n *node, err error) {
	defer func() { c.depth-- }()
	if err := c.descend(); err != nil {
		return nil, err
	}
	switch {
	case k.Ref != nil:
		return c.named(at, *k.Ref)
	case k.Primitive != "":
		n, err = c.primitive(k.Primitive)
	case k.Struct != nil:
		n, err = c.record(at, k.Struct)
	case k.Array != nil:
		n, err = c.array(at, k.Array)
	case k.Enum != nil:
		n, err = c.enum(at, k.Enum)
	case k.Union != nil:
		n, err = c.union(at, k.Union)
	case k.BySize != nil:
		n, err = c.bySize(at, k.BySize)
	default:
		err = errors.New("a kind must be one of primitive, struct, array, enum, union, size-discriminated-union and type-ref")
	}
	if err != nil {
		return nil, err
	}
	if n.size > maxSize {
		return nil, errTooLarge
	}
	c.note(n.size, n.align)
	return n, nil
}

var errTooLarge = fmt.Errorf("it is larger than %d GiB", maxSize>>30)
