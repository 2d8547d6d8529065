package manual_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/examples/demo"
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
	ports := strings.NewReplacer("127.0.0.1:8545", r.node, "127.0.0.1:4000", r.graphql)
	var lastShown string
	for _, b := range blocks(t, "docs/tutorial.md") {
		text := ports.Replace(b.text)
		if b.language == "yaml" {
			r.WriteFile("indexerd.yaml", text)
			continue
		}
		command, shown, _ := strings.Cut(strings.TrimPrefix(text, "$ "), "\n")
		r.enter(command, shown)
		lastShown = shown
	}
	if !strings.HasPrefix(lastShown, `{"data":`) {
		t.Errorf("the tutorial ends in %q, not in a GraphQL answer", lastShown)
	}
}

func TestTheReadmeTheTutorialAndTheDemoHaveOneConfig(t *testing.T) {
	for _, page := range []string{"README.md", "docs/tutorial.md"} {
		configs := inLanguage("yaml", blocks(t, page))
		if len(configs) != 1 || !strings.HasSuffix(demo.Config, "\n"+configs[0]) {
			t.Errorf("%s must show the config of examples/demo, and no other", page)
		}
	}
}

// enter runs a command until its output holds what the page shows.
func (r reader) enter(command, shown string) {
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
	awaitText(r.t, command, "…"+strings.TrimSpace(shown)+"…", ask)
}
