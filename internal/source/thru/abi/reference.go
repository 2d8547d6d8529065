package abi

import (
	"fmt"
	"strconv"
	"strings"
)

// A location is where an integer lies: at an offset into the bytes that a span notes.
type location struct {
	span, offset int
	primitive    *primitive
}

// reference compiles a field-ref. It reads the bytes again, so it is blind to presentation.
func (c *compiler) reference(innermost *scope, path []string) (expr, error) {
	spelled := strings.Join(path, "/")
	if spelled == "__buffer_size" {
		return c.bufferSize(innermost), nil
	}
	start, steps := innermost, strings.FieldsFunc(spelled, func(r rune) bool { return r == '/' || r == '.' })
	for i := strings.Count(spelled, ".."); i > 0 && start != nil; i-- {
		start = start.outer
	}
	first, rest := lookUp(start, innermost, steps)
	if first == nil {
		first, rest = lookUp(innermost, innermost, steps)
	}
	if first == nil {
		return expr{}, fmt.Errorf("the field-ref %v names no earlier field", path)
	}
	outer := c.watch(first)
	at, ok := c.locate(location{span: outer}, first.node, rest)
	if !ok {
		return expr{}, fmt.Errorf("the field-ref %v does not lead to an integer", path)
	}
	return expr{eval: func(d *decoder) uint64 {
		within, s := d.spans[outer], d.spans[at.span]
		// A span outside the outer field is left over from an earlier element.
		if s.start < within.start || s.start+at.offset+at.primitive.size > s.end {
			d.fail(fmt.Errorf("%w: the element %v does not exist", ErrShort, path))
			return 0
		}
		return at.primitive.bits(d.buf[s.start+at.offset:])
	}}, nil
}

// bufferSize counts the bytes from the start of the enclosing struct to the end of the buffer.
func (c *compiler) bufferSize(enclosing *scope) expr {
	if enclosing == nil || enclosing.outermost {
		return expr{eval: func(d *decoder) uint64 { return uint64(len(d.buf)) }}
	}
	c.note("from its struct")
	r := enclosing.record
	if r.span == 0 {
		c.spans++
		r.span = c.spans
	}
	return expr{eval: func(d *decoder) uint64 { return uint64(d.end - d.spans[r.span].start) }}
}

// lookUp finds the finished field at which a path begins, from a scope outwards.
func lookUp(from, innermost *scope, steps []string) (*field, []string) {
	for s := from; s != nil && len(steps) > 0; s = s.outer {
		f, rest := s.find(innermost, steps)
		if f != nil {
			return f, rest
		}
	}
	return nil, nil
}

// find also follows a path through the fields that are still open around the reference.
func (s *scope) find(innermost *scope, steps []string) (*field, []string) {
	f := s.record.byName[steps[0]]
	if f != nil {
		return f, steps[1:]
	}
	if s == innermost || s.current != steps[0] || len(steps) == 1 {
		return nil, nil
	}
	inner := innermost
	for inner.outer != s {
		inner = inner.outer
	}
	return inner.find(innermost, steps[1:])
}

// locate follows steps from n, which lies at `at`.
func (c *compiler) locate(at location, n *node, steps []string) (location, bool) {
	switch {
	case len(steps) == 0:
		at.primitive = n.primitive
		return at, n.isInteger()
	case n.record != nil:
		f := n.record.byName[steps[0]]
		if f == nil {
			return at, false
		}
		at.offset += f.offset
		if !n.record.fixed {
			at = location{span: c.watch(f)}
		}
		return c.locate(at, f.node, steps[1:])
	case n.array != nil:
		index, err := strconv.ParseUint(steps[0], 10, 24)
		if err != nil {
			return at, false
		}
		return c.locateElement(at, n, int(index), steps[1:])
	}
	return at, false
}

func (c *compiler) locateElement(at location, n *node, index int, steps []string) (location, bool) {
	a := n.array
	if a.element.size != variable {
		at.offset += index * a.element.size
		at, ok := c.locate(at, a.element, steps)
		return at, ok && (n.size == variable || index*a.element.size < n.size)
	}
	if a.element.record == nil {
		return at, false
	}
	at, ok := c.locate(at, a.element, steps)
	c.spans++
	a.pins = append(a.pins, pin{index: index, from: at.span, to: c.spans})
	at.span = c.spans
	return at, ok
}
