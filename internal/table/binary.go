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

func appendText(b []byte, s string) []byte {
	s = value.Clean(s)
	return append(AppendLength(b, len(s)), s...)
}

func appendTx(b []byte, tx string) []byte {
	if tx == "" {
		return appendNull(b)
	}
	return appendText(b, tx)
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
		start := len(b)
		b = v.AppendJSON(append(AppendLength(b, 0), jsonbVersion))
		binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-4))
		return b, nil
	}
	return appendText(b, v.String()), nil
}

// appendNumeric writes a count of groups, the weight of the first, a sign, a scale, and groups of four digits.
func appendNumeric(b []byte, d value.Decimal) []byte {
	const negative = 0x4000
	whole, fraction := (len(d.Whole)+3)/4, (len(d.Fraction)+3)/4
	sign := 0
	if d.Negative {
		sign = negative
	}
	b = AppendLength(b, 8+2*(whole+fraction))
	for _, field := range [...]int{whole + fraction, whole - 1, sign, len(d.Fraction)} {
		b = binary.BigEndian.AppendUint16(b, uint16(field))
	}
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
