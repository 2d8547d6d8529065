package abi

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/indexerd/indexerd/internal/value"
)

// maxOverlap is how often the data may be read. Compilers never let two offsets
// lead to the same bytes, but any contract can, and so spell a huge value in a small log.
const maxOverlap = 4

// AddressSize is the bytes in an address.
const AddressSize = 20

var (
	errOutside = errors.New("an offset or length leads outside the data")
	errOverlap = errors.New("offsets lead to the same data too many times")
)

type decoder struct {
	// budget is how many more bytes may be reached through offsets.
	budget int
}

// member decodes the value whose head is at an offset in a tuple. The head is known to be there.
func (d *decoder) member(t *dataType, enclosing []byte, at int) (value.Value, error) {
	if t.dynamic {
		var err error
		if at, err = length(enclosing[at:], len(enclosing)); err != nil {
			return value.Value{}, err
		}
	}
	return d.value(t, enclosing[at:])
}

func (d *decoder) value(t *dataType, data []byte) (value.Value, error) {
	if !t.hashed() {
		return decodeWord(t, data[:WordSize])
	}
	count, size := max(t.size, len(t.members)), t.heads
	if t.class != tuple && t.size == 0 {
		unit := 1
		if t.class == array {
			unit = t.elem.head()
		}
		var err error
		if count, err = length(data, (len(data)-WordSize)/unit); err != nil {
			return value.Value{}, err
		}
		data, size = data[WordSize:], count*unit
	}
	if t.dynamic {
		if size > len(data) {
			return value.Value{}, errOutside
		}
		if d.budget -= size; d.budget < 0 {
			return value.Value{}, errOverlap
		}
	}
	switch t.class {
	case byteString:
		return value.OfBytes(data[:size]), nil
	case textString:
		return value.OfText(string(data[:size])), nil
	}
	return d.parts(t, data, count)
}

// parts decodes the members of a tuple or the elements of an array.
func (d *decoder) parts(t *dataType, data []byte, count int) (value.Value, error) {
	items, at := make([]value.Value, count), 0
	for i := range items {
		part := t.elem
		if t.class == tuple {
			part = t.members[i]
		}
		var err error
		if items[i], err = d.member(part, data, at); err != nil {
			return value.Value{}, err
		}
		at += part.head()
	}
	if t.class == tuple {
		return value.OfStruct(t.names, items), nil
	}
	return value.OfList(items), nil
}

// length reads the first word as an offset or count of at most limit.
func length(data []byte, limit int) (int, error) {
	if len(data) < WordSize || !allZero(data[:WordSize-8]) {
		return 0, errOutside
	}
	n := binary.BigEndian.Uint64(data[WordSize-8:])
	if n > uint64(limit) {
		return 0, errOutside
	}
	return int(n), nil
}

// decodeWord refuses a word with bits beyond its type, as dropping them would invent a value.
func decodeWord(t *dataType, word []byte) (value.Value, error) {
	switch {
	case t.class == number && fits(t, word):
		return decodeNumber(t, word), nil
	case t.class == address && allZero(word[:WordSize-AddressSize]):
		return InHex.Of(word[WordSize-AddressSize:]), nil
	case t.class == boolean && allZero(word[:WordSize-1]) && word[WordSize-1] <= 1:
		return value.OfBool(word[WordSize-1] == 1), nil
	case t.class == fixedBytes && t.size == WordSize:
		return InHex.Of(word), nil
	case t.class == fixedBytes && allZero(word[t.size:]):
		return value.OfBytes(word[:t.size]), nil
	}
	return value.Value{}, fmt.Errorf("%s is not a valid %s", Hex(word), t.canonical)
}

// InHex is the form of addresses and hashes.
var InHex = value.Spelling(appendHex)

func appendHex(text, b []byte) []byte { return hex.AppendEncode(append(text, "0x"...), b) }

// Hex spells an address or a hash.
func Hex(b []byte) string { return string(appendHex(make([]byte, 0, 2+2*WordSize), b)) }

var zeros Word

func allZero(b []byte) bool { return bytes.Equal(b, zeros[:len(b)]) }
