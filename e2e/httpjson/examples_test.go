package httpjson_test

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/e2e/xl1/devnet"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/httpjson"
	"github.com/indexerd/indexerd/internal/testkit"
)

// example returns a project with an example's config, and that config for the node at url.
func example(t *testing.T, name, url string) (*testkit.Project, string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(t), "examples", name, "indexerd.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("NODE_URL", url)
	return testkit.NewProject(t, string(text)), string(text)
}

func expect(t *testing.T, got, want []string) {
	t.Helper()
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func decimal(hex string) *big.Int {
	n, _ := new(big.Int).SetString(strings.TrimPrefix(hex, "0x"), 16)
	return n
}

func TestXL1(t *testing.T) {
	node := devnet.Start(t)
	hashes := node.SubmitSample(t)
	p, config := example(t, "http-xl1", node.URL)
	conformance.Test(t, httpjson.Driver, config)
	p.MustRun("run", "--once")

	var want []string
	for _, hash := range slices.Sorted(slices.Values(hashes)) {
		var tx struct {
			From    string
			Fees    struct{ Base string }
			Schemas []string `json:"payload_schemas"`
		}
		testkit.CallRPC(t, node.URL, "transactionViewer_byHash", &[]any{&tx}, hash)
		want = append(want, fmt.Sprintf("%s|%s|%d|%d", hash, tx.From, decimal(tx.Fees.Base), len(tx.Schemas)))
	}
	expect(t, p.Rows(`SELECT _tx, sender, base_fee, jsonb_array_length(schemas) FROM transactions
		WHERE abs(extract(epoch FROM now() - _time)) < 3600 ORDER BY 1`), want)
}
