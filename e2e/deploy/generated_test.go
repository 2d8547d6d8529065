// Package deploy tests what ships beside the program, with the tools that users run on it.
package deploy

import (
	"path/filepath"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

func TestGeneratedCodeIsCurrent(t *testing.T) {
	fresh := t.TempDir()
	testkit.RunTool(t, "", "buf", "lint")
	testkit.RunTool(t, "", "buf", "generate", "--output", fresh)
	for _, dir := range []string{"api/gen", "api/openapi"} {
		if difference, err := testkit.TryTool(t, "", "diff", "-rq", dir, filepath.Join(fresh, dir)); err != nil {
			t.Errorf("run `buf generate`:\n%s", difference)
		}
	}
}
