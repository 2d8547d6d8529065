// Package abi reads Solidity declarations, and encodes and decodes logs and calls by them.
package abi

import (
	"cmp"
	"fmt"

	"golang.org/x/crypto/sha3"
)

// WordSize is the size of a topic, and the unit of a log's data.
const WordSize = 32

// A Word is a topic or a hash.
type Word = [WordSize]byte

// Keccak returns the hash that the EVM uses, which is not SHA3-256.
func Keccak(data []byte) (sum Word) {
	h := sha3.NewLegacyKeccak256()
	h.Write(data)
	h.Sum(sum[:0])
	return sum
}

// A Declaration is an event as an ABI spells it. Its types are checked only by Compile,
// so that a fault in one event does not spoil the others in its file.
type Declaration struct {
	Name      string      `json:"name"`
	Anonymous bool        `json:"anonymous"`
	Inputs    []Parameter `json:"inputs"`
}

// A Parameter is an input of an event, or a member of a tuple.
type Parameter struct {
	Name       string      `json:"name"`
	Type       string      `json:"type"`
	Indexed    bool        `json:"indexed"`
	Components []Parameter `json:"components"`
}

// nameAll gives each parameter a name of its own. An unnamed one is called after its position.
func nameAll(parameters []Parameter) []string {
	names, taken := make([]string, len(parameters)), map[string]bool{}
	for i, p := range parameters {
		name := cmp.Or(p.Name, fmt.Sprintf("arg%d", i))
		for taken[name] {
			name = fmt.Sprintf("%s_%d", name, i)
		}
		names[i], taken[name] = name, true
	}
	return names
}
