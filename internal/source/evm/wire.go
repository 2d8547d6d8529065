package evm

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

type (
	address [abi.AddressSize]byte
	hash    abi.Word
	// A quantity is written in hex. Some nodes send a decimal number, bare or in quotes.
	quantity int64
)

func (a address) String() string                { return abi.Hex(a[:]) }
func (a address) MarshalText() ([]byte, error)  { return []byte(a.String()), nil }
func (a *address) UnmarshalJSON(b []byte) error { return parseFixed(a[:], b) }
func (h hash) String() string                   { return abi.Hex(h[:]) }
func (h hash) MarshalText() ([]byte, error)     { return []byte(h.String()), nil }
func (q quantity) MarshalText() ([]byte, error) {
	return strconv.AppendInt([]byte("0x"), int64(q), 16), nil
}

// UnmarshalJSON reads a hash. One that the node leaves blank is zero.
func (h *hash) UnmarshalJSON(text []byte) error {
	if isBlank(text) {
		*h = hash{}
		return nil
	}
	return parseFixed(h[:], text)
}

func (q *quantity) UnmarshalJSON(text []byte) error {
	digits, base := bytes.Trim(text, `"`), 10
	if len(digits) >= 2 && digits[0] == '0' && digits[1]|lowerCase == 'x' {
		digits, base = digits[2:], 16
	}
	if len(digits) == 0 && base == 16 {
		*q = 0
		return nil
	}
	n, err := strconv.ParseUint(string(digits), base, 63)
	if err != nil {
		return fmt.Errorf("%.80q is not a quantity", text)
	}
	*q = quantity(n)
	return nil
}

// An optional is a quantity that can be done without. Whatever cannot be read as one counts as absent.
type optional struct {
	value quantity
	known bool
}

func (o *optional) UnmarshalJSON(text []byte) error {
	o.known = o.value.UnmarshalJSON(text) == nil
	return nil
}

// asTime reads a timestamp, or gives the zero time. Some chains count in milliseconds or less, which the size tells.
func (o optional) asTime() time.Time {
	const year5138 = 100_000_000_000 // in seconds
	n := int64(o.value)
	switch {
	case !o.known:
		return time.Time{}
	case n < year5138:
		return time.Unix(n, 0).UTC()
	case n < year5138*1e3:
		return time.UnixMilli(n).UTC()
	case n < year5138*1e6:
		return time.UnixMicro(n).UTC()
	default:
		return time.UnixMicro(n / 1e3).UTC()
	}
}

// A length is how many items a JSON array has. Any other value has none.
type length int

func (l *length) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*l = 0
	if dec.PeekKind() != '[' {
		return dec.SkipValue()
	}
	return readEach(dec, '[', func() error {
		*l++
		return dec.SkipValue()
	})
}

// lowerCase is the bit that makes an ASCII letter a small one.
const lowerCase = 0x20

// hexDigits returns the content of a JSON string without its prefix. That is 0x, or a chain's own, such as xdc, or none.
func hexDigits(text []byte) ([]byte, bool) {
	if len(text) < 2 || text[0] != '"' {
		return nil, false
	}
	digits := text[1 : len(text)-1]
	switch {
	case len(digits) >= 2 && digits[0] == '0' && digits[1]|lowerCase == 'x':
		return digits[2:], true
	case len(digits) == 3+2*abi.AddressSize && bytes.ContainsAny(digits[:3], "xX"):
		return digits[3:], true
	}
	return digits, true
}

// isBlank reports whether a value is one of the ways in which nodes write "no bytes".
func isBlank(text []byte) bool {
	switch string(text) {
	case `null`, `""`, `"0x"`, `"0x0"`:
		return true
	}
	return false
}

// parseFixed fills into from a JSON string of hex.
func parseFixed(into, text []byte) error {
	digits, ok := hexDigits(text)
	if ok && len(digits) == 2*len(into) {
		_, err := hex.Decode(into, digits)
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.80q is not %d bytes in hex", text, len(into))
}

// parseWord is parseFixed for a topic, which some nodes write as a quantity, without its leading zeros.
func parseWord(into, text []byte) error {
	digits, _ := hexDigits(text)
	missing := 2*len(into) - len(digits)
	if missing > 0 && bytes.HasPrefix(text, []byte(`"0x`)) {
		text = fmt.Appendf(nil, `"0x%0*d%s"`, missing, 0, digits)
	}
	return parseFixed(into, text)
}

// appendBytes appends the content of a JSON string of hex.
func appendBytes(b, text []byte) ([]byte, error) {
	if isBlank(text) {
		return b, nil
	}
	digits, ok := hexDigits(text)
	b, err := hex.AppendDecode(b, digits)
	if !ok || err != nil {
		return b, fmt.Errorf("%.80q is not bytes in hex", text)
	}
	return b, nil
}

// readEach reads an array or an object, and leaves each element or member to read. A null has none.
func readEach(dec *jsontext.Decoder, open jsontext.Kind, read func() error) error {
	token, err := dec.ReadToken()
	if err != nil || token.Kind() == 'n' {
		return err
	}
	if token.Kind() != open {
		return fmt.Errorf("the node's answer has %s in place of %s", token.Kind(), open)
	}
	for kind := dec.PeekKind(); kind != ']' && kind != '}'; kind = dec.PeekKind() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}
