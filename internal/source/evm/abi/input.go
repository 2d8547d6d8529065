package abi

import (
	"fmt"

	"github.com/indexerd/indexerd/internal/value"
)

// InputSpelling spells everything that DecodeInput depends on.
func (f *Function) InputSpelling() string { return f.Name + f.inputs.labelled() }

// InputShape is the type of what DecodeInput returns.
func (f *Function) InputShape() value.Type { return f.inputs.shape() }

// DecodeInput returns the arguments of a call, whose input begins with the function's selector. Bytes may follow the arguments.
func (f *Function) DecodeInput(input []byte) (value.Value, error) {
	if len(input) < SelectorSize+f.inputs.heads {
		return value.Value{}, fmt.Errorf("%s needs %d bytes of input, and the call has %d", f.Signature, SelectorSize+f.inputs.heads, len(input))
	}
	d := decoder{budget: maxOverlap * len(input)}
	return d.parts(f.inputs, input[SelectorSize:], len(f.inputs.members))
}
