// Package manual_test holds the manual to what the program does.
package manual_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

// A block is fenced code in a page.
type block struct {
	page, language, text string
	line                 int
}

var fence = regexp.MustCompile("(?ms)^```([^\n]*)\n(.*?)^```$")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(t), path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// files returns the repository's files that match any of the patterns.
func files(t *testing.T, patterns ...string) []string {
	t.Helper()
	var all []string
	for _, pattern := range patterns {
		matches, err := fs.Glob(os.DirFS(testkit.Root(t)), pattern)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, matches...)
	}
	if len(all) == 0 {
		t.Fatalf("no file matches %s", patterns)
	}
	return all
}

func pages(t *testing.T) []string { return files(t, "README.md", "docs/*.md", "docs/*/*.md") }

func blocks(t *testing.T, pages ...string) []block {
	t.Helper()
	var all []block
	for _, page := range pages {
		text := read(t, page)
		for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
			all = append(all, block{page, text[at[2]:at[3]], text[at[4]:at[5]], 1 + strings.Count(text[:at[0]], "\n")})
		}
	}
	return all
}

func TestLinksLeadToFiles(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`)
	for _, page := range pages(t) {
		for _, m := range link.FindAllStringSubmatch(fence.ReplaceAllString(read(t, page), ""), -1) {
			if _, err := os.Stat(filepath.Join(testkit.Root(t), filepath.Dir(page), m[1])); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, m[1])
			}
		}
	}
}
