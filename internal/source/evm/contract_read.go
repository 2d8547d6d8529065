package evm

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/value"
)

// A readSelection is one entry of a stream's `reads`.
type readSelection struct {
	config.Entry
	Address   config.Section   `yaml:"address" doc:"The contract, as a path or a literal. Absent means the record's."`
	Signature string           `yaml:"signature" doc:"The function as Solidity declares it: balanceOf(address) returns (uint256)."`
	ABI       string           `yaml:"abi" doc:"In place of signature, a JSON ABI file, or a build artifact that holds one."`
	Function  string           `yaml:"name" doc:"The function in the ABI; for an overload, with its types."`
	Args      []config.Section `yaml:"args" doc:"The arguments: paths, literals or lists of them. {value: …} forces a literal."`
	Gas       int64            `yaml:"gas" default:"10000000" min:"100000" doc:"The gas of the call. A call that runs out of it gives NULL."`
}

func (s readSelection) function() (*abi.Function, error) {
	switch {
	case s.Signature != "" && s.ABI == "" && s.Function == "":
		function, err := abi.ParseFunction(s.Signature)
		return readable(s.At.Get("signature"), function, err)
	case s.Signature == "" && s.ABI != "" && s.Function != "":
		file, err := s.At.Get("abi").ReadFile()
		if err != nil {
			return nil, err
		}
		function, err := abi.FindFunction(file, s.Function)
		return readable(s.At.Get("name"), function, err)
	}
	return nil, s.At.Errorf("give either abi and name, or signature")
}

// readable refuses a function that could not be found or has no result.
func readable(at config.Section, function *abi.Function, err error) (*abi.Function, error) {
	if err != nil {
		return nil, at.Errorf("%v", err)
	}
	if function.Results() == "" {
		return nil, at.Errorf("%s returns nothing; a signature gives its results as in `decimals() returns (uint8)`", function.Signature)
	}
	return function, nil
}

// A read is a call of a contract at the end of each record's block.
type read struct {
	name string
	at   config.Section
	// place is the read's position in the record's `reads`.
	place    int
	function *abi.Function
	gas      int64
	// operands is a list of the address and then the arguments.
	operands operand
	perItem  bool
}

func (r *read) selectOperands(s readSelection, shape value.Type) error {
	contract, err := selectContract(s, shape)
	if err != nil {
		return err
	}
	if len(s.Args) != r.function.Arity() {
		return s.At.Get("args").Errorf("must have one value for each input of %s, and has %d", r.function.Signature, len(s.Args))
	}
	r.operands = operand{isList: true, parts: []operand{contract}}
	for i, section := range s.Args {
		argument, err := parseOperand(section, shape)
		if err != nil {
			return err
		}
		if err := r.checkArgument(i, argument); err != nil {
			return section.Errorf("%v", err)
		}
		r.operands.parts = append(r.operands.parts, argument)
	}
	return nil
}

func selectContract(s readSelection, shape value.Type) (operand, error) {
	isGiven := hasKey(s.At, "address")
	if !isGiven && slices.Contains(shape.Names(), "address") {
		return operand{path: value.Path{"address"}}, nil
	}
	if !isGiven {
		return operand{}, s.At.Errorf("needs an address, since the record has none")
	}
	contract, err := parseOperand(s.Address, shape)
	if err != nil {
		return contract, err
	}
	if contract.path == nil {
		var a address
		if err := abi.ParseHex(a[:], contract.literal); err != nil {
			return contract, s.Address.Errorf("is neither a path of the record nor an address: %v", err)
		}
		return operand{literal: a.String()}, nil
	}
	if !slices.Contains([]value.Kind{value.ID, value.Text, value.None}, contract.kind) {
		return contract, s.Address.Errorf("%s is of the type %s, and not an address", contract.path, contract.kind)
	}
	return contract, nil
}

func (r *read) checkArgument(position int, argument operand) error {
	switch {
	case argument.path != nil:
		return r.function.CheckArgumentKind(position, argument.kind)
	case len(argument.paths()) > 0:
		return r.function.CheckArgumentKind(position, value.List)
	}
	literal, err := argument.in(pathScope{})
	if err != nil {
		return err
	}
	return r.function.CheckArgument(position, literal)
}

func (r *read) path() value.Path { return value.Path{readsRoot, value.Step(r.name)} }

// isReachedBy reports whether a path leads to the read's result, into it or to all results.
func (r *read) isReachedBy(path value.Path) bool {
	shared := min(len(path), len(r.path()))
	return shared > 0 && slices.Equal(path[:shared], r.path()[:shared])
}

func (r *read) subject() string { return "call " + r.function.Signature }

// String spells everything that the read's result depends on.
func (r *read) String() string {
	return fmt.Sprintf("%q is %s returns %s of %s with %d gas", r.name, r.subject(), r.function.Results(), r.operands, r.gas)
}

// find returns the read's result, which is null for whatever else the contract did.
func (r *read) find(at blockAnswers, within pathScope) (value.Value, error) {
	operands, err := r.operands.in(within)
	if err != nil || operands.IsNull() {
		return value.Value{}, err
	}
	var contract address
	if err := abi.ParseHex(contract[:], operands.Items()[0].String()); err != nil {
		return value.Value{}, fmt.Errorf("address: %w", err)
	}
	if isEthereumPrecompile(contract) {
		return value.Value{}, nil
	}
	input, err := r.function.EncodeCall(operands.Items()[1:])
	if err != nil {
		return value.Value{}, fmt.Errorf("args: %w", err)
	}
	result, err := r.function.DecodeResult(at.find(r.subject(), readDetail(contract, r.gas, input)))
	if err != nil {
		return value.Value{}, nil //nolint:nilerr // bytes that do not decode are the contract's answer
	}
	return result, nil
}

// isEthereumPrecompile reports whether an address is one of Ethereum's built-in functions, which have no ABI. Anyone can
// name one as a token, and geth gives its failure in words that cannot be told from a failure of the node.
func isEthereumPrecompile(a address) bool {
	const lastNumbered, p256Verify = 0x11, 0x100
	number := new(big.Int).SetBytes(a[:])
	n := number.Uint64()
	return number.IsUint64() && (n >= 1 && n <= lastNumbered || n == p256Verify)
}
