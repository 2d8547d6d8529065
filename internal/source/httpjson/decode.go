package httpjson

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

// A decoder opens the content of a string, or the bytes that the decoder before it gave.
type decoder func(content string) (value.Value, error)

var decoders = map[string]decoder{
	"hex":        decodeHex,
	"hex_number": decodeHexNumber,
	"base64":     decodeBase64,
	"sha256":     hashSHA256,
	"upper_hex":  func(content string) (value.Value, error) { return value.OfText(fmt.Sprintf("%X", content)), nil },
	"text":       func(content string) (value.Value, error) { return value.OfText(content), nil },
	"json":       func(content string) (value.Value, error) { return value.ParseJSON([]byte(content)) },
}

func withoutHexPrefix(content string) string {
	return strings.TrimPrefix(strings.TrimPrefix(content, "0x"), "0X")
}

func decodeHex(content string) (value.Value, error) {
	b, err := hex.DecodeString(withoutHexPrefix(content))
	return value.OfBytes(b), err
}

func decodeHexNumber(content string) (value.Value, error) {
	n, err := value.OfText("0x" + withoutHexPrefix(content)).Decimal()
	return value.OfDecimal(n.String()), err
}

// decodeBase64 takes either alphabet, padded or not.
func decodeBase64(content string) (value.Value, error) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(content, "-_") {
		encoding = base64.RawURLEncoding
	}
	b, err := encoding.DecodeString(strings.TrimRight(content, "="))
	return value.OfBytes(b), err
}

func hashSHA256(content string) (value.Value, error) {
	sum := sha256.Sum256([]byte(content))
	return value.OfBytes(sum[:]), nil
}

// A decoding replaces the strings that a path leads to with their content.
type decoding struct {
	path  path
	steps []decoder
}

// apply changes a record in place, which is safe while it is being made. rest is the path from v on.
func (d decoding) apply(v value.Value, rest path) (value.Value, error) {
	if len(rest) == 0 {
		return d.decode(v)
	}
	var failure error
	items := v.Items()
	from, to := reach(v, rest[0])
	for i := from; i < to; i++ {
		var err error
		items[i], err = d.apply(items[i], rest[1:])
		failure = cmp.Or(failure, err)
	}
	return v, failure
}

// reach returns the range of v's items that a step means.
func reach(v value.Value, step value.Step) (from, to int) {
	count := len(v.Items())
	if v.Kind() == value.Struct {
		for i, name := range slices.Backward(v.Names()) {
			if name == string(step) {
				return i, i + 1
			}
		}
	}
	if step == wildcard {
		return 0, count
	}
	i, err := strconv.Atoi(string(step))
	if i < 0 {
		i += count
	}
	if err != nil || v.Kind() != value.List || i < 0 || i >= count {
		return 0, 0
	}
	return i, i + 1
}

// decode leaves, where it fails, a value that fails every path which reaches it. So a match does not take it for a mismatch.
func (d decoding) decode(v value.Value) (value.Value, error) {
	for _, step := range d.steps {
		var err error
		switch v.Kind() {
		case value.None:
		case value.Text:
			v, err = step(v.String())
		case value.Bytes:
			content, _ := v.Bytes()
			v, err = step(string(content))
		default:
			err = errors.New("it is not a string")
		}
		if err != nil {
			err = fmt.Errorf("cannot decode %s: %w", d.path, err)
			return value.OfEncoded("", func(string) (value.Value, error) { return value.Value{}, err }), err
		}
	}
	return v, nil
}
