package httpjson_test

import (
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/httpjson"
	"github.com/indexerd/indexerd/internal/testkit"
)

// payment moves more than 64 bits from anvil's first account.
func payment(n int) map[string]string {
	return map[string]string{
		"from": "0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266", "to": fmt.Sprintf("0x%040x", 0xbeef00+n),
		"value": fmt.Sprintf("0x1%016x", n), "data": fmt.Sprintf("0x00%02x", n),
	}
}

// chainRows spells the node's transactions as the test's query does.
func chainRows(t *testing.T, url string) (rows []string) {
	var head string
	testkit.CallRPC(t, url, "eth_blockNumber", &head)
	for height := range decimal(head).Int64() + 1 {
		var block struct {
			Timestamp    string
			Transactions []struct{ Hash, From, To, Value, Input string }
		}
		testkit.CallRPC(t, url, "eth_getBlockByNumber", &block, fmt.Sprintf("%#x", height), true)
		for i, tx := range block.Transactions {
			rows = append(rows, fmt.Sprintf("%d|%d|%d|%s|%s|%s|%d|%s", height, i, decimal(block.Timestamp), tx.Hash, tx.From, tx.To, decimal(tx.Value), tx.Input[2:]))
		}
	}
	return rows
}

func TestEVMThroughReorgs(t *testing.T) {
	address := testkit.FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	anvil := testkit.NodeModule(t, fmt.Sprintf("@foundry-rs/anvil-%s-%s/bin/anvil", runtime.GOOS, runtime.GOARCH))
	testkit.StartTool(t, address, anvil, "--host", host, "--port", port, "--silent", "--slots-in-an-epoch", "4")
	url := "http://" + address
	for n := range 14 {
		testkit.CallRPC(t, url, "eth_sendTransactionSync", nil, payment(n))
	}
	p, config := example(t, "http-evm", url)
	conformance.Test(t, httpjson.Driver, config)
	if shown := p.MustRun("check", "--block", "3").Stdout; !strings.Contains(shown, "18446744073709551618") {
		t.Errorf("check shows:\n%s", shown)
	}

	agree := func(count int) {
		t.Helper()
		want := chainRows(t, url)
		if len(want) != count {
			t.Fatalf("the chain has %d transactions, want %d", len(want), count)
		}
		testkit.Eventually(t, "the table to equal the chain", func() bool {
			return slices.Equal(want, p.TryRows(`SELECT _height, _index, extract(epoch FROM _time)::bigint, _tx, sender, recipient, value,
				encode(input, 'hex') FROM transactions ORDER BY 1, 2`))
		})
	}
	daemon := p.Start()
	agree(14)
	testkit.CallRPC(t, url, "anvil_reorg", nil, 3, [][]any{{payment(50), 0}, {payment(51), 0}})
	agree(13)
	daemon.Kill()
	testkit.CallRPC(t, url, "anvil_reorg", nil, 5, [][]any{{payment(60), 4}})
	testkit.CallRPC(t, url, "eth_sendTransactionSync", nil, payment(61))
	p.Start()
	agree(11)
}
