package abi

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Parse returns the events of an ABI: an array of entries or of one-line signatures, alone or
// inside a build artifact, solc's metadata or output, or a block explorer's answer.
func Parse(text []byte) ([]Declaration, error) {
	entries, err := findEntries(text, 0)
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

// findEntries returns the entries of every ABI that a value holds, since a compiler's output may have several contracts.
func findEntries(text jsontext.Value, depth int) ([]jsontext.Value, error) {
	const deepestWrapping = 6
	if depth > deepestWrapping {
		return nil, errNoABI
	}
	var inner []jsontext.Value
	var err error
	switch text = bytes.TrimSpace(text); text.Kind() {
	case '[':
		err = json.Unmarshal(text, &inner)
		if err == nil && !isSourceCodeAnswer(inner) {
			return inner, nil
		}
	case '"':
		var unquoted []byte
		unquoted, err = jsontext.AppendUnquote(nil, text)
		if bytes.Contains(unquoted, []byte("source code not verified")) {
			return nil, errors.New("the explorer says that the contract is not verified, and so has no ABI for it")
		}
		inner = append(inner, unquoted)
	case '{':
		inner, err = unwrap(text)
	}
	if err != nil {
		return nil, fmt.Errorf("it is not valid JSON: %w", err)
	}
	if len(inner) == 0 {
		return nil, errNoABI
	}
	var all []jsontext.Value
	for _, part := range inner {
		entries, err := findEntries(part, depth+1)
		if err != nil {
			return nil, err
		}
		all = append(all, entries...)
	}
	return all, nil
}

var errNoABI = errors.New(`it is neither a JSON array nor a build artifact with one under "abi"`)

// isSourceCodeAnswer reports whether an array is a block explorer's list of contracts, and not an ABI.
func isSourceCodeAnswer(items []jsontext.Value) bool {
	var contract struct {
		ABI jsontext.Value `json:"ABI"`
	}
	return len(items) > 0 && json.Unmarshal(items[0], &contract) == nil && contract.ABI != nil
}

// unwrap returns the members of an object that may hold an ABI.
func unwrap(object jsontext.Value) ([]jsontext.Value, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, err
	}
	for _, name := range []string{"abi", "ABI", "output", "result"} {
		if member, found := members[name]; found {
			return []jsontext.Value{member}, nil
		}
	}
	// solc lists its contracts by "file:name" in its combined JSON, and by file and then by name in its standard JSON.
	var abis []jsontext.Value
	for _, item := range membersOf(members["contracts"]) {
		for _, contract := range append([]jsontext.Value{item}, membersOf(item)...) {
			var compiled struct {
				ABI jsontext.Value `json:"abi"`
			}
			if json.Unmarshal(contract, &compiled) == nil && compiled.ABI != nil && compiled.ABI.Kind() != '{' {
				abis = append(abis, compiled.ABI)
			}
		}
	}
	return abis, nil
}

// membersOf returns an object's values in the order of their names. Any other value has none.
func membersOf(object jsontext.Value) (values []jsontext.Value) {
	var members map[string]jsontext.Value
	if json.Unmarshal(object, &members) != nil {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		values = append(values, members[name])
	}
	return values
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
