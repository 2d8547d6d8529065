package aleo

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/big"
	"strings"

	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
)

// A Tx is an execution or a deployment.
type Tx struct {
	// Calls lists callees before their callers.
	Calls []Call
	// Deploy is a program's text. Deploying an id again upgrades it.
	Deploy string
	// Payer pays a public fee. Without one the transaction has no fee.
	Payer    string
	Rejected bool
	Writes   []Write
}

// Fee is what every transaction with a payer costs, in microcredits.
const Fee = 1000

// A Call is a transition. Its values are in Aleo's notation, or are Private or Record.
type Call struct {
	Program, Function string
	Inputs, Outputs   []string
	// Finalize, unless nil, holds the arguments of a future, which is the last output.
	Finalize []string
}

// Stand-ins for the inputs and outputs that are encrypted.
const (
	Private = "private"
	Record  = "record"
)

// A Write changes a mapping. An empty value removes the key.
type Write struct{ Program, Mapping, Key, Value string }

// Future prints the call's future, as its own output or as an argument of its caller's.
func (c Call) Future() string {
	arguments := "[]"
	if len(c.Finalize) > 0 {
		arguments = "[\n    " + strings.Join(c.Finalize, ",\n    ") + "\n  ]"
	}
	return Struct("program_id", c.Program, "function_name", c.Function, "arguments", arguments)
}

// Struct prints names and values in turn.
func Struct(namesAndValues ...string) string {
	var members []string
	for i := 0; i < len(namesAndValues); i += 2 {
		members = append(members, namesAndValues[i]+": "+namesAndValues[i+1])
	}
	return "{\n  " + strings.Join(members, ",\n  ") + "\n}"
}

// Address returns the nth of a series of well-formed addresses.
func Address(n int) string { return digest("aleo", fmt.Sprint("account ", n)) }

func digest(prefix, of string) string {
	sum := sha256.Sum256([]byte(of))
	return syntax.Bech32m(prefix, sum[:])
}

func field(of string) string {
	sum := sha256.Sum256([]byte(of))
	return new(big.Int).SetBytes(sum[:31]).String() + "field"
}

type object = map[string]any

// An idCache holds the ids of mappings and keys, which are slow to hash. A mapping's has no key.
type idCache map[Write]string

// operation shows a write as a block does. Text that does not parse gets an id that nothing matches.
func (ids idCache) operation(w Write) object {
	name := syntax.MappingName{Program: w.Program, Mapping: w.Mapping}
	mapping, key := Write{Program: w.Program, Mapping: w.Mapping}, Write{Program: w.Program, Mapping: w.Mapping, Key: w.Key}
	if ids[mapping] == "" {
		ids[mapping] = name.ID()
	}
	if ids[key] == "" {
		id, _ := name.KeyID(w.Key)
		ids[key] = cmp.Or(id, field(w.Key))
	}
	if w.Value == "" {
		return object{"type": "remove_key_value", "mapping_id": ids[mapping], "key_id": ids[key]}
	}
	valueID, _ := syntax.ValueID(ids[key], w.Value)
	return object{"type": "update_key_value", "mapping_id": ids[mapping], "key_id": ids[key], "value_id": cmp.Or(valueID, field(w.Value))}
}

// confirmed gives tx the shape that it has in a block.
func (tx Tx) confirmed(id string, index, edition int, ids idCache) object {
	transaction := object{"id": id}
	kind, attempt, attempted := "execute", "execution", object{"global_state_root": digest("sr", id), "proof": digest("proof", id)}
	transitions := make([]object, len(tx.Calls))
	for i, c := range tx.Calls {
		transitions[i] = c.transition(fmt.Sprint(id, i))
	}
	attempted["transitions"] = transitions
	if tx.Deploy != "" {
		kind, attempt, attempted = "deploy", "deployment", object{"edition": edition, "program": tx.Deploy, "verifying_keys": []string{}}
		transaction["owner"] = object{"address": tx.Payer, "signature": digest("sign", id)}
	}
	if tx.Payer != "" {
		amount := fmt.Sprint(Fee, "u64")
		fee := Call{Program: credits, Function: "fee_public", Inputs: []string{amount, "0u64", field(id)}, Finalize: []string{tx.Payer, amount}}
		transaction["fee"] = object{"transition": fee.transition(id + "fee"), "global_state_root": digest("sr", id), "proof": digest("proof", id)}
	}
	operations := make([]object, len(tx.Writes))
	for i, w := range tx.Writes {
		operations[i] = ids.operation(w)
	}
	confirmed := object{"status": "accepted", "type": kind, "index": index, "transaction": transaction, "finalize": operations}
	if tx.Rejected {
		transaction["type"], confirmed["status"], confirmed["rejected"] = "fee", "rejected", object{"type": attempt, attempt: attempted}
	} else {
		transaction["type"], transaction[attempt] = kind, attempted
	}
	return confirmed
}

func (c Call) transition(seed string) object {
	entries := func(values []string, isOutput bool) []object {
		list := make([]object, len(values))
		for i, text := range values {
			id := field(fmt.Sprint(seed, i, isOutput))
			switch {
			case text == Private:
				list[i] = object{"type": "private", "id": id, "value": digest("ciphertext", id)}
			case text == Record && isOutput:
				list[i] = object{"type": "record", "id": id, "checksum": field(id), "value": digest("record", id), "sender_ciphertext": nil}
			case text == Record:
				list[i] = object{"type": "record", "id": id, "tag": field(id)}
			default:
				list[i] = object{"type": "public", "id": id, "value": text}
			}
		}
		return list
	}
	outputs := entries(c.Outputs, true)
	if c.Finalize != nil {
		outputs = append(outputs, object{"type": "future", "id": field(seed), "value": c.Future()})
	}
	return object{
		"id": digest("au", seed), "program": c.Program, "function": c.Function, "inputs": entries(c.Inputs, false), "outputs": outputs,
		"tpk": "0group", "tcm": field(seed + "tcm"), "scm": field(seed + "scm"),
	}
}
