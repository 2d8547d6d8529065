package syntax

import (
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/source/aleo/hashes"
)

// Bech32m is specified by BIP 350.
const (
	bech32Alphabet = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
	bech32mResidue = 0x2bc830a3
	checksumLength = 6
)

type checksum uint32

func newChecksum(prefix string) checksum {
	sum := checksum(1)
	for i := range len(prefix) {
		sum.add(prefix[i] >> 5)
	}
	sum.add(0)
	for i := range len(prefix) {
		sum.add(prefix[i] & 31)
	}
	return sum
}

func (c *checksum) add(digit byte) {
	top := *c >> 25
	*c = *c&0x1ffffff<<5 ^ checksum(digit) ^
		top&1*0x3b6a57b2 ^ top>>1&1*0x26508e6d ^ top>>2&1*0x1ea119fa ^ top>>3&1*0x3d4233dd ^ top>>4&1*0x2a1462b3
}

func isBech32m(text string) bool {
	prefix, digits, _ := strings.Cut(text, "1")
	sum := newChecksum(prefix)
	for i := range len(digits) {
		digit := strings.IndexByte(bech32Alphabet, digits[i])
		if digit < 0 {
			return false
		}
		sum.add(byte(digit))
	}
	return sum == bech32mResidue
}

// bech32Bits returns the bytes that a valid text spells, each with its least significant bit first.
func bech32Bits(text string) hashes.Bits {
	_, digits, _ := strings.Cut(text, "1")
	var bits hashes.Bits
	for _, digit := range digits[:len(digits)-checksumLength] {
		bits = bits.AppendSize(strings.IndexRune(bech32Alphabet, digit), 5)
		slices.Reverse(bits[len(bits)-5:])
	}
	for octet := range slices.Chunk(bits, 8) {
		slices.Reverse(octet)
	}
	return bits
}

// Bech32m spells data as Aleo spells addresses and ids.
func Bech32m(prefix string, data []byte) string {
	out, sum := []byte(prefix+"1"), newChecksum(prefix)
	for bit := 0; bit < 8*len(data); bit += 5 {
		window := uint(data[bit/8]) << 8
		if bit/8+1 < len(data) {
			window |= uint(data[bit/8+1])
		}
		digit := byte(window >> (11 - bit%8) & 31)
		sum.add(digit)
		out = append(out, bech32Alphabet[digit])
	}
	for range checksumLength {
		sum.add(0)
	}
	for i := checksumLength - 1; i >= 0; i-- {
		out = append(out, bech32Alphabet[(sum^bech32mResidue)>>(5*i)&31])
	}
	return string(out)
}
