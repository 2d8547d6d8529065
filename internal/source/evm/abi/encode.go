package abi

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/value"
)

// Arity is how many arguments the function takes.
func (f *Function) Arity() int { return len(f.inputs.members) }

// EncodeCall returns the input of a call. Text stands for the number, address or bytes that it spells.
func (f *Function) EncodeCall(arguments []value.Value) ([]byte, error) {
	encoded, err := encode(f.inputs, value.OfList(arguments))
	return slices.Concat(f.Selector[:], encoded), err
}

// CheckArgument fails if a value cannot be the argument at a position.
func (f *Function) CheckArgument(position int, argument value.Value) error {
	_, err := encode(f.inputs.members[position], argument)
	return err
}

// CheckArgumentKind fails if no value of a kind can be the argument at a position.
func (f *Function) CheckArgumentKind(position int, kind value.Kind) error {
	t := f.inputs.members[position]
	var takes []value.Kind
	switch t.class {
	case number:
		takes = []value.Kind{value.Integer, value.Bigint, value.Numeric, value.ID, value.Text}
	case address:
		takes = []value.Kind{value.ID, value.Text}
	case boolean:
		takes = []value.Kind{value.Boolean}
	case fixedBytes, byteString, textString:
		takes = []value.Kind{value.Bytes, value.ID, value.Text}
	case array, tuple:
		takes = []value.Kind{value.List, value.Struct}
	}
	if kind != value.None && kind != value.JSON && !slices.Contains(takes, kind) {
		return fmt.Errorf("is of the type %s, and %s takes %s there", kind, f.Signature, t.canonical)
	}
	return nil
}

func encode(t *dataType, v value.Value) ([]byte, error) {
	if v.IsNull() {
		return nil, fmt.Errorf("null is not a valid %s", t.canonical)
	}
	isComposite := v.Kind() == value.List || v.Kind() == value.Struct
	if isComposite != (t.class == array || t.class == tuple) {
		return nil, fmt.Errorf("%.80q is not a valid %s", v, t.canonical)
	}
	if isComposite {
		return encodeParts(t, v.Items())
	}
	text := v.String()
	switch t.class {
	case textString:
		return encodeBytes([]byte(text)), nil
	case byteString:
		content := make([]byte, max(len(text)-len("0x"), 0)/2)
		err := ParseHex(content, text)
		return encodeBytes(content), err
	}
	word, err := encodeTopic(t, text)
	return word[:], err
}

func encodeBytes(content []byte) []byte {
	padding := (WordSize - len(content)%WordSize) % WordSize
	return slices.Concat(encodeLength(len(content)), content, zeros[:padding])
}

func encodeLength(n int) []byte {
	return binary.BigEndian.AppendUint64(make([]byte, WordSize-8, WordSize), uint64(n))
}

// encodeParts encodes the members of a tuple or the elements of an array.
func encodeParts(t *dataType, items []value.Value) ([]byte, error) {
	var count, heads, tails []byte
	headsSize := t.heads
	if t.class == array && t.size == 0 {
		count, headsSize = encodeLength(len(items)), len(items)*t.elem.head()
	} else if wanted := max(t.size, len(t.members)); len(items) != wanted {
		return nil, fmt.Errorf("%s takes %d values, not %d", t.canonical, wanted, len(items))
	}
	for i, item := range items {
		part := t.elem
		if t.class == tuple {
			part = t.members[i]
		}
		encoded, err := encode(part, item)
		if err != nil {
			return nil, err
		}
		if part.dynamic {
			heads = append(heads, encodeLength(headsSize+len(tails))...)
			tails = append(tails, encoded...)
		} else {
			heads = append(heads, encoded...)
		}
	}
	return slices.Concat(count, heads, tails), nil
}
