package aleo

import (
	"errors"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/value"
)

// A storedCall is the raw record of a call. Its transaction stays text until a path reaches it.
type storedCall struct {
	Function    string         `json:"function"`
	Status      string         `json:"status"`
	ID          string         `json:"id"`
	Tx          string         `json:"tx"`
	Inputs      []operand      `json:"inputs"`
	Outputs     []operand      `json:"outputs"`
	Transaction jsontext.Value `json:"transaction"`
}

func (c call) stored() (storedCall, error) {
	operands := func(entries []entry) []operand {
		list := make([]operand, len(entries))
		for i := range entries {
			list[i] = entries[i].operand
		}
		return list
	}
	tx, err := json.Marshal(c.tx, lenient)
	return storedCall{c.Function, c.status, c.ID, c.tx.ID, operands(c.Inputs), operands(c.Outputs), tx}, err
}

var recordNames = callShape(value.Type{}, value.Type{}, value.Type{}).Names()

func callShape(inputs, outputs, finalize value.Type) value.Type {
	return value.StructOf(
		value.Field{Name: "inputs", Type: inputs},
		value.Field{Name: "outputs", Type: outputs},
		value.Field{Name: "finalize", Type: finalize},
		value.Member("function", value.Text),
		value.Member("status", value.Text),
		value.Member("id", value.ID),
		value.Field{Name: "transaction", Type: transactionShape},
	)
}

var transactionShape = value.StructOf(
	value.Member("type", value.Text),
	value.Member("id", value.ID),
	value.Member("owner", value.JSON),
	value.Member("deployment", value.JSON),
	value.Member("execution", value.JSON),
	value.Member("fee", value.JSON),
)

// record decodes a call. A value that does not parse fails only the paths that reach it.
func (c storedCall) record() value.Value {
	outputs := parseOperands(c.Outputs)
	finalize := value.OfList(nil)
	last := len(outputs) - 1
	if last >= 0 && c.Outputs[last].Type == "future" {
		finalize = outputs[last]
		if finalize.Kind() == value.Struct {
			finalize = finalize.Field("arguments")
		}
	}
	text := c.Transaction
	parse := sync.OnceValues(func() (value.Value, error) {
		tx, err := value.ParseJSON(text)
		return encodeValues(tx), err
	})
	return value.OfStruct(recordNames, []value.Value{
		value.OfList(parseOperands(c.Inputs)), value.OfList(outputs), finalize,
		value.OfText(c.Function), value.OfText(c.Status), value.OfText(c.ID),
		value.OfEncoded(string(text), func(string) (value.Value, error) { return parse() }),
	})
}

func isClear(entryType string) bool {
	return entryType == "public" || entryType == "constant" || entryType == "future"
}

func parseOperands(operands []operand) []value.Value {
	values := make([]value.Value, len(operands))
	for i, o := range operands {
		var err error
		switch {
		case o.Value == "":
		case !isClear(o.Type):
			values[i] = value.OfText(o.Value)
		default:
			values[i], err = syntax.ParseValue(o.Value)
			if err != nil {
				values[i] = value.OfEncoded(o.Value, syntax.ParseValue)
			}
		}
	}
	return values
}

// encodeValues makes paths lead into the `value` of each input and output that is in the clear.
func encodeValues(v value.Value) value.Value {
	if v.Items() == nil {
		return v
	}
	items := slices.Clone(v.Items())
	for i, item := range items {
		if v.Kind() == value.Struct && v.Names()[i] == "value" && isClear(v.Field("type").String()) {
			items[i] = value.OfEncoded(item.String(), syntax.ParseValue)
		} else {
			items[i] = encodeValues(item)
		}
	}
	if v.Kind() == value.List {
		return value.OfList(items)
	}
	return value.OfStruct(v.Names(), items)
}

// errSignature guards typed paths against a wrong `abi`, and against a string that passes for several arguments.
var errSignature = errors.New("the call does not have the inputs, outputs and finalize arguments that the program text declares")

func fits(record value.Value, f *syntax.Function) bool {
	for i, declared := range [...][]syntax.Parameter{f.Inputs, f.Outputs, f.Finalize} {
		list := record.Items()[i]
		if list.Kind() == value.List && len(list.Items()) != len(declared) {
			return false
		}
	}
	return true
}
