package httpjson_test

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/httpjson"
	"github.com/indexerd/indexerd/internal/testkit"
)

// recordedCalls spells the calls of a recorded block as the test's query does.
func recordedCalls(t *testing.T, height int) (rows []string) {
	var block struct {
		Header       struct{ Metadata struct{ Timestamp int64 } }
		Transactions []struct {
			Transaction struct {
				ID        string
				Execution struct {
					Transitions []struct {
						ID, Program, Function string
						Inputs                []struct{}
					}
				}
			}
		}
	}
	text, err := os.ReadFile(testkit.Shared(t, fmt.Sprintf("data/aleo/blocks/testnet-%d.json", height)))
	if err == nil {
		err = json.Unmarshal(text, &block)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, tx := range block.Transactions {
		for _, call := range tx.Transaction.Execution.Transitions {
			rows = append(rows, fmt.Sprintf("%d|%d|%s|%s|%s|%s|%d",
				height, block.Header.Metadata.Timestamp, tx.Transaction.ID, call.ID, call.Program, call.Function, len(call.Inputs)))
		}
	}
	return rows
}

func TestRecordedAleoBlocks(t *testing.T) {
	node, err := sim.Replay(testkit.Shared(t, "data/aleo/blocks"), "testnet")
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(node)
	defer server.Close()
	t.Setenv("START", "12529800")
	p, config := example(t, "http-aleo", server.URL+"/testnet")
	conformance.Test(t, httpjson.Driver, config)
	p.MustRun("run", "--once")

	// The last block's execution was rejected, so it has no calls.
	var want []string
	for _, height := range []int{12529863, 12618649, 12640906} {
		want = append(want, recordedCalls(t, height)...)
	}
	if len(want) != 12 {
		t.Fatalf("the recordings hold %d calls, want 12", len(want))
	}
	expect(t, p.Rows(`SELECT _height, extract(epoch FROM _time)::bigint, _tx, id, program, function, jsonb_array_length(inputs)
		FROM calls ORDER BY _height, _index`), want)
}
