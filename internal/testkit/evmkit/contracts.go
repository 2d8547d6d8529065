package evmkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/testkit"
)

// An Artifact is what solc says of a contract.
type Artifact struct {
	ABI jsontext.Value `json:"abi"`
	EVM struct {
		Bytecode struct {
			Object string `json:"object"`
		} `json:"bytecode"`
	} `json:"evm"`
}

// Deploy creates a contract that Compiled knows. The constructor's arguments are as for Invoke.
func (n Node) Deploy(name string, args ...any) string {
	n.T.Helper()
	return n.Send(Transaction{Data: "0x" + Compiled(n.T, name).EVM.Bytecode.Object + encode(args)})
}

// DeployCoin creates an OpenZeppelin ERC-20 that anyone can `mint(address,uint256)` and `move(address,address,uint256)`.
func (n Node) DeployCoin(symbol string, decimals int) string {
	n.T.Helper()
	return n.Deploy("Coin", symbol, decimals)
}

// Compiled returns a contract of the directory `contracts`, or UniswapV2Factory or UniswapV2Pair as Uniswap published them.
func Compiled(t *testing.T, name string) (artifact Artifact) {
	t.Helper()
	if strings.HasPrefix(name, "UniswapV2") {
		text, err := os.ReadFile(testkit.NodeModule(t, "@uniswap/v2-core/build/"+name+".json"))
		must(t, err)
		must(t, json.Unmarshal(text, &artifact))
		return artifact
	}
	testkit.Tool(t, "node")
	testkit.NodeModule(t, "@openzeppelin/contracts")
	solc.once.Do(func() { solc.artifacts, solc.err = compile(testkit.Root(t)) })
	must(t, solc.err)
	artifact, found := solc.artifacts[name]
	if !found {
		t.Fatalf("there is no contract %s", name)
	}
	return artifact
}

var solc struct {
	once      sync.Once
	artifacts map[string]Artifact
	err       error
}

func compile(root string) (artifacts map[string]Artifact, err error) {
	kit := filepath.Join(root, "internal", "testkit", "evmkit")
	files, err := filepath.Glob(filepath.Join(kit, "contracts", "*.sol"))
	if err != nil {
		return nil, err
	}
	var complaints strings.Builder
	cmd := exec.Command("node", append([]string{filepath.Join(kit, "compile.cjs")}, files...)...)
	cmd.Dir, cmd.Stderr = filepath.Join(root, "tools"), &complaints
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("solc: %w\n%s", err, complaints.String())
	}
	err = json.Unmarshal(output, &artifacts)
	return artifacts, err
}
