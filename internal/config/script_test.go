package config

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAScriptKnowsItsLines(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "rule.sql"), []byte("\ufeffone\r\ntwo\r\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for yaml, want := range map[string]string{
		"a: 1\nrule: |\n  one\n  two\n":           "x.yaml:4: rule: wrong",
		"rule:\n  |-\n\n  two\n":                  "x.yaml:4: rule: wrong",
		"x-a: &a |\n  one\n  two\nb: 1\nrule: *a": "x.yaml:3: rule: wrong",
		"a: 1\nrule:\n  one\n  two\n":             "x.yaml:3: rule: wrong",
		"rule: {file: rule.sql}":                  "rule.sql:2: rule: wrong",
		"rule: {path: rule.sql}":                  "x.yaml:1: rule.path: unknown key; write the SQL after a |, or name its file as {file: path}",
		"rule: [one]":                             "x.yaml:1: rule: must be SQL, or {file: path}, not a list",
	} {
		top, err := readYAML(&file{name: "x.yaml", path: filepath.Join(dir, "x.yaml")}, []byte(yaml))
		if err != nil {
			t.Fatal(err)
		}
		script, err := ReadScript(top.Get("rule"))
		if err == nil {
			err = script.Errorf(2, "wrong")
		}
		if err.Error() != want {
			t.Errorf("%q: got %q, want %q", yaml, err, want)
		}
		if script.file != "" && script.SQL != "one\ntwo\n" {
			t.Errorf("the file was read as %q", script.SQL)
		}
	}
}
