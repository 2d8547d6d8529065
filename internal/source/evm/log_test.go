package evm

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

var transferEvent = func() *abi.Event {
	declaration, _ := abi.ParseSignature("Transfer(address indexed from, address indexed to, uint256 value)")
	event, _ := declaration.Compile()
	return event
}()

func transferJSON(block, index int) string {
	word := func(n int) string { return hash(abi.Keccak(fmt.Append(nil, n))).String()[2:] }
	return fmt.Sprintf(`{"address":"0x%.40s","topics":["%s","0x%064.40s","0x%064.40s"],"data":"0x%064.20s","blockNumber":"0x%x","transactionHash":"0x%s",`+
		`"transactionIndex":"0x%x","blockHash":"0x%s","blockTimestamp":"0x64","logIndex":"0x%x","removed":false}`,
		word(0), hash(transferEvent.Topic), word(index), word(-index), word(index+1), block, word(1000*block+index), index, word(-block), index)
}

func collect(logs []byte) (*collector, error) {
	c := newCollector(1, 1000, anyLog)
	err := json.UnmarshalRead(bytes.NewReader(logs), &answer{into: &c}, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	c.order()
	return &c, err
}

func TestLogsAsNodesSendThem(t *testing.T) {
	first := transferJSON(1, 0)
	for _, c := range []struct{ old, changed, want string }{
		{`"0x64"`, `"0x64"`, "1 100"},
		{`"0x64"`, `100`, "1 100"},
		{`"0x64"`, `"0x0"`, "1 -62135596800"},
		{`"0x64"`, `null`, "1 -62135596800"},
		{`"removed":false`, `"extra":{"a":[1]}`, "1 100"},
		{`"logIndex":"0x0"`, `"logIndex":"0xffffffff"`, "1 100"},
		{`}`, `},` + first, "1 100"},
		{`}`, `},` + strings.Replace(transferJSON(2, 0), "false", "true", 1), "1 100"},
		{`}`, `},null`, "1 100"},
		{`"0x64"`, `"0x174876e8000"`, "1 1600000000"},
		{`"blockNumber":"0x1"`, `"blockNumber":"1"`, "1 100"},
		{`}`, `},` + strings.Replace(first, `"data":"0x`, `"data":"0x01`, 1), "2 100"},
		{`}`, `},` + strings.Replace(transferJSON(2, 1), `"0x2"`, `"0x1"`, 1), "two versions of block 1"},
		{`"blockNumber":"0x1"`, `"blockNumber":"0x0"`, "a log of block 0"},
		{`"blockNumber":"0x1"`, `"blockNumber":null`, "without its block's number"},
		{`"data":"0x`, `"data":"0x0`, "not bytes in hex"},
		{`"address":"0x`, `"address":"0x00`, "not 20 bytes"},
		{`"address"`, `"contract"`, "address: it is missing"},
		{`"topics":[`, `"topics":[` + strings.Repeat(`"`+hash{}.String()+`",`, 2), "more than 4"},
	} {
		collected, err := collect([]byte("[" + strings.Replace(first, c.old, c.changed, 1) + "]"))
		if err == nil {
			_, err = splitStored(collected.records[0].Data)
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(len(collected.records), collected.records[0].Time.Unix())
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("with %.60s: %s, want %s", c.changed, got, c.want)
		}
	}
}

const denseLogs = 5000

func denseAnswer() []byte {
	logs := make([]string, denseLogs)
	for i := range logs {
		logs[i] = transferJSON(1+i/100, i%100)
	}
	return []byte("[" + strings.Join(logs, ",") + "]")
}

func TestReadingALogAllocatesNothing(t *testing.T) {
	answer := denseAnswer()
	allocations := testing.AllocsPerRun(3, func() {
		if c, err := collect(answer); err != nil || len(c.records) != denseLogs {
			t.Errorf("%d records, %v", len(c.records), err)
		}
	})
	if allocations > denseLogs/20 {
		t.Errorf("%v allocations for %d logs", allocations, denseLogs)
	}
}

func FuzzLogs(f *testing.F) {
	// Hardly a byte can be taken out of a valid log, so the fuzzer would spend its default minute on shrinking each new input.
	if err := flag.Set("test.fuzzminimizetime", "20x"); err != nil {
		f.Fatal(err)
	}
	f.Add([]byte("[" + transferJSON(1, 0) + "," + transferJSON(2, 1) + "]"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		c, _ := collect(answer)
		for _, raw := range c.records {
			const longestFlaw = 1000
			if _, err := splitStored(raw.Data); errors.Is(err, errNotALog) || len(raw.Data) > len(answer)+longestFlaw {
				t.Errorf("an answer of %d bytes gave a record of %d: %v", len(answer), len(raw.Data), err)
			}
			_, _ = (&feed{event: transferEvent}).Decode(raw)
		}
	})
}

func BenchmarkCollect(b *testing.B) {
	answer := denseAnswer()
	b.SetBytes(int64(len(answer)))
	for b.Loop() {
		if _, err := collect(answer); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	c, _ := collect([]byte("[" + transferJSON(1, 1) + "]"))
	f := &feed{event: transferEvent}
	for b.Loop() {
		if _, err := f.Decode(c.records[0]); err != nil {
			b.Fatal(err)
		}
	}
}
