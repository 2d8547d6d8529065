package evm

import (
	"fmt"
	"math/big"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

// An anvil is a real node, whose finalized block is finality below its head.
type anvil struct {
	t   *testing.T
	url string
}

const (
	finality = 8
	// account is the first that anvil unlocks.
	account = "0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266"
)

func startAnvil(t *testing.T) anvil {
	t.Helper()
	program := testkit.NodeModule(t, fmt.Sprintf("@foundry-rs/anvil-%s-%s/bin/anvil", runtime.GOOS, runtime.GOARCH))
	return anvil{t, launch(t, program, "--host", "127.0.0.1", "--port", "0", "--slots-in-an-epoch", strconv.Itoa(finality/2), "--timestamp", "1700000000")}
}

func call[T any](a anvil, method string, params ...any) T {
	a.t.Helper()
	request, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	must(a.t, err)
	var answer struct {
		Result T              `json:"result"`
		Error  jsontext.Value `json:"error"`
	}
	if exchange(a.t, http.MethodPost, a.url, string(request), &answer); answer.Error != nil {
		a.t.Fatalf("%s: %s", method, answer.Error)
	}
	return answer.Result
}

func (a anvil) do(method string, params ...any) {
	a.t.Helper()
	call[jsontext.Value](a, method, params...)
}

// number reads hex as a signed word.
func number(text string) *big.Int {
	n, _ := new(big.Int).SetString(text, 0)
	if n.BitLen() == 256 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 256))
	}
	return n
}

func (a anvil) head() int64     { return number(call[string](a, "eth_blockNumber")).Int64() }
func (a anvil) mine(blocks int) { a.do("anvil_mine", blocks) }

type transaction struct {
	From string `json:"from"`
	To   string `json:"to,omitempty"`
	Data string `json:"data"`
	Gas  string `json:"gas"`
}

// invoke spells a call. An address is given as the number for sim.Address.
func invoke(contract, function string, args ...int) transaction {
	return transaction{account, contract, fmt.Sprintf("%.10s%x", sim.Topic(function), sim.Data(args...)), "0x500000"}
}

// send mines a transaction, and returns the contract that it created, if any.
func (a anvil) send(tx transaction) string {
	a.t.Helper()
	receipt := call[struct {
		Status   string `json:"status"`
		Contract string `json:"contractAddress"`
	}](a, "eth_sendTransactionSync", tx)
	if receipt.Status != "0x1" {
		a.t.Fatalf("the transaction %.10s reverted", tx.Data)
	}
	return receipt.Contract
}

func (a anvil) view(tx transaction) *big.Int {
	return number(call[string](a, "eth_call", tx, "latest"))
}

// reorg replaces the newest blocks, with a transaction in each of the first.
func (a anvil) reorg(depth int, transactions ...transaction) {
	a.t.Helper()
	placed := make([][2]any, len(transactions))
	for i, tx := range transactions {
		placed[i] = [2]any{tx, i}
	}
	a.do("anvil_reorg", depth, placed)
}

func (a anvil) deploy(name string) string {
	a.t.Helper()
	return a.send(transaction{From: account, Data: compiled(a.t, name).EVM.Bytecode.Object, Gas: "0x500000"})
}

// An artifact is what solc says of a contract.
type artifact struct {
	ABI jsontext.Value `json:"abi"`
	EVM struct {
		Bytecode struct {
			Object string `json:"object"`
		} `json:"bytecode"`
	} `json:"evm"`
}

var solc struct {
	sync.Mutex
	artifacts map[string]artifact
}

func compiled(t *testing.T, name string) artifact {
	t.Helper()
	solc.Lock()
	defer solc.Unlock()
	if solc.artifacts == nil {
		solc.artifacts = compile(t)
	}
	return solc.artifacts[name]
}

func compile(t *testing.T) map[string]artifact {
	t.Helper()
	code, err := os.ReadFile("testdata/Contracts.sol")
	must(t, err)
	quoted, err := json.Marshal(string(code))
	must(t, err)
	const script = "console.log(require(process.argv[1]).compile(process.argv[2]))"
	input := `{"language":"Solidity","sources":{"all":{"content":` + string(quoted) + `}},"settings":{"outputSelection":{"*":{"*":["abi","evm.bytecode.object"]}}}}`
	text, err := exec.CommandContext(t.Context(), testkit.Tool(t, "node"), "-e", script, testkit.NodeModule(t, "solc"), input).Output()
	must(t, err)
	var output struct {
		Contracts map[string]map[string]artifact `json:"contracts"`
	}
	if must(t, json.Unmarshal(text, &output)); output.Contracts == nil {
		t.Fatalf("solc: %s", text)
	}
	return output.Contracts["all"]
}

// logRows selects what logs returns, given a table and the column that holds the first word of data.
func logRows(table, amount string) string {
	return fmt.Sprintf("SELECT _height, _index, extract(epoch FROM _time)::bigint, _tx, %s FROM %s ORDER BY 1, 2", amount, table)
}

// logs returns the node's own list of an event's logs through a height, or at most its head.
func (a anvil) logs(signature string, through int64) []string {
	a.t.Helper()
	filter := map[string]any{"fromBlock": "0x0", "toBlock": fmt.Sprintf("%#x", min(through, a.head())), "topics": []string{sim.Topic(signature)}}
	var rows []string
	for _, l := range call[[]map[string]any](a, "eth_getLogs", filter) {
		field := func(name string) string { return number(fmt.Sprintf("%.66s", l[name])).String() }
		rows = append(rows, strings.Join([]string{field("blockNumber"), field("logIndex"), field("blockTimestamp"), fmt.Sprint(l["transactionHash"]), field("data")}, "|"))
	}
	return rows
}
