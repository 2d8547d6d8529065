package evm

import (
	"testing"

	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

func TestOnlyTheContractsDoingIsAnAnswer(t *testing.T) {
	for message, want := range map[string]bool{
		"execution reverted":                     true,
		"execution reverted: missing trie node":  true,
		"Execution reverted":                     true,
		"invalid opcode: INVALID":                true,
		"invalid jump destination":               true,
		"stack underflow (0 <=> 1)":              true,
		"out of gas":                             true,
		"out of gas: gas required exceeds: 1000": true,
		"EVM error InvalidFEOpcode":              true,
		"EVM error: InvalidFEOpcode":             true,
		"EVM error OutOfGas":                     true,
		"EVM error MemoryOOG":                    true,

		"execution aborted (timeout = 5s)":             false,
		"missing trie node 5e1f":                       false,
		"header for hash not found":                    false,
		"gas required exceeds allowance (50000)":       false,
		"intrinsic gas too high":                       false,
		"EVM error FatalExternalError":                 false,
		"VM execution error":                           false,
		"your project is out of gas credits":           false,
		"upstream failed, perhaps: execution reverted": false,
	} {
		if isContractsDoing(&jsonrpc.Error{Code: -32000, Message: message}) != want {
			t.Errorf("%q: want %t", message, want)
		}
	}
}
