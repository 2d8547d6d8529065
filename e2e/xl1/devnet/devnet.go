// Package devnet runs a real XL1 node on loopback, for tests.
package devnet

import (
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A Node is a real node with a chain of its own. Its datalake is simulated, as the node has none that works.
type Node struct {
	URL, LakeURL string
	Lake         *sim.Node
}

// Start starts a node, which is stopped when the test ends.
func Start(t *testing.T) *Node {
	t.Helper()
	program := testkit.NodeModule(t, "@xyo-network/xl1-cli/scripts/xl1.mjs")
	api, metrics := testkit.FreeAddress(t), testkit.FreeAddress(t)
	settings := filepath.Join(t.TempDir(), "xyo.json")
	text := strings.NewReplacer("18100", port(api), "18101", port(metrics)).Replace(read(t, "xyo.json"))
	if err := os.WriteFile(settings, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	testkit.StartTool(t, api, "node", "--import", testkit.Shared(t, "data/xl1/preload.mjs"), program,
		"-c", settings, "start", "api", "producer", "finalizer", "mempool", "--skip-insecure-confirm")
	testkit.Eventually(t, "the XL1 node to be ready", func() bool {
		response, err := http.Get("http://" + api + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	n := &Node{URL: "http://" + api + "/rpc", Lake: &sim.Node{}}
	lake := httptest.NewServer(n.Lake)
	t.Cleanup(lake.Close)
	n.LakeURL = lake.URL + "/dataLake"
	return n
}

// Env returns the variables by which the examples find the node.
func (n *Node) Env() []string { return []string{"NODE_URL=" + n.URL, "DATALAKE_URL=" + n.LakeURL} }

// Submit sends a transaction for each line, and returns their hashes once they are final.
func (n *Node) Submit(t *testing.T, lines string) (hashes []string) {
	t.Helper()
	for line := range strings.Lines(testkit.RunTool(t, lines, "node", testkit.Shared(t, "data/xl1/submit.mjs"), n.URL, n.LakeURL)) {
		var sent struct{ Hash string }
		if err := json.Unmarshal([]byte(line), &sent); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		hashes = append(hashes, sent.Hash)
	}
	return hashes
}

// A Header is what tests need of a block.
type Header struct {
	Number int      `json:"block"`
	Hash   string   `json:"_hash"`
	Hashes []string `json:"payload_hashes"`
}

// Headers returns those of the last hundred blocks, oldest first.
func (n *Node) Headers(t *testing.T) (headers []Header) {
	t.Helper()
	var (
		head   Header
		blocks [][1]Header
	)
	testkit.CallRPC(t, n.URL, "finalizationViewer_head", &[]any{&head})
	testkit.CallRPC(t, n.URL, "blockViewer_blocksByHash", &blocks, head.Hash, 100)
	for _, block := range slices.Backward(blocks) {
		headers = append(headers, block[0])
	}
	return headers
}

// SubmitSample sends 15 transactions. They list 14 com.example.move payloads, of which two are invalid and one is withheld.
func (n *Node) SubmitSample(t *testing.T) (hashes []string) {
	t.Helper()
	return n.Submit(t, read(t, "transactions.jsonl"))
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(testkit.Shared(t, "data/xl1/"+name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func port(address string) string {
	_, number, _ := net.SplitHostPort(address) // a listener's own address
	return number
}
