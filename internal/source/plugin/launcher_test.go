package plugin_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/plugin"
	"github.com/indexerd/indexerd/internal/testkit"
)

// example returns the keys that launch the example plugin as the child of a shell, and a way to its pid.
func example(t *testing.T) (keys string, pid func() int) {
	file := filepath.Join(t.TempDir(), "pid")
	keys = fmt.Sprintf(`command: [sh, -c, '"$0" "$1" & echo $! > "$2"; wait $!', %q, %q, %q], env: {NODE_PATH: %q}`,
		testkit.Tool(t, "node"), filepath.Join(testkit.Root(t), "examples", "plugin-js", "plugin.js"), file, testkit.NodeModule(t, "."))
	return keys, func() int {
		text, err := os.ReadFile(file)
		must(t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		must(t, err)
		return pid
	}
}

func TestTheExampleConforms(t *testing.T) {
	t.Parallel()
	keys, _ := example(t)
	conformance.Test(t, plugin.Driver, `
sources:
  ledger: {type: plugin, `+keys+`}
streams:
  transfers: {source: ledger, events: {name: transfer}}
  balances: {source: ledger, state: {name: balance}}
`)
}

func TestAPluginThatDiesOrFreezesIsReplaced(t *testing.T) {
	t.Parallel()
	keys, pid := example(t)
	src, _, err := open(t, keys+", timeout: 8s", "events: {name: transfer}")
	must(t, err)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		old := pid()
		must(t, syscall.Kill(old, signal))
		testkit.Eventually(t, "an answer from a new process", func() bool {
			_, err := src.Head(t.Context())
			return err == nil && pid() != old
		})
		testkit.Eventually(t, "the old process to end", func() bool { return !testkit.Running(old) })
	}
	must(t, src.Close())
	testkit.Eventually(t, "the plugin to end with its source", func() bool { return !testkit.Running(pid()) })
	if _, err := src.Head(t.Context()); err == nil {
		t.Error("a closed source launched its plugin again")
	}
}

func TestAFailedLaunchSaysWhy(t *testing.T) {
	t.Setenv("DATABASE_URL", "postgres://private")
	for keys, want := range map[string]string{
		`command: ./absent --flag`:           "./absent",
		`command: sleep 600, timeout: 300ms`: "did not serve gRPC",
		`command: [sh, -c, 'echo "no $NODE$DATABASE_URL" >&2; exit 3'], env: {NODE: "http://node.invalid/topsecretkey"}`: `exit status 3; its last output was "no [redacted]"`,
	} {
		_, _, err := open(t, keys, "events: {}")
		if err == nil || !strings.Contains(err.Error(), want) || !source.Classify(err).Permanent {
			t.Errorf("%s: got %v, want a permanent error with %q", keys, err, want)
		}
	}
}
