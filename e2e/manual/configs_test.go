package manual_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/indexerd/indexerd/internal/testkit"
)

var (
	webHost       = regexp.MustCompile(`https?://[\w.-]+(:\d+)?`)
	namedFile     = regexp.MustCompile(`\b(?:abi|json_schema): ([\w./-]+)`)
	plainVariable = regexp.MustCompile(`\$\{(\w+)\}`)
)

// TestEveryConfigPassesCheck takes the files that a config names from the examples.
// Each host becomes a local server that is always unavailable, so no real node is asked.
func TestEveryConfigPassesCheck(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	t.Cleanup(node.Close)
	for _, b := range blocks(t, pages(t)...) {
		if b.language != "yaml" {
			continue
		}
		t.Run(fmt.Sprint(b.page, ":", b.line), func(t *testing.T) {
			t.Parallel()
			p := testkit.NewProject(t, webHost.ReplaceAllString(b.text, node.URL))
			for _, m := range namedFile.FindAllStringSubmatch(b.text, -1) {
				p.WriteFile(m[1], read(t, files(t, "examples/*/"+filepath.Base(m[1]))[0]))
			}
			for _, m := range plainVariable.FindAllStringSubmatch(b.text, -1) {
				if m[1] != "DATABASE_URL" {
					p.Env = append(p.Env, m[1]+"="+node.URL) // serves as a key too
				}
			}
			p.MustRun("check")
		})
	}
}

func TestEveryFragmentIsYAML(t *testing.T) {
	for _, b := range blocks(t, pages(t)...) {
		if err := yaml.Unmarshal([]byte(b.text), new(yaml.Node)); b.language == "yaml fragment" && err != nil {
			t.Errorf("%s:%d: %v", b.page, b.line, err)
		}
	}
}

func TestTheEditorSchemaIsCurrent(t *testing.T) {
	if testkit.NewProject(t, "").MustRun("schema").Stdout != read(t, "indexerd.schema.json") {
		t.Error("indexerd.schema.json is out of date; run `go generate ./cmd/indexerd`")
	}
}

func TestTheEditorSchemaTellsRightFromWrong(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(filepath.Join(testkit.Root(t), "indexerd.schema.json"))
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		var document any
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(document)
	}
	for _, example := range files(t, "examples/*/indexerd.yaml") {
		if err := validate(read(t, example)); err != nil {
			t.Errorf("%s: %v", example, err)
		}
	}
	for _, b := range blocks(t, pages(t)...) {
		if b.language != "yaml" {
			continue
		}
		if err := validate(b.text); err != nil {
			t.Errorf("%s:%d: %v", b.page, b.line, err)
		}
	}
	for _, mistake := range []string{
		"stream: {}",
		"database: {timeout: 30}",
		"sources: {a: {type: solana}}",
		"sources: {a: {type: evm, safety_margin: 1}}",
		"streams: {a: {events: {}}}",
		"streams: {a: {source: a, columns: {b: {type: int}}}}",
		"{sources: {a: {type: evm}}, streams: {a: {source: a, events: {program: p}}}}",
		"{sources: {a: {type: evm}, b: {type: aleo}}, streams: {a: {source: b, state: {programme: p}}}}",
	} {
		if validate(mistake) == nil {
			t.Errorf("it accepts %s", mistake)
		}
	}
}

func TestTheReferenceHasEveryKey(t *testing.T) {
	reference := read(t, "docs/configuration.md")
	for _, m := range regexp.MustCompile(`yaml:"(\w+)`).FindAllStringSubmatch(read(t, "internal/config/config.go"), -1) {
		if !strings.Contains(reference, "`"+m[1]+"`") {
			t.Errorf("docs/configuration.md lacks %s", m[1])
		}
	}
}

func TestTheManualHasEveryCommand(t *testing.T) {
	manual, help := read(t, "docs/cli.md"), testkit.NewProject(t, "").MustRun("--help").Stdout
	commands := regexp.MustCompile(`(?m)^  (\w+)  `).FindAllStringSubmatch(help, -1)
	if len(commands) == 0 {
		t.Fatalf("no command in:\n%s", help)
	}
	for _, m := range commands {
		if m[1] != "help" && !strings.Contains(manual, "`"+m[1]) {
			t.Errorf("docs/cli.md lacks %s", m[1])
		}
	}
}
