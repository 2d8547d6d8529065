// Package evmkit gives tests a real EVM node, with Uniswap V2, OpenZeppelin's tokens and some odd contracts to deploy on it.
// It shares no code with the source, so that it can give the truth to compare the source with.
package evmkit

import (
	"fmt"
	"math/big"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/testkit"
)

// Finality is how far anvil's finalized block is below its head.
const Finality = 8

// A Node is a real node that mines a block for each transaction. Any failure ends its test.
type Node struct {
	T   *testing.T
	URL string
	// Account is unlocked and funded, and sends every transaction.
	Account string
	isGeth  bool
}

// Start starts anvil, or geth under scripts/test-geth.
func Start(t *testing.T) Node {
	t.Helper()
	if os.Getenv("EVM_TEST_NODE") != "geth" {
		return StartAnvil(t)
	}
	address, host, port := freeAddress(t)
	testkit.StartTool(t, address, "geth", "--dev", "--dev.gaslimit", "200000000", "--nodiscover", "--ipcdisable",
		"--http", "--http.api", "eth,net,web3,debug,trace", "--http.addr", host, "--http.port", port)
	return connect(t, address, true)
}

// StartAnvil is for tests that replace blocks or set the clock, which geth cannot do.
func StartAnvil(t *testing.T, flags ...string) Node {
	t.Helper()
	program := testkit.NodeModule(t, fmt.Sprintf("@foundry-rs/anvil-%s-%s/bin/anvil", runtime.GOOS, runtime.GOARCH))
	address, host, port := freeAddress(t)
	flags = append(flags, "--silent", "--host", host, "--port", port, "--slots-in-an-epoch", strconv.Itoa(Finality/2), "--timestamp", "1700000000")
	testkit.StartTool(t, address, program, flags...)
	return connect(t, address, false)
}

func freeAddress(t *testing.T) (address, host, port string) {
	t.Helper()
	address = testkit.FreeAddress(t)
	host, port, err := net.SplitHostPort(address)
	must(t, err)
	return address, host, port
}

func connect(t *testing.T, address string, isGeth bool) Node {
	t.Helper()
	n := Node{T: t, URL: "http://" + address, isGeth: isGeth}
	n.Account = Call[[]string](n, "eth_accounts")[0]
	return n
}

// CanReorg is false for geth.
func (n Node) CanReorg() bool { return !n.isGeth }

func (n Node) ask(method string, params ...any) (result, refusal jsontext.Value) {
	n.T.Helper()
	body, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
	must(n.T, err)
	request, err := http.NewRequestWithContext(n.T.Context(), http.MethodPost, n.URL, strings.NewReader(string(body)))
	must(n.T, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(n.T, err)
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Result jsontext.Value `json:"result"`
		Error  jsontext.Value `json:"error"`
	}
	must(n.T, json.UnmarshalRead(response.Body, &answer))
	return answer.Result, answer.Error
}

// Call returns the result of a JSON-RPC method.
func Call[T any](n Node, method string, params ...any) (result T) {
	n.T.Helper()
	text, refusal := n.ask(method, params...)
	if refusal != nil {
		n.T.Fatalf("%s: %s", method, refusal)
	}
	must(n.T, json.Unmarshal(text, &result))
	return result
}

// Do calls a JSON-RPC method for its effect.
func (n Node) Do(method string, params ...any) {
	n.T.Helper()
	Call[jsontext.Value](n, method, params...)
}

// Head returns the newest height.
func (n Node) Head() int64 { return Number(Call[string](n, "eth_blockNumber")).Int64() }

// Finalized returns the final height.
func (n Node) Finalized() int64 {
	return Number(Call[map[string]any](n, "eth_getBlockByNumber", "finalized", false)["number"].(string)).Int64()
}

// Mine adds blocks without logs. On geth each has a transaction.
func (n Node) Mine(blocks int) {
	if !n.isGeth {
		n.Do("anvil_mine", blocks)
		return
	}
	for range blocks {
		n.Send(Transaction{To: n.Account, Data: "0x"})
	}
}

// Finalize mines until all blocks so far are final.
func (n Node) Finalize() {
	for head := n.Head(); n.Finalized() < head; {
		n.Mine(1)
	}
}

// Send mines a transaction, and returns the contract that the transaction created, if any.
func (n Node) Send(tx Transaction) string {
	n.T.Helper()
	receipt := n.Attempt(tx)
	if receipt.Status != "0x1" {
		n.T.Fatalf("the transaction %.10s reverted", tx.Data)
	}
	return receipt.Contract
}

// A Receipt is the outcome of a transaction.
type Receipt struct {
	Status   string `json:"status"`
	Contract string `json:"contractAddress"`
}

// Attempt mines a transaction that may revert.
func (n Node) Attempt(tx Transaction) (receipt Receipt) {
	n.T.Helper()
	tx.From = n.Account
	// geth's development chain charges several times as much as anvil for new code.
	if n.isGeth && tx.Gas != "" {
		tx.Gas = "0x4000000"
	}
	hash := Call[string](n, "eth_sendTransaction", tx)
	// geth refuses the question until it has indexed its first block.
	testkit.Eventually(n.T, "a receipt", func() bool {
		result, _ := n.ask("eth_getTransactionReceipt", hash)
		return json.Unmarshal(result, &receipt) == nil && receipt.Status != ""
	})
	return receipt
}

// Reorg replaces the newest blocks, with a transaction in each of the first.
func (n Node) Reorg(depth int, transactions ...Transaction) {
	n.T.Helper()
	placed := make([][2]any, len(transactions))
	for i, tx := range transactions {
		tx.From = n.Account
		placed[i] = [2]any{tx, i}
	}
	n.Do("anvil_reorg", depth, placed)
}

// View returns the first word of a call's result at the head.
func (n Node) View(tx Transaction) *big.Int { return n.ViewAt(n.Head(), tx)[0] }

// ViewAt returns the words of a call's result at the end of a block.
func (n Node) ViewAt(height int64, tx Transaction) []*big.Int {
	n.T.Helper()
	return Words(Call[string](n, "eth_call", tx, fmt.Sprintf("%#x", height)))
}

// A Log is an event as the node spells it.
type Log struct {
	Address   string   `json:"address"`
	Topics    []string `json:"topics"`
	Data      string   `json:"data"`
	Block     string   `json:"blockNumber"`
	BlockHash string   `json:"blockHash"`
	Index     string   `json:"logIndex"`
	Time      string   `json:"blockTimestamp"`
	Tx        string   `json:"transactionHash"`
}

// Height is the number of the log's block.
func (l Log) Height() int64 { return Number(l.Block).Int64() }

// Logs returns the logs of an event, such as `Sync(uint112,uint112)`, from some contracts or from all.
func (n Node) Logs(event string, contracts ...string) []Log {
	n.T.Helper()
	filter := map[string]any{"fromBlock": "0x0", "topics": []string{keccak(event)}, "address": contracts}
	return Call[[]Log](n, "eth_getLogs", filter)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
