package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// selector returns the section on line 4 of a config in dir.
func selector(t *testing.T, dir, yaml string) (*Config, Section) {
	t.Helper()
	text := "sources: {node: {type: plugin}}\nstreams:\n  calls:\n    events: " + yaml + "\n    source: node"
	c, err := Parse(filepath.Join(dir, "indexerd.yaml"), []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c, c.Streams[0].Events
}

func TestDecode(t *testing.T) {
	type trigger struct {
		Name string `yaml:"name,required"`
	}
	type target struct {
		Address  []string          `yaml:"address"`
		Huge     string            `yaml:"huge"`
		Octal    int               `yaml:"octal"`
		Size     *uint16           `yaml:"size"`
		Rate     float64           `yaml:"rate"`
		Wait     time.Duration     `yaml:"wait"`
		Rejected bool              `yaml:"rejected"`
		Kept     int               `yaml:"kept"`
		Match    map[string][]int8 `yaml:"match"`
		Triggers []trigger         `yaml:"triggers"`
	}
	_, at := selector(t, "", `{address: 0x00Ab, huge: 123456789012345678901234567890, octal: 010, size: 65535, rate: 0.5,
      wait: 1m, rejected: Yes, kept: null, match: {to: -1, from: [1, 2]}, triggers: {name: "$${a}"}}`)
	got := target{Kept: 7}
	equal(t, at.Decode(&got), nil)
	equal(t, got, target{
		[]string{"0x00Ab"}, "123456789012345678901234567890", 10, new(uint16(65535)), 0.5, time.Minute, true, 7,
		map[string][]int8{"to": {-1}, "from": {1, 2}}, []trigger{{"${a}"}},
	})

	for yaml, want := range map[string]string{
		"{size: 65536}":     "indexerd.yaml:4: streams.calls.events.size: 65536 is out of range",
		"{triggers: [{}]}":  "streams.calls.events.triggers[0].name: is required",
		"{huge: [1]}":       "must be a single value, not a list",
		"{rate: NaN}":       "must be a number",
		"{rejected: maybe}": "must be true or false",
		"{match: [a]}":      "must be a mapping, not a list",
	} {
		_, at := selector(t, "", yaml)
		failsWith(t, at.Decode(new(target)), want)
	}
}

func TestOptionsSuggestTheCommonKeys(t *testing.T) {
	c := parse(t, "sources: {node: {type: plugin, concurency: 2}}")
	failsWith(t, c.Sources[0].Options.Decode(&struct{}{}), `sources.node.concurency: unknown key; did you mean "concurrency"?`)
}

func TestAbsentSections(t *testing.T) {
	_, at := selector(t, "", "{a: [1]}")
	equal(t, fmt.Sprint(at.Get("b").Get("c").Index(2).Errorf("wrong")), "indexerd.yaml:4: streams.calls.events.b.c[2]: wrong")
	var zero Section
	equal(t, []any{zero.Present(), zero.Text(), zero.Path(), len(zero.Items()), zero.Decode(new(TLS))}, []any{false, "", "", 0, nil})
	equal(t, fmt.Sprint(zero.Errorf("wrong")), "wrong")
}

func TestDigest(t *testing.T) {
	digest := func(yaml string) string {
		_, at := selector(t, "", yaml)
		return at.Digest()
	}
	t.Setenv("TEST_B", "2")
	want := digest("{a: 1, b: [2, 3]}")
	equal(t, digest("\n      b: ['${TEST_B}', 3] # note\n      c:\n      <<: {a: '1', b: 9}"), want)
	for _, other := range []string{"{a: 1, b: [3, 2]}", "{a: 1, b: [23]}", "{a: 1, c: [2, 3]}", "{a: 1, b: [[2, 3]]}", "{a: 01, b: [2, 3]}"} {
		if digest(other) == want {
			t.Errorf("%s has the same digest", other)
		}
	}
}

func TestReadFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "Zoë's files (1)")
	equal(t, os.Mkdir(dir, 0o755), nil)
	equal(t, os.WriteFile(filepath.Join(dir, "Token.json"), []byte("\ufeff[]"), 0o644), nil)
	c, at := selector(t, dir, "{abi: ./Token.json}")

	for range 2 {
		text, err := at.Get("abi").ReadFile()
		equal(t, []any{string(text), err}, []any{"[]", nil})
	}
	_, err := at.ReadPath("Tokens.json")
	failsWith(t, err, `file does not exist; did you mean "Token.json"?`)
	equal(t, errors.Is(err, fs.ErrNotExist), true)
	equal(t, c.Dir(), dir)
	equal(t, c.Files(), []string{filepath.Join(dir, "indexerd.yaml"), filepath.Join(dir, ".env"), at.Get("abi").Path(), filepath.Join(dir, "Tokens.json")})

	_, err = Load(filepath.Join(dir, "indexerd.yaml"))
	failsWith(t, err, "indexerd init")
}
