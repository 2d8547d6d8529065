package abi

import (
	"errors"
	"fmt"
	"sync"

	"github.com/indexerd/indexerd/internal/value"
)

// The ways in which bytes fail to be a type.
var (
	ErrShort = errors.New("too few bytes")
	ErrTag   = errors.New("no variant has the tag")
	ErrSize  = errors.New("no variant has the size")
	// ErrOtherVariant means that the bytes hold a variant that was not asked for.
	ErrOtherVariant = errors.New("another variant")
)

// valuesPerByte bounds what parts without bytes, such as empty structs, can make a decoder allocate.
const valuesPerByte = 16

// A Decoder decodes one type. It is safe for concurrent use.
type Decoder struct {
	// Root is the shape of the type, and Data that of the chosen variant, or Root again.
	Root, Data value.Type
	// Size is the type's size, or negative if that varies.
	Size int
	// BySize says that the type tells its variants apart by the size of the bytes, and so refuses any other size.
	BySize bool
	// Digest changes when the decoding may.
	Digest string

	root         *node
	whole        bool
	parts, spans int
	pool         sync.Pool // of *decoder
}

// Decode reads a value from the start of b, which must not change while that is used. Bytes may follow the value.
func (dec *Decoder) Decode(b []byte) (root, data value.Value, err error) {
	root, data, _, err = dec.decode(b)
	return root, data, err
}

func (dec *Decoder) decode(b []byte) (root, data value.Value, size int, err error) {
	d, _ := dec.pool.Get().(*decoder)
	if d == nil {
		d = &decoder{spans: make([]span, dec.spans+1)}
	}
	clear(d.spans)
	d.buf, d.end, d.budget = b, len(b), 1024+dec.parts+valuesPerByte*len(b)
	root = dec.root.read(d)
	data, size, err = d.picked, d.pos, d.err
	*d = decoder{spans: d.spans, usual: d.used}
	dec.pool.Put(d)
	switch {
	case err != nil:
		return value.Value{}, value.Value{}, 0, err
	case dec.whole:
		data = root
	}
	return root, data, size, nil
}

// A decoder is the state of one decoding. After the first error, nothing that it reads counts.
type decoder struct {
	buf      []byte
	pos, end int
	err      error
	picked   value.Value
	spans    []span // of the fields that expressions name; the first is for all others
	budget   int    // values still allowed

	// Values are cut from larger allocations, the first as large as the last decoding needed.
	slab        []value.Value
	used, usual int
}

type span struct{ start, end int }

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// take consumes n bytes, or fails and returns none.
func (d *decoder) take(n int) []byte {
	if n > d.end-d.pos {
		d.fail(fmt.Errorf("%w: %d are needed at offset %d of %d", ErrShort, n, d.pos, d.end))
		return nil
	}
	d.pos += n
	return d.buf[d.pos-n : d.pos]
}

// values returns room for n values, or fails and returns none.
func (d *decoder) values(n int) []value.Value {
	const slabSize = 256
	d.budget -= n
	if d.budget < 0 {
		d.fail(fmt.Errorf("%d bytes claim to hold more than %d values each", len(d.buf), valuesPerByte))
		return nil
	}
	if n > len(d.slab) {
		d.slab = make([]value.Value, max(n, min(max(d.usual, d.used), slabSize)))
	}
	d.used += n
	room := d.slab[:n:n]
	d.slab = d.slab[n:]
	return room
}
