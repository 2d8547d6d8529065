package syntax

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/indexerd/indexerd/internal/source/aleo/hashes"
)

// A MappingName is a mapping of a program. Blocks name it, its keys and its values only by ids, which are hashes.
type MappingName struct{ Program, Mapping string }

func (m MappingName) String() string { return m.Program + "/" + m.Mapping }

func (m MappingName) bits() hashes.Bits {
	program := hashes.Bits{}.AppendText(strings.Replace(m.Program, ".", "", 1))
	return append(program, false).AppendText(m.Mapping)
}

// ID returns the mapping_id of a block's writes.
func (m MappingName) ID() string { return idOf(m.bits()) }

// KeyID returns the key_id of a key in Aleo's notation.
func (m MappingName) KeyID(key string) (string, error) {
	bits, err := Bits(key)
	if err != nil {
		return "", err
	}
	return idOf(append(append(m.bits(), false), bits...)), nil
}

// ValueID returns the value_id of a value under a key_id.
func ValueID(keyID, text string) (string, error) {
	key, isNumber := new(big.Int).SetString(strings.TrimSuffix(keyID, "field"), 10)
	if !isNumber {
		return "", fmt.Errorf("%.90q is not a key's id", keyID)
	}
	bits, err := Bits(text)
	if err != nil {
		return "", err
	}
	return idOf(hashes.Bits{}.AppendNumber(key, hashes.FieldBits).AppendNumber(hashes.BHP1024(bits), hashes.FieldBits)), nil
}

func idOf(bits hashes.Bits) string { return hashes.BHP1024(bits).String() + "field" }
