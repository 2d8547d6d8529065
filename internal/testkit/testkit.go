// Package testkit gives tests a real PostgreSQL, the built program, and a project to run it in.
package testkit

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
)

// patience is how long anything may take. It is generous, since a test never asserts a time.
const patience = 2 * time.Minute

// Root returns the repository's directory.
func Root(testing.TB) string { return root() }

func root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Shared returns the path of reference data that is kept beside the repository, and skips the test without it.
func Shared(t testing.TB, path string) string {
	t.Helper()
	return existing(t, filepath.Join(root(), "..", "shared", path), "it is kept outside the repository")
}

// NodeModule returns a path under tools/node_modules, and skips the test without it.
func NodeModule(t testing.TB, path string) string {
	t.Helper()
	return existing(t, filepath.Join(root(), "tools", "node_modules", path), "run `npm install` in tools")
}

// Tool returns the path of a program, and skips the test without it.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		skip(t, name+" is not on PATH")
	}
	return path
}

func existing(t testing.TB, path, advice string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		skip(t, path+" is missing: "+advice)
	}
	return path
}

// skip fails in CI, where every test must run.
func skip(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for: %s", what)
		}
		time.Sleep(pause)
	}
}

// Binary returns the path of indexerd, built from the current source.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	must(t, err)
	return path
}

// build uses one path for all test packages, so that only the first has to link.
var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(root(), ".build", "indexerd")
	unlock, err := lockProgram(path)
	if err != nil {
		return "", err
	}
	defer unlock()
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/indexerd")
	cmd.Dir = root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building indexerd: %w\n%s", err, output)
	}
	return path, dependOnSource()
})

// lockProgram makes the tests that build a program take turns, so that none runs the file while another writes it.
func lockProgram(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	return func() { _ = lock.Close() }, lock.Lock()
}

// dependOnSource reads the source's directories, so that `go test` drops its cached results when the program changes.
func dependOnSource() error {
	for _, dir := range []string{"api", "cmd", "internal"} {
		err := filepath.WalkDir(filepath.Join(root(), dir), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil {
			return err
		}
	}
	return nil
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
