package evm

import (
	"fmt"
	"math/big"
	"net"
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

// A devNode is a real node that mines a block for each transaction.
type devNode struct {
	t   *testing.T
	url string
	// account is unlocked and funded.
	account string
	isGeth  bool
}

// finality is how far anvil's finalized block is below its head.
const finality = 8

// startNode starts anvil, or geth under scripts/test-geth.
func startNode(t *testing.T) devNode {
	t.Helper()
	if os.Getenv("EVM_TEST_NODE") != "geth" {
		return startAnvil(t)
	}
	address := testkit.FreeAddress(t)
	host, port, err := net.SplitHostPort(address)
	must(t, err)
	testkit.StartTool(t, address, "geth", "--dev", "--nodiscover", "--ipcdisable", "--http", "--http.api", "eth,net,web3,debug,trace", "--http.addr", host, "--http.port", port)
	return connect(t, "http://"+address, true)
}

// startAnvil is for tests that replace blocks or set the clock, which geth cannot do.
func startAnvil(t *testing.T) devNode {
	t.Helper()
	return startAnvilWith(t)
}

func startAnvilWith(t *testing.T, flags ...string) devNode {
	t.Helper()
	program := testkit.NodeModule(t, fmt.Sprintf("@foundry-rs/anvil-%s-%s/bin/anvil", runtime.GOOS, runtime.GOARCH))
	flags = append(flags, "--host", "127.0.0.1", "--port", "0", "--slots-in-an-epoch", strconv.Itoa(finality/2), "--timestamp", "1700000000")
	url := launch(t, program, flags...)
	return connect(t, url, false)
}

func connect(t *testing.T, url string, isGeth bool) devNode {
	t.Helper()
	a := devNode{t: t, url: url, isGeth: isGeth}
	a.account = call[[]string](a, "eth_accounts")[0]
	return a
}

func (a devNode) ask(method string, params ...any) (result, refusal jsontext.Value) {
	a.t.Helper()
	request, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	must(a.t, err)
	var answer struct {
		Result jsontext.Value `json:"result"`
		Error  jsontext.Value `json:"error"`
	}
	exchange(a.t, http.MethodPost, a.url, string(request), &answer)
	return answer.Result, answer.Error
}

func call[T any](a devNode, method string, params ...any) (result T) {
	a.t.Helper()
	text, refusal := a.ask(method, params...)
	if refusal != nil {
		a.t.Fatalf("%s: %s", method, refusal)
	}
	must(a.t, json.Unmarshal(text, &result))
	return result
}

func (a devNode) do(method string, params ...any) {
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

func (a devNode) head() int64 { return number(call[string](a, "eth_blockNumber")).Int64() }

func (a devNode) mine(blocks int) {
	if !a.isGeth {
		a.do("anvil_mine", blocks)
		return
	}
	for range blocks {
		a.send(transaction{To: a.account, Data: "0x"})
	}
}

func (a devNode) finalized() int64 {
	return number(call[struct {
		Number string `json:"number"`
	}](a, "eth_getBlockByNumber", "finalized", false).Number).Int64()
}

// finalize mines until all blocks so far are final.
func (a devNode) finalize() {
	for head := a.head(); a.finalized() < head; {
		a.mine(1)
	}
}

type transaction struct {
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
	Data  string `json:"data"`
	Gas   string `json:"gas,omitempty"`
	Value string `json:"value,omitempty"`
}

// invoke spells a call. An address is given as the number for sim.Address.
func invoke(contract, function string, args ...int) transaction {
	return transaction{To: contract, Data: fmt.Sprintf("%.10s%x", sim.Topic(function), sim.Data(args...)), Gas: "0x500000"}
}

// send mines a transaction, and returns the contract that it created, if any.
func (a devNode) send(tx transaction) string {
	a.t.Helper()
	receipt := a.attempt(tx)
	if receipt.Status != "0x1" {
		a.t.Fatalf("the transaction %.10s reverted", tx.Data)
	}
	return receipt.Contract
}

type minedReceipt struct {
	Status   string `json:"status"`
	Contract string `json:"contractAddress"`
}

// attempt mines a transaction that may revert.
func (a devNode) attempt(tx transaction) (receipt minedReceipt) {
	a.t.Helper()
	tx.From = a.account
	hash := call[string](a, "eth_sendTransaction", tx)
	// geth refuses the question until it has indexed its first block.
	testkit.Eventually(a.t, "a receipt", func() bool {
		result, _ := a.ask("eth_getTransactionReceipt", hash)
		return json.Unmarshal(result, &receipt) == nil && receipt.Status != ""
	})
	return receipt
}

func (a devNode) view(tx transaction) *big.Int {
	return number(call[string](a, "eth_call", tx, "latest"))
}

// reorg replaces the newest blocks, with a transaction in each of the first.
func (a devNode) reorg(depth int, transactions ...transaction) {
	a.t.Helper()
	placed := make([][2]any, len(transactions))
	for i, tx := range transactions {
		tx.From = a.account
		placed[i] = [2]any{tx, i}
	}
	a.do("anvil_reorg", depth, placed)
}

func (a devNode) deploy(name string) string {
	a.t.Helper()
	return a.send(transaction{Data: "0x" + compiled(a.t, name).EVM.Bytecode.Object})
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
	reads, err := os.ReadFile("testdata/Reads.sol")
	must(t, err)
	quoted, err := json.Marshal(string(code) + string(reads))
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
func (a devNode) logs(signature string, through int64) []string {
	a.t.Helper()
	filter := map[string]any{"fromBlock": "0x0", "toBlock": fmt.Sprintf("%#x", min(through, a.head())), "topics": []string{sim.Topic(signature)}}
	var rows []string
	for _, l := range call[[]map[string]any](a, "eth_getLogs", filter) {
		field := func(name string) string { return number(fmt.Sprintf("%.66s", l[name])).String() }
		rows = append(rows, strings.Join([]string{field("blockNumber"), field("logIndex"), field("blockTimestamp"), fmt.Sprint(l["transactionHash"]), field("data")}, "|"))
	}
	return rows
}
