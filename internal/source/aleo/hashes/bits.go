// Package hashes computes Aleo's hashes on the Edwards curve over BLS12-377: BHP, and the address of a program.
package hashes

import "math/big"

// Bits is the input of a hash. Numbers and bytes go in with their least significant bit first.
type Bits []bool

// FieldBits is the width of a field element.
const FieldBits = 253

// AppendSize adds a small number in width bits.
func (b Bits) AppendSize(n, width int) Bits {
	for i := range width {
		b = append(b, n>>i&1 == 1)
	}
	return b
}

// AppendNumber adds the low bits of a number, in two's complement.
func (b Bits) AppendNumber(n *big.Int, width int) Bits {
	for i := range width {
		b = append(b, n.Bit(i) == 1)
	}
	return b
}

// AppendText adds each byte of a text.
func (b Bits) AppendText(text string) Bits {
	for i := range len(text) {
		b = b.AppendSize(int(text[i]), 8)
	}
	return b
}

// PadTo adds zeros up to a length.
func (b Bits) PadTo(length int) Bits { return append(b, make(Bits, length-len(b))...) }
