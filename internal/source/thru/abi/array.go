package abi

import (
	"fmt"

	"github.com/indexerd/indexerd/internal/value"
)

type array struct {
	count   expr
	element *node
	pins    []pin
}

// A pin keeps a span of one element of a jagged array, which the next element would overwrite.
type pin struct{ index, from, to int }

func (c *compiler) array(at place, decl *arrayDecl) (*node, error) {
	c.note("array")
	at.selectable = false
	count, err := c.expr(at, decl.Size)
	if err != nil {
		return nil, err
	}
	element, err := c.kind(at, &decl.Element)
	if err != nil {
		return nil, err
	}
	a := &array{count: count, element: element}
	n := &node{array: a, read: a.read, shape: value.ListOf(element.shape), size: variable, align: element.align}
	if count.constant && element.size != variable {
		length := count.eval(nil)
		if length > maxSize/uint64(max(element.size, 1)) {
			return nil, errTooLarge
		}
		n.size = int(length) * element.size
	}
	switch element.primitive {
	case primitives["u8"]:
		n.showBytes(formats["hex"])
	case primitives["char"]:
		n.showBytes(&format{value.Text, untilNUL})
	}
	return n, nil
}

// length returns the number of elements, once it is sure that so many can exist.
func (a *array) length(d *decoder) int {
	count, most := a.count.eval(d), d.budget
	if a.element.size > 0 {
		most = (d.end - d.pos) / a.element.size
	}
	if count > uint64(max(most, 0)) {
		d.fail(fmt.Errorf("%w: %d elements are claimed at offset %d of %d", ErrShort, count, d.pos, d.end))
		return 0
	}
	return int(count)
}

func (a *array) read(d *decoder) value.Value {
	items := d.values(a.length(d))
	for i := 0; i < len(items) && d.err == nil; i++ {
		items[i] = a.element.read(d)
		for _, p := range a.pins {
			if p.index == i {
				d.spans[p.to] = d.spans[p.from]
			}
		}
	}
	return value.OfList(items)
}

func (n *node) isBytes() bool {
	return n.array != nil && (n.array.element.primitive == primitives["u8"] || n.array.element.primitive == primitives["char"])
}

// showBytes makes an array of bytes a single value.
func (n *node) showBytes(f *format) {
	a := n.array
	n.shape = value.Type{Kind: f.kind}
	n.read = func(d *decoder) value.Value { return f.show(d.take(a.length(d))) }
}
