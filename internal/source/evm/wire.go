package evm

import (
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

type (
	address [abi.AddressSize]byte
	hash    abi.Word
	// A quantity is written in hex. Some nodes send a JSON number.
	quantity int64
)

// A header is what is needed of a block. Chains differ in the rest.
type header struct {
	Number  quantity  `json:"number"`
	Hash    hash      `json:"hash"`
	Parent  hash      `json:"parentHash"`
	Time    quantity  `json:"timestamp"`
	GasUsed *quantity `json:"gasUsed"`
	Bloom   bloom     `json:"logsBloom"`
}

func (a address) String() string                { return abi.Hex(a[:]) }
func (a address) MarshalText() ([]byte, error)  { return []byte(a.String()), nil }
func (a *address) UnmarshalJSON(b []byte) error { return parseFixed(a[:], b) }
func (h hash) String() string                   { return abi.Hex(h[:]) }
func (h hash) MarshalText() ([]byte, error)     { return []byte(h.String()), nil }
func (h *hash) UnmarshalJSON(b []byte) error    { return parseFixed(h[:], b) }
func (q quantity) MarshalText() ([]byte, error) {
	return strconv.AppendInt([]byte("0x"), int64(q), 16), nil
}

func (q *quantity) UnmarshalJSON(text []byte) error {
	digits, base := text, 10
	if hexadecimal, ok := hexDigits(text); ok {
		digits, base = hexadecimal, 16
	}
	n, err := strconv.ParseUint(string(digits), base, 63)
	if err != nil {
		return fmt.Errorf("%.80q is not a quantity", text)
	}
	*q = quantity(n)
	return nil
}

// hexDigits returns what follows 0x in a JSON string.
func hexDigits(text []byte) ([]byte, bool) {
	const opening = `"0x`
	if len(text) <= len(opening) || string(text[:len(opening)]) != opening {
		return nil, false
	}
	return text[len(opening) : len(text)-1], true
}

// parseFixed fills into from a JSON string of hex.
func parseFixed(into, text []byte) error {
	if digits, ok := hexDigits(text); ok && len(digits) == 2*len(into) {
		if _, err := hex.Decode(into, digits); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.80q is not %d bytes in hex", text, len(into))
}

// appendBytes appends the content of a JSON string of hex.
func appendBytes(b, text []byte) ([]byte, error) {
	digits, ok := hexDigits(text)
	b, err := hex.AppendDecode(b, digits)
	if !ok || err != nil {
		return b, fmt.Errorf("%.80q is not bytes in hex", text)
	}
	return b, nil
}
