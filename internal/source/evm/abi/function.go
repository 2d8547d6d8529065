package abi

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/value"
)

// SelectorSize is the bytes with which a call names its function.
const SelectorSize = 4

// A Function is a checked declaration of a contract's function. It is safe for concurrent use.
type Function struct {
	Name string
	// Signature is the canonical spelling, such as "transfer(address,uint256)", and Selector the start of its hash.
	Signature string
	Selector  [SelectorSize]byte

	inputs, outputs *dataType
}

// A functionEntry is a function as an ABI spells it.
type functionEntry struct {
	Type    string      `json:"type"`
	Name    string      `json:"name"`
	Inputs  []Parameter `json:"inputs"`
	Outputs []Parameter `json:"outputs"`
}

// ParseFunction reads a function as Solidity declares it, such as "balanceOf(address owner) returns (uint256)".
func ParseFunction(text string) (*Function, error) {
	entry, err := scanFunction(text)
	if err != nil {
		return nil, err
	}
	return entry.compile()
}

// modifiers may follow a function's inputs, and mean nothing to a caller.
var modifiers = []string{"external", "public", "view", "pure", "payable", "nonpayable", "constant", "virtual", "override"}

func scanFunction(text string) (entry functionEntry, err error) {
	isLocation := func(token string) bool { return token == "memory" || token == "calldata" }
	s := scanner{slices.DeleteFunc(tokenPattern.FindAllString(text, -1), isLocation)}
	s.accept("function")
	entry = functionEntry{Type: "function", Name: s.word()}
	if entry.Name == "" {
		return entry, s.expected("the function's name")
	}
	entry.Inputs, err = s.parameters(0)
	if err != nil {
		return entry, err
	}
	for slices.Contains(modifiers, s.peek()) {
		s.take()
	}
	if s.accept("returns") {
		entry.Outputs, err = s.parameters(0)
		if err != nil {
			return entry, err
		}
	}
	s.accept(";")
	if s.peek() != "" {
		return entry, s.expected(`"returns" or the end`)
	}
	return entry, nil
}

func (e functionEntry) compile() (*Function, error) {
	inputs, err := compileList(e.Inputs)
	if err != nil {
		return nil, fmt.Errorf("an input of %s: %w", e.Name, err)
	}
	outputs, err := compileList(e.Outputs)
	if err != nil {
		return nil, fmt.Errorf("a result of %s: %w", e.Name, err)
	}
	signature := e.Name + inputs.canonical
	sum := Keccak([]byte(signature))
	return &Function{Name: e.Name, Signature: signature, Selector: [SelectorSize]byte(sum[:]), inputs: inputs, outputs: outputs}, nil
}

func compileList(parameters []Parameter) (*dataType, error) {
	if len(parameters) == 0 {
		return tupleOf(nil, nil)
	}
	return compileType(Parameter{Type: "tuple", Components: parameters}, 0)
}

// FindFunction picks a function out of any ABI that Parse reads, by its name or, for an overload, by its name and types.
func FindFunction(file []byte, wanted string) (*Function, error) {
	entries, err := findEntries(file, 0)
	if err != nil {
		return nil, err
	}
	name, signature := strings.TrimSpace(wanted), ""
	if strings.Contains(wanted, "(") {
		typed, err := ParseFunction(wanted)
		if err != nil {
			return nil, err
		}
		name, signature = typed.Name, typed.Signature
	}
	var names, overloads []string
	var found *Function
	for i, text := range entries {
		entry, err := parseFunctionEntry(text)
		if err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
		if entry.Type != "function" {
			continue
		}
		names = append(names, entry.Name)
		if entry.Name != name {
			continue
		}
		function, err := entry.compile()
		if err != nil {
			return nil, err
		}
		if slices.Contains(overloads, function.Signature) {
			continue
		}
		overloads = append(overloads, function.Signature)
		if signature == "" || signature == function.Signature {
			found = function
		}
	}
	switch {
	case len(overloads) == 0:
		slices.Sort(names)
		return nil, fmt.Errorf("the ABI has no function %q; %s", name, config.Suggest(name, slices.Compact(names)))
	case found == nil, signature == "" && len(overloads) > 1:
		return nil, fmt.Errorf("say which %s is meant: %s", name, strings.Join(overloads, " or "))
	}
	return found, nil
}

func parseFunctionEntry(text jsontext.Value) (entry functionEntry, err error) {
	if text.Kind() != '"' {
		entry.Type = "function" // old compilers leave the type out
		err = json.Unmarshal(text, &entry)
		return entry, err
	}
	var line string
	err = json.Unmarshal(text, &line)
	if err != nil || !strings.HasPrefix(strings.TrimSpace(line), "function ") {
		return entry, err
	}
	return scanFunction(line)
}

// Results spells everything that DecodeResult depends on. It is empty for a function that returns nothing.
func (f *Function) Results() string {
	if len(f.outputs.members) == 0 {
		return ""
	}
	return f.outputs.labelled()
}

// ResultShape is the type of what DecodeResult returns: the one result, or a struct of several.
func (f *Function) ResultShape() value.Type {
	if len(f.outputs.members) == 1 {
		return f.outputs.members[0].shape()
	}
	return f.outputs.shape()
}

// DecodeResult decodes what a call has returned.
func (f *Function) DecodeResult(data []byte) (value.Value, error) {
	members := f.outputs.members
	// Old tokens give their name and symbol as bytes32. Any string but a malformed one takes two words or more.
	if len(members) == 1 && members[0].class == textString && len(data) == WordSize {
		return value.OfText(string(bytes.TrimRight(data, "\x00"))), nil
	}
	if len(data) < f.outputs.heads {
		return value.Value{}, errors.New("the result is too short")
	}
	d := decoder{budget: maxOverlap * len(data)}
	results, err := d.parts(f.outputs, data, len(members))
	if err != nil || len(members) != 1 {
		return results, err
	}
	return results.Items()[0], nil
}
