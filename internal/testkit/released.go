package testkit

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// Released returns the path of indexerd as a commit built it, and skips the test in a clone that lacks the commit.
func Released(t testing.TB, commit string) string {
	t.Helper()
	program := filepath.Join(root(), ".build", commit, "indexerd")
	unlock, err := lockProgram(program)
	must(t, err)
	defer unlock()
	if _, err := exec.LookPath(program); err == nil {
		return program
	}
	if _, err := TryTool(t, "", "git", "cat-file", "-e", commit); err != nil {
		skip(t, "this clone lacks the commit "+commit)
	}
	source := t.TempDir()
	archive := filepath.Join(source, "source.tar")
	RunTool(t, "", "git", "archive", "--output", archive, commit)
	RunTool(t, "", "tar", "-xf", archive, "-C", source)
	RunTool(t, "", "go", "build", "-C", source, "-buildvcs=false", "-ldflags=-w", "-o", program, "./cmd/indexerd")
	return program
}
