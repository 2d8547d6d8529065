package manual_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/testkit"
)

// A reader follows the tutorial, on free ports in place of the usual ones.
type reader struct {
	*testkit.Project
	t             *testing.T
	node, graphql string
}

func TestTutorial(t *testing.T) {
	r := reader{Project: testkit.NewProject(t, ""), t: t, node: testkit.FreeAddress(t), graphql: testkit.FreeAddress(t)}
	r.Env = []string{"DATABASE_URL=", "INDEXERD_LISTEN_GRAPHQL=" + r.graphql, "PATH=" + filepath.Dir(testkit.Binary(t)) + ":" + os.Getenv("PATH")}
	testkit.Tool(t, "curl")
	testkit.UseEmbedded(t, r.Dir)
	ports := strings.NewReplacer("127.0.0.1:3030", r.node, "127.0.0.1:4000", r.graphql)
	var answer string
	began := time.Now()
	for _, b := range blocks(t, "docs/tutorial.md") {
		text := ports.Replace(b.text)
		if b.language == "yaml" {
			r.WriteFile("indexerd.yaml", text)
			continue
		}
		command, shown, _ := strings.Cut(strings.TrimPrefix(text, "$ "), "\n")
		answer = r.enter(command, shown)
		t.Logf("%s after line %d", time.Since(began).Round(time.Millisecond), b.line)
	}
	if !strings.HasPrefix(answer, `{"data":`) {
		t.Errorf("the tutorial ends in %q, not in a GraphQL answer", answer)
	}
}

// enter runs a command until its output holds what the page shows, where … stands for any text.
func (r reader) enter(command, shown string) (output string) {
	r.t.Helper()
	ask := func() string {
		shell := exec.Command("sh", "-c", command)
		shell.Dir, shell.Env = r.Dir, append(os.Environ(), r.Env...)
		text, _ := shell.CombinedOutput()
		return string(text)
	}
	switch args := strings.Fields(command)[1:]; args[0] {
	case "simulate":
		ask = r.Start(append(args, "--listen", r.node)...).Stdout
	case "run":
		daemon := r.Start(args...)
		r.t.Cleanup(func() { daemon.Stop() })
		ask = daemon.Stdout
	}
	want := regexp.MustCompile("(?s)" + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(shown)), "…", ".+"))
	defer func() {
		if r.t.Failed() {
			r.t.Logf("the last output:\n%s", output)
		}
	}()
	testkit.Eventually(r.t, command+"\nto print\n"+shown, func() bool {
		output = ask()
		return want.MatchString(output)
	})
	return output
}
