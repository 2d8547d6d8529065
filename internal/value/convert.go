package value

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// String returns v as text: bytes in 0x hex, times in RFC 3339, structs and lists as JSON, null as "".
func (v Value) String() string {
	switch v.kind {
	case Integer, Bigint:
		return strconv.FormatInt(int64(v.word), 10)
	case Double:
		return strconv.FormatFloat(math.Float64frombits(v.word), 'g', -1, 64)
	case Boolean:
		return strconv.FormatBool(v.word == 1)
	case Timestamp:
		return time.UnixMicro(int64(v.word)).UTC().Format(time.RFC3339Nano)
	case Bytes:
		return "0x" + hex.EncodeToString(v.bytes())
	case Struct, List:
		return string(v.AppendJSON(nil))
	}
	if f := v.form(); f != nil && f.spell != nil {
		return string(f.spell(nil, v.bytes()))
	}
	return v.text()
}

// AppendClean appends v as text that PostgreSQL accepts.
func (v Value) AppendClean(text []byte) []byte {
	if f := v.form(); f != nil && f.spell != nil {
		return f.spell(text, v.bytes())
	}
	if v.kind == Struct || v.kind == List {
		return v.AppendJSON(text)
	}
	return append(text, Clean(v.String())...)
}

// Decimal returns v as an exact number. Text may be decimal or 0x hex.
func (v Value) Decimal() (Decimal, error) {
	switch v.kind {
	case Integer, Bigint, Numeric, Double, Text:
		text := v.String()
		if digits, isHex := cutHexPrefix(text); isHex && len(digits) <= maxDigits/2 {
			// SetString would take several times as long.
			if b, err := hex.DecodeString("0"[:len(digits)%2] + digits); err == nil && len(b) > 0 {
				text = new(big.Int).SetBytes(b).String()
			}
		}
		if d, ok := parseDecimal(text); ok {
			return d, nil
		}
	}
	return Decimal{}, v.isNot("a number")
}

// Int returns v as a whole number of 64 bits.
func (v Value) Int() (int64, error) {
	if v.kind == Integer || v.kind == Bigint {
		return int64(v.word), nil
	}
	d, err := v.Decimal()
	if err != nil {
		return 0, err
	}
	if strings.Trim(d.Fraction, "0") != "" {
		return 0, v.isNot("a whole number")
	}
	d.Fraction = ""
	n, err := strconv.ParseInt(d.String(), 10, 64)
	if err != nil {
		return 0, v.isNot("within 64 bits")
	}
	return n, nil
}

// Float returns the floating-point number nearest to v.
func (v Value) Float() (float64, error) {
	if v.kind == Double {
		return math.Float64frombits(v.word), nil
	}
	d, err := v.Decimal()
	if err != nil {
		return 0, err
	}
	f, err := strconv.ParseFloat(d.String(), 64)
	if err != nil {
		return 0, v.isNot("within the range of a double")
	}
	return f, nil
}

// Bool returns v as a boolean. Chains without booleans use 0 and 1.
func (v Value) Bool() (bool, error) {
	switch v.String() {
	case "true", "1":
		return true, nil
	case "false", "0":
		return false, nil
	}
	return false, v.isNot("a boolean")
}

// Time returns v as a time. A number is Unix seconds, and other text RFC 3339.
func (v Value) Time() (time.Time, error) {
	const year10000 = 253402300800
	if v.kind == Timestamp {
		return time.UnixMicro(int64(v.word)), nil
	}
	if seconds, err := v.Int(); err == nil && seconds > -year10000/4 && seconds < year10000 {
		return time.Unix(seconds, 0), nil
	}
	if t, err := time.Parse(time.RFC3339Nano, v.String()); err == nil {
		return t, nil
	}
	return time.Time{}, v.isNot("a time in Unix seconds or RFC 3339")
}

// Bytes returns v as bytes, which must not be changed. Text in 0x hex is decoded, and other text is taken as it is.
func (v Value) Bytes() ([]byte, error) {
	if v.kind == Bytes {
		return v.bytes(), nil
	}
	if v.kind != Text {
		return nil, v.isNot("bytes")
	}
	text := v.String()
	if digits, isHex := cutHexPrefix(text); isHex {
		if b, err := hex.DecodeString(digits); err == nil {
			return b, nil
		}
	}
	return []byte(text), nil
}

func cutHexPrefix(s string) (string, bool) {
	if len(s) >= 2 && s[0] == '0' && s[1]|0x20 == 'x' {
		return s[2:], true
	}
	return s, false
}

func (v Value) isNot(what string) error {
	return fmt.Errorf("%s %.80q is not %s", v.kind, v.String(), what)
}
