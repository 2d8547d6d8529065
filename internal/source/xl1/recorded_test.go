package xl1

import (
	"bytes"
	"fmt"
	"math/big"
	"os"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/testkit"
)

func recordedBlocks(t testing.TB, name string) []wireBlock {
	text, err := os.ReadFile(testkit.Shared(t, "data/xl1/"+name))
	must(t, err)
	var blocks []wireBlock
	for line := range bytes.Lines(text) {
		var wire wireBlock
		must(t, json.Unmarshal(line, &wire))
		blocks = append(blocks, wire)
	}
	return blocks
}

func TestMainnetBlocks(t *testing.T) {
	var got []string
	for i, height := range []int64{1, 1000, 1846124} {
		b, err := recordedBlocks(t, "mainnet-blocks.jsonl")[i].verify(height)
		must(t, err)
		var listed []int
		for _, p := range b.payloads {
			if p.tx != nil {
				listed = append(listed, len(p.tx.Hashes))
			}
		}
		got = append(got, fmt.Sprint(listed, !b.time.IsZero()))
	}
	expect(t, got, "[] true", "[2] true", "[24 2] true")
}

func TestRecordedBalances(t *testing.T) {
	balances := map[string]*big.Int{}
	add := func(address string, amount *big.Int) {
		if balances[address] == nil {
			balances[address] = new(big.Int)
		}
		balances[address].Add(balances[address], amount)
	}
	for height, wire := range recordedBlocks(t, "blocks.jsonl") {
		b, err := wire.verify(int64(height))
		must(t, err)
		for _, l := range b.transfers() {
			data, err := l.Transfer.value()
			must(t, err)
			amount, _ := new(big.Int).SetString(data.Field("amount").String(), 10)
			add(data.Field("to").String(), amount)
			add(data.Field("from").String(), amount.Neg(amount))
		}
	}
	for address, want := range map[string]string{
		"7e5f4552091a69125d5dfcb7b8c2659029395bdf": "19799998843699999997438",
		"00000000000000000000000000000000000000aa": "2562",
		"1216197612161976121619761216197612161976": "6650000000000000000000",
	} {
		if got := balances[address].String(); got != want {
			t.Errorf("%s has %s, want %s", address, got, want)
		}
	}
}

func BenchmarkVerify(b *testing.B) {
	wire := recordedBlocks(b, "mainnet-blocks.jsonl")[1]
	b.ReportAllocs()
	for b.Loop() {
		if _, err := wire.verify(1000); err != nil {
			b.Fatal(err)
		}
	}
}
