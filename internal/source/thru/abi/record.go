package abi

import (
	"cmp"
	"fmt"

	"github.com/indexerd/indexerd/internal/value"
)

// A record is a struct.
type record struct {
	fields []*field
	byName map[string]*field
	names  []string
	cuts   []cut
	// padTo is the multiple that the size is rounded up to.
	padTo int
	fixed bool
	span  int // where decoding notes the struct's start; 0 until an expression needs it
}

type field struct {
	*node
	name   string
	index  int
	padTo  int
	offset int // known while every earlier field has a fixed size
	span   int // where decoding notes the field's bytes; 0 until an expression names it
}

// A scope is a struct as far as it is compiled, inside those that enclose it.
type scope struct {
	outer   *scope
	record  *record
	current string // the field being compiled
	// outermost says that the struct begins where the buffer does.
	outermost bool
}

func (c *compiler) record(at place, decl *structDecl) (*node, error) {
	c.note("struct", decl.Packed)
	r := &record{byName: map[string]*field{}, padTo: 1, fixed: true}
	at.scope = &scope{outer: at.scope, record: r, outermost: at.scope == nil && at.selectable}
	at.padded = at.padded || !decl.Packed
	n := &node{record: r, read: r.read, align: 1, shape: value.StructOf()}
	for _, d := range decl.Fields {
		if d.Role == "synthetic" {
			continue
		}
		f, err := c.field(at, d)
		if err != nil {
			return nil, err
		}
		r.fixed = r.fixed && f.size != variable
		if !decl.Packed {
			f.padTo = f.align
		}
		// Only the fields before the first of variable size count towards the struct's alignment.
		if r.fixed {
			n.align = max(n.align, f.padTo)
		}
		f.offset = roundUp(n.size, f.padTo)
		n.size = f.offset + f.size
		r.fields, r.names, r.byName[f.name] = append(r.fields, f), append(r.names, f.name), f
		n.shape.Fields = append(n.shape.Fields, value.Always(f.name, f.shape))
	}
	n.align = cmp.Or(int(decl.Aligned), n.align)
	if !decl.Packed {
		r.padTo = n.align
	}
	n.size = roundUp(n.size, r.padTo)
	if !r.fixed {
		n.size = variable
	}
	r.reserveTail()
	c.cutBySiblings(r)
	return n, nil
}

func (c *compiler) field(at place, decl fieldDecl) (*field, error) {
	r := at.scope.record
	if decl.Name == "" || r.byName[decl.Name] != nil {
		return nil, fmt.Errorf("field %d needs a name of its own", len(r.fields)+1)
	}
	c.note("field", decl.Name)
	at.scope.current = decl.Name
	n, err := c.kind(at, &decl.Kind)
	if err != nil {
		return nil, err
	}
	c.applyFormat(n, decl.Format)
	return &field{node: n, name: decl.Name, index: len(r.fields), padTo: 1}, nil
}

// reserveTail tells a size-discriminated union how many bytes the fields after it take.
func (r *record) reserveTail() {
	for i, tail := len(r.fields)-1, 0; i >= 0; i-- {
		f := r.fields[i]
		if f.bySize != nil {
			f.bySize.tail = tail
		}
		tail += max(r.fields[i].size, 0)
	}
}

// watch makes decoding note where a field's bytes are.
func (c *compiler) watch(f *field) int {
	if f.span == 0 {
		c.spans++
		f.span = c.spans
	}
	return f.span
}

func (r *record) read(d *decoder) value.Value {
	start, values := d.pos, d.values(len(r.fields))
	d.spans[r.span] = span{start, start}
	for i, f := range r.fields {
		if f.padTo > 1 {
			d.take(padding(d.pos-start, f.padTo))
		}
		if d.err != nil {
			return value.Value{}
		}
		from := d.pos
		values[i] = f.read(d)
		d.spans[f.span] = span{from, d.pos}
	}
	pad := padding(d.pos-start, r.padTo)
	if r.fixed {
		d.take(pad)
	} else {
		// Thru's tools disagree on whether such a struct is padded, so the bytes may end first.
		d.take(min(pad, d.end-d.pos))
	}
	if d.err != nil {
		return value.Value{}
	}
	for _, cut := range r.cuts {
		values[cut.bytes.index] = cut.show(d)
	}
	return value.OfStruct(r.names, values)
}

func padding(offset, multiple int) int {
	if multiple == 1 {
		return 0
	}
	return (multiple - offset%multiple) % multiple
}

func roundUp(offset, multiple int) int { return offset + padding(offset, multiple) }
