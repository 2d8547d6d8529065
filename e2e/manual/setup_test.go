package manual_test

import (
	"maps"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/indexerd/indexerd/examples/demo"
	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

// extendedDemo makes a project with the tutorial's config, to whose sections the entries of a page's fragments are added.
func extendedDemo(t *testing.T, page string, node *evm.Node) *testkit.Project {
	t.Helper()
	config := map[string]map[string]yaml.Node{}
	for _, text := range append([]string{demo.Config}, inLanguage("yaml fragment", blocks(t, page))...) {
		var sections map[string]map[string]yaml.Node
		must(t, yaml.Unmarshal([]byte(text), &sections))
		for section, entries := range sections {
			if config[section] == nil {
				config[section] = map[string]yaml.Node{}
			}
			maps.Copy(config[section], entries)
		}
	}
	text, err := yaml.Marshal(config)
	must(t, err)
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	p := testkit.NewProject(t, string(text))
	p.Env = []string{"NODE_URL=" + server.URL}
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awaitText asks until the answer is what a page shows, in which … stands for any text.
func awaitText(t *testing.T, question, shown string, ask func() string) {
	t.Helper()
	want := regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(shown)), "…", ".*") + "$")
	var answer string
	defer func() {
		if !want.MatchString(answer) {
			t.Logf("the last answer:\n%s", answer)
		}
	}()
	testkit.Eventually(t, question+"\nto give\n"+shown, func() bool {
		answer = strings.TrimSpace(ask())
		return want.MatchString(answer)
	})
}
