package value

import (
	"strconv"
	"strings"
)

// PostgreSQL's limits for numeric, before and after the point.
const (
	maxDigits   = 131072
	maxFraction = 16383
)

// A Decimal is an exact number, as digits before and after the point.
type Decimal struct {
	Negative bool
	Whole    string // without leading zeros, so empty below 1
	Fraction string
}

func (d Decimal) String() string {
	s := d.Whole
	if s == "" {
		s = "0"
	}
	if d.Fraction != "" {
		s += "." + d.Fraction
	}
	if d.Negative {
		return "-" + s
	}
	return s
}

func parseDecimal(text string) (Decimal, bool) {
	var d Decimal
	text, d.Negative = strings.CutPrefix(text, "-")
	d.Whole, text = cutDigits(text)
	if rest, ok := strings.CutPrefix(text, "."); ok {
		d.Fraction, text = cutDigits(rest)
	}
	if d.Whole == "" && d.Fraction == "" {
		return d, false
	}
	if text != "" {
		exponent, err := strconv.Atoi(text[1:])
		if text[0]|0x20 != 'e' || err != nil || exponent > maxDigits || exponent < -maxFraction {
			return d, false
		}
		d.shift(exponent)
	}
	d.Whole = strings.TrimLeft(d.Whole, "0")
	return d, len(d.Whole) <= maxDigits && len(d.Fraction) <= maxFraction
}

// shift multiplies d by a power of ten.
func (d *Decimal) shift(exponent int) {
	digits, point := d.Whole+d.Fraction, len(d.Whole)+exponent
	if point < 0 {
		digits, point = strings.Repeat("0", -point)+digits, 0
	}
	digits += strings.Repeat("0", max(0, point-len(digits)))
	d.Whole, d.Fraction = digits[:point], digits[point:]
}

func cutDigits(s string) (digits, rest string) {
	i := 0
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	return s[:i], s[i:]
}
