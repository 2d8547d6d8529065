// Package abi reads Solidity event declarations, and decodes logs by them.
package abi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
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

// Parse returns the events of an ABI: an array of entries or of one-line signatures, alone or
// inside a build artifact, solc's metadata or a block explorer's answer.
func Parse(text []byte) ([]Declaration, error) {
	entries, err := findEntries(text)
	if err != nil {
		return nil, err
	}
	var events []Declaration
	for i, entry := range entries {
		event, isEvent, err := parseEntry(entry)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		if isEvent {
			events = append(events, event)
		}
	}
	if len(events) == 0 {
		return nil, errors.New("it declares no event; for a proxy, give the ABI of its implementation")
	}
	return events, nil
}

func findEntries(text jsontext.Value) ([]jsontext.Value, error) {
	const deepestWrapping = 4
	for range deepestWrapping {
		var err error
		switch text = bytes.TrimSpace(text); text.Kind() {
		case '[':
			var entries []jsontext.Value
			if err = json.Unmarshal(text, &entries); err == nil {
				return entries, nil
			}
		case '"':
			text, err = jsontext.AppendUnquote(nil, text)
		case '{':
			text, err = unwrap(text)
		}
		if err != nil {
			return nil, fmt.Errorf("it is not valid JSON: %w", err)
		}
	}
	return nil, errors.New("it is neither a JSON array nor a build artifact with one under \"abi\"")
}

func unwrap(object jsontext.Value) (jsontext.Value, error) {
	var members map[string]jsontext.Value
	err := json.Unmarshal(object, &members)
	for _, name := range []string{"abi", "output", "result"} {
		if member, found := members[name]; found {
			return member, err
		}
	}
	return nil, err
}

func parseEntry(entry jsontext.Value) (event Declaration, isEvent bool, err error) {
	if entry.Kind() == '"' {
		var line string
		if err := json.Unmarshal(entry, &line); err != nil || !strings.HasPrefix(strings.TrimSpace(line), "event ") {
			return event, false, err
		}
		event, err = ParseSignature(line)
		return event, true, err
	}
	var typed struct {
		Declaration
		Type string `json:"type"`
	}
	err = json.Unmarshal(entry, &typed)
	return typed.Declaration, typed.Type == "event", err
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
