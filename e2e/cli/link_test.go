package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

// One reachable call that finds a method by a variable name, as text/template has, makes the linker keep every exported method.
// That adds a fifth to a release's size, and megabytes to an idle daemon. `go build -ldflags=-dumpdep` shows what reaches the call.
func TestAReleaseLeavesOutUnusedMethods(t *testing.T) {
	const used, unused = "cobra.(*Command).ExecuteC", "cobra.(*Command).SetUsageTemplate"
	program := filepath.Join(t.TempDir(), "indexerd")
	testkit.RunTool(t, "", "go", "build", "-tags", "grpcnotrace", "-buildvcs=false", "-ldflags=-w", "-o", program, "./cmd/indexerd")
	symbols := testkit.RunTool(t, "", "go", "tool", "nm", program)
	if !strings.Contains(symbols, used) {
		t.Fatalf("the program's symbols lack %s", used)
	}
	if strings.Contains(symbols, unused) {
		t.Errorf("the linker has kept %s, and so probably every exported method", unused)
	}
}
