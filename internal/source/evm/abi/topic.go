package abi

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

// TopicOf returns the topic that a log has when an input, one of Indexed, has the value that text spells.
func (e *Event) TopicOf(input, text string) (position int, topic Word, err error) {
	i := slices.Index(e.inputs.names, input)
	topic, err = encodeTopic(e.inputs.members[i], text)
	return e.topicOf[i], topic, err
}

func encodeTopic(t *dataType, text string) (word Word, err error) {
	switch t.class {
	case number:
		return encodeNumber(t, text)
	case address:
		err = ParseHex(word[WordSize-AddressSize:], text)
		return word, err
	case boolean:
		truth, err := value.OfText(strings.ToLower(text)).Bool()
		if truth {
			word[WordSize-1] = 1
		}
		return word, err
	case fixedBytes:
		err = ParseHex(word[:t.size], text)
		return word, err
	case textString:
		return Keccak([]byte(text)), nil
	case byteString:
		content := make([]byte, max(len(text)-len("0x"), 0)/2)
		err := ParseHex(content, text)
		return Keccak(content), err
	}
	if err := ParseHex(word[:], text); err != nil {
		return word, errors.New("an array or tuple is matched by its hash, which is 0x and 64 hex digits")
	}
	return word, nil
}

func encodeNumber(t *dataType, text string) (word Word, err error) {
	invalid := fmt.Errorf("%q is not a valid %s", text, t.canonical)
	d, err := value.OfText(text).Decimal()
	if err != nil {
		return word, invalid
	}
	scaled, ok := new(big.Rat).SetString(fmt.Sprintf("%se%d", d, t.decimals))
	if !ok || !scaled.IsInt() {
		return word, invalid
	}
	n := scaled.Num()
	if n.BitLen() > 8*WordSize {
		return word, invalid
	}
	new(big.Int).Mod(n, new(big.Int).Lsh(big.NewInt(1), 8*WordSize)).FillBytes(word[:])
	if negative := t.signed && word[0] >= 0x80; !fits(t, word[:]) || negative != (n.Sign() < 0) {
		return word, invalid
	}
	return word, nil
}

// ParseHex fills into from 0x and hex digits in either case.
func ParseHex(into []byte, text string) error {
	digits, prefixed := strings.CutPrefix(strings.ToLower(text), "0x")
	if prefixed && len(digits) == 2*len(into) {
		if _, err := hex.Decode(into, []byte(digits)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.80q is not 0x and %d hex digits", text, 2*len(into))
}
