package abi

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"

	"github.com/indexerd/indexerd/internal/value"
)

// fits reports whether a word is the zero or sign extension of a number of the type.
func fits(t *dataType, word []byte) bool {
	padding := word[:WordSize-t.size/8]
	if t.signed && word[len(padding)] >= 0x80 {
		return bytes.Count(padding, []byte{0xff}) == len(padding)
	}
	return allZero(padding)
}

func decodeNumber(t *dataType, word []byte) value.Value {
	var limbs [4]uint64 // the most significant first
	for i := range limbs {
		limbs[i] = binary.BigEndian.Uint64(word[8*i:])
	}
	negative := t.signed && word[0] >= 0x80
	switch {
	case t.decimals > 0:
	case t.kind() == value.Integer:
		return value.OfSmall(int64(limbs[3]))
	case t.kind() == value.Bigint, limbs[0]|limbs[1]|limbs[2]|limbs[3]>>63 == 0:
		return value.OfInt(int64(limbs[3]))
	}
	if negative {
		var borrow uint64
		for i := len(limbs) - 1; i >= 0; i-- {
			limbs[i], borrow = bits.Sub64(0, limbs[i], borrow)
		}
	}
	return value.OfDecimal(decimal(limbs[:], negative, t.decimals))
}

// decimal spells a magnitude, which it uses up. Nearly every log has an amount, and math/big takes several allocations for each.
func decimal(limbs []uint64, negative bool, decimals int) string {
	const groupDigits, group = 18, 1e18
	var buffer [5*groupDigits + 2]byte
	at := len(buffer)
	for len(limbs) > 0 || len(buffer)-at <= decimals {
		var rest uint64
		for i := range limbs {
			limbs[i], rest = bits.Div64(rest, limbs[i], group)
		}
		// The added 1 keeps the group's leading zeros, and the next group writes over it.
		at -= groupDigits
		strconv.AppendUint(buffer[:at-1], group+rest, 10)
		for len(limbs) > 0 && limbs[0] == 0 {
			limbs = limbs[1:]
		}
	}
	point := len(buffer) - decimals
	for at < point-1 && buffer[at] == '0' {
		at++
	}
	if negative {
		at--
		buffer[at] = '-'
	}
	if decimals > 0 {
		return string(buffer[at:point]) + "." + string(buffer[point:])
	}
	return string(buffer[at:])
}
