package abi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/value"
)

// A choice is the variants of an enum or a union. Its value is a struct whose only field is the active variant.
type choice struct {
	variants []*variant
	byKey    map[uint64]*variant // by tag, or by size
}

type variant struct {
	name   []string // of one element, for value.OfStruct
	node   *node    // nil when another variant was asked for
	size   int      // variable too when the variant is not compiled
	picked bool
}

// choice compiles the variants. key gives the digits that tell one apart, and is nil for a plain union.
func (c *compiler) choice(at place, decl *choiceDecl, key func(variantDecl) string) (*choice, *node, error) {
	ch := &choice{byKey: map[uint64]*variant{}}
	n := &node{shape: value.StructOf(), align: 1}
	selects := at.selectable && key != nil && c.picked == nil && c.wanted != ""
	if selects {
		selects = c.offer(decl)
	}
	at.selectable = false
	for _, d := range decl.Variants {
		v := &variant{name: []string{d.Name}, size: variable, picked: selects && d.Name == c.wanted}
		ch.variants = append(ch.variants, v)
		if key != nil {
			k, err := parseInteger(key(d))
			if err != nil || ch.byKey[k] != nil {
				return nil, nil, fmt.Errorf("the variant %q needs an integer tag-value or expected-size of its own", d.Name)
			}
			ch.byKey[k] = v
			c.note(k)
		}
		wanted := v.picked || !selects
		if !wanted && !at.padded {
			continue
		}
		c.note("variant", d.Name)
		body, err := c.kind(at, cmp.Or(d.Kind, &kindDecl{Struct: &structDecl{}}))
		if err != nil {
			return nil, nil, err
		}
		v.size, n.align = body.size, max(n.align, body.align)
		if wanted {
			v.node, n.shape.Fields = body, append(n.shape.Fields, value.Field{Name: d.Name, Type: body.shape})
		}
		if v.picked {
			c.picked = body
		}
	}
	n.align = cmp.Or(int(decl.Aligned), n.align)
	return ch, n, nil
}

// offer notes variants that a user could ask for, and reports whether the wanted one is among them.
func (c *compiler) offer(decl *choiceDecl) (found bool) {
	for _, d := range decl.Variants {
		c.variants, found = append(c.variants, d.Name), found || d.Name == c.wanted
	}
	return found
}

func (v *variant) read(d *decoder) value.Value {
	if v.node == nil {
		d.fail(ErrOtherVariant)
	}
	body := d.values(1)
	if d.err != nil {
		return value.Value{}
	}
	body[0] = v.node.read(d)
	if v.picked {
		d.picked = body[0]
	}
	return value.OfStruct(v.name, body)
}

func (c *compiler) enum(at place, decl *choiceDecl) (*node, error) {
	c.note("enum")
	tag, err := c.expr(at, decl.Tag)
	if err != nil {
		return nil, err
	}
	ch, n, err := c.choice(at, decl, func(v variantDecl) string { return v.Tag })
	if err != nil {
		return nil, err
	}
	n.size = ch.commonSize()
	n.read = func(d *decoder) value.Value {
		key := tag.eval(d)
		v := ch.byKey[key]
		if v != nil {
			return v.read(d)
		}
		d.fail(fmt.Errorf("%w %d", ErrTag, int64(key)))
		return value.Value{}
	}
	return n, nil
}

// commonSize is the size that all variants have, if there is one.
func (ch *choice) commonSize() int {
	size := variable
	for i, v := range ch.variants {
		if i > 0 && v.size != size {
			return variable
		}
		size = v.size
	}
	return size
}

// A sized is a size-discriminated union.
type sized struct {
	*choice
	tail int // bytes that belong to later fields
}

func (c *compiler) bySize(at place, decl *choiceDecl) (*node, error) {
	c.note("by size")
	ch, n, err := c.choice(at, decl, func(v variantDecl) string { return v.Size })
	if err != nil {
		return nil, err
	}
	c.pickedBySize = c.pickedBySize || at.selectable
	n.size, n.bySize = variable, &sized{choice: ch}
	n.read = n.bySize.read
	return n, nil
}

func (s *sized) read(d *decoder) value.Value {
	size := d.end - d.pos - s.tail
	v := s.byKey[uint64(size)]
	if v == nil || size < 0 {
		d.fail(fmt.Errorf("%w of %d bytes", ErrSize, size))
		return value.Value{}
	}
	d.end -= s.tail
	body := v.read(d)
	d.pos, d.end = d.end, d.end+s.tail
	return body
}

// union gives every reading of the bytes, since nothing says which is meant, and spans the longest.
// Each must fit, but only the first must know its tags.
func (c *compiler) union(at place, decl *choiceDecl) (*node, error) {
	c.note("union")
	ch, n, err := c.choice(at, decl, nil)
	if err != nil {
		return nil, err
	}
	least := 0
	for _, v := range ch.variants {
		least = max(least, v.size)
	}
	n.size = least
	if slices.ContainsFunc(ch.variants, func(v *variant) bool { return v.size == variable }) {
		n.size = variable
	}
	if decl.Packed && decl.Aligned == 0 {
		n.align = 1
	}
	names := n.shape.Names()
	n.read = func(d *decoder) value.Value {
		start, readings := d.pos, d.values(len(names))
		d.take(least)
		end := d.pos
		for i := 0; i < len(names) && d.err == nil; i++ {
			d.pos = start
			readings[i] = ch.variants[i].node.read(d)
			if i > 0 && errors.Is(d.err, ErrTag) {
				readings[i], d.err = value.Value{}, nil
				continue
			}
			end = max(end, d.pos)
		}
		d.pos = end
		return value.OfStruct(names, readings)
	}
	return n, nil
}
