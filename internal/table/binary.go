package table

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/indexerd/indexerd/internal/value"
)

// Fields are written in PostgreSQL's binary format: a length, or -1 for NULL, and the bytes.
// It is done here, on the fetching goroutines, so that a commit only sends bytes.

const (
	nullLength = math.MaxUint32
	// epochMicros is PostgreSQL's epoch, 2000-01-01, in Unix microseconds.
	epochMicros  = 946684800e6
	jsonbVersion = 1
)

// AppendLength begins a field of n bytes.
func AppendLength(b []byte, n int) []byte { return binary.BigEndian.AppendUint32(b, uint32(n)) }

func appendNull(b []byte) []byte { return binary.BigEndian.AppendUint32(b, nullLength) }

func appendInt32(b []byte, n int32) []byte {
	return binary.BigEndian.AppendUint32(AppendLength(b, 4), uint32(n))
}

// AppendInt64 writes a bigint.
func AppendInt64(b []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(AppendLength(b, 8), uint64(n))
}

// setLength completes the last field, which begins at start.
func setLength(b []byte, start int) []byte {
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-4))
	return b
}

func appendText(b []byte, v value.Value) []byte {
	return setLength(v.AppendClean(AppendLength(b, 0)), len(b))
}

func appendTx(b []byte, tx string) []byte {
	if tx == "" {
		return appendNull(b)
	}
	return appendText(b, value.OfText(tx))
}

func appendTime(b []byte, t time.Time) []byte {
	if t.IsZero() {
		return appendNull(b)
	}
	return AppendInt64(b, t.UnixMicro()-epochMicros)
}

// appendField converts v to a column's kind. On an error the bytes mean nothing.
func appendField(b []byte, kind value.Kind, v value.Value) ([]byte, error) {
	if v.IsNull() {
		return appendNull(b), nil
	}
	switch kind {
	case value.Integer:
		n, err := v.Int()
		if err == nil && int64(int32(n)) != n {
			err = fmt.Errorf("%d is not within 32 bits", n)
		}
		return appendInt32(b, int32(n)), err
	case value.Bigint:
		n, err := v.Int()
		return AppendInt64(b, n), err
	case value.Numeric:
		if v.Kind() == value.Bigint {
			if n, _ := v.Int(); n >= 0 {
				return appendNatural(b, uint64(n)), nil
			}
		}
		d, err := v.Decimal()
		return appendNumeric(b, d), err
	case value.Double:
		f, err := v.Float()
		return AppendInt64(b, int64(math.Float64bits(f))), err
	case value.Boolean:
		yes, err := v.Bool()
		if yes {
			return append(AppendLength(b, 1), 1), err
		}
		return append(AppendLength(b, 1), 0), err
	case value.Timestamp:
		t, err := v.Time()
		return AppendInt64(b, t.UnixMicro()-epochMicros), err
	case value.Bytes:
		data, err := v.Bytes()
		return append(AppendLength(b, len(data)), data...), err
	case value.JSON:
		return setLength(v.AppendJSON(append(AppendLength(b, 0), jsonbVersion)), len(b)), nil
	}
	return appendText(b, v), nil
}

// appendNumericHead begins a numeric, whose groups of four digits follow: their count, the weight of the first, a sign and a scale.
func appendNumericHead(b []byte, whole, scale int, negative bool) []byte {
	groups, sign := whole+(scale+3)/4, 0
	if negative {
		sign = 0x4000
	}
	b = AppendLength(b, 8+2*groups)
	for _, field := range [...]int{groups, whole - 1, sign, scale} {
		b = binary.BigEndian.AppendUint16(b, uint16(field))
	}
	return b
}

// appendNatural spares the commonest amounts the way through text. PostgreSQL drops leading zeros.
func appendNatural(b []byte, n uint64) []byte {
	b = appendNumericHead(b, 5, 0, false)
	for _, group := range [...]uint64{n / 1e16, n / 1e12, n / 1e8, n / 1e4, n} {
		b = binary.BigEndian.AppendUint16(b, uint16(group%1e4))
	}
	return b
}

func appendNumeric(b []byte, d value.Decimal) []byte {
	whole := (len(d.Whole) + 3) / 4
	b = appendNumericHead(b, whole, len(d.Fraction), d.Negative)
	return appendGroups(appendGroups(b, d.Whole, len(d.Whole)-4*whole), d.Fraction, 0)
}

// appendGroups reads digits four at a time from an offset, with zeros beyond both ends.
func appendGroups(b []byte, digits string, offset int) []byte {
	for ; offset < len(digits); offset += 4 {
		var group uint16
		for i := offset; i < offset+4; i++ {
			group *= 10
			if i >= 0 && i < len(digits) {
				group += uint16(digits[i] - '0')
			}
		}
		b = binary.BigEndian.AppendUint16(b, group)
	}
	return b
}

// Fields yields the fields of a row's tuple, each with its length.
func (r Row) Fields(yield func(column int, field []byte) bool) {
	for column, rest := 0, r.Tuple[2:]; len(rest) > 0; column++ {
		end := 4
		if n := binary.BigEndian.Uint32(rest); n != nullLength {
			end += int(n)
		}
		if !yield(column, rest[:end]) {
			return
		}
		rest = rest[end:]
	}
}
