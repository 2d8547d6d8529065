package source

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// A panic in a goroutine that no Guard covers would end the daemon.
func TestSourcesStartGoroutinesOnlyInGroups(t *testing.T) {
	files := token.NewFileSet()
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		isSource := strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go")
		if err != nil || !isSource || path == "guard.go" || strings.HasPrefix(path, "conformance") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, 0)
		if err != nil {
			return err
		}
		ast.Inspect(file, func(node ast.Node) bool {
			_, isGo := node.(*ast.GoStmt)
			name, isName := node.(*ast.Ident)
			if isGo || isName && (name.Name == "errgroup" || name.Name == "WaitGroup") {
				t.Errorf("%s: use a source.Group", files.Position(node.Pos()))
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
