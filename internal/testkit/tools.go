package testkit

import (
	"net"
	"os/exec"
	"strings"
	"testing"
)

// RunTool runs a program in the repository's directory, and returns all that it printed. It has to succeed.
func RunTool(t testing.TB, input, name string, args ...string) string {
	t.Helper()
	output, err := TryTool(t, input, name, args...)
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, output)
	}
	return output
}

// TryTool is RunTool for a program that may fail.
func TryTool(t testing.TB, input, name string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Tool(t, name), args...)
	cmd.Dir, cmd.Stdin = root(), strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// StartTool starts a server, waits until it listens on address, and kills it when the test ends.
func StartTool(t testing.TB, address, name string, args ...string) {
	t.Helper()
	log := newOutput(t)
	cmd := exec.Command(Tool(t, name), args...)
	cmd.Stdout, cmd.Stderr = log.file, log.file
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // fails only if it has ended
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("log of %s:\n%s", name, lastLines(log.String(), 20))
		}
	})
	Eventually(t, name+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}
