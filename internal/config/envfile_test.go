package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func applyEnv(t *testing.T, env *EnvFile, text string) error {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, ".env"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return env.Apply(filepath.Join(dir, "indexerd.yaml"))
}

func TestEnvFileAsPeopleWriteIt(t *testing.T) {
	t.Setenv("REAL", "real")
	for text, want := range map[string]string{
		"A=x":                                  "x",
		"\ufeffA=x\r\n\r\n":                    "x",
		"B=y\rA=x\r":                           "x",
		"\xff\xfeA\x00=\x00x\x00\r\x00\n\x00":  "x",
		"# note\n  export A = x  # note\n":     "x",
		"A=\"x y\" # note\n":                   "x y",
		"A='pa$word'\n":                        "pa$word",
		"A=postgres://h/db?a=b#c\n":            "postgres://h/db?a=b#c",
		"B=b\nREAL=file\nA=${B}-${REAL}\n":     "b-real",
		"B=\"line 1\r\nline 2\"\r\nA=\"${B}\"": "line 1\nline 2",
	} {
		t.Setenv("A", "")
		t.Setenv("B", "")
		if err := applyEnv(t, new(EnvFile), text); err != nil || os.Getenv("A") != want || os.Getenv("REAL") != "real" {
			t.Errorf("%q gave A=%q, REAL=%q, %v", text, os.Getenv("A"), os.Getenv("REAL"), err)
		}
	}
}

func TestEnvFileIsReadAgain(t *testing.T) {
	t.Setenv("A", "")
	t.Setenv("B", "")
	var env EnvFile
	for _, c := range [][2]string{{"A=1\nB=2", "1,2"}, {"A=3", "3,"}, {"A='", "3,"}, {"", ","}} {
		_ = applyEnv(t, &env, c[0]) // a broken file must change nothing
		if got := os.Getenv("A") + "," + os.Getenv("B"); got != c[1] {
			t.Errorf("%q gave %s, want %s", c[0], got, c[1])
		}
	}
}

func TestEnvFileErrorsKeepSecrets(t *testing.T) {
	for text, want := range map[string]string{
		"\nA='hunter2":                         ".env:2: write each line as NAME=value",
		"\n\nhunter2/x=1":                      ".env:3: write each line",
		"A=hunter2${":                          "single quotes",
		strings.Repeat("#", maxEnvFileBytes+1): "limit of 1 MiB",
	} {
		if err := applyEnv(t, new(EnvFile), text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.30q: %v", text, err)
		}
	}
}

func TestEnvDirectoryIsIgnored(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, ".env"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := new(EnvFile).Apply(filepath.Join(dir, "indexerd.yaml")); err != nil {
		t.Error(err)
	}
}
