package config

import (
	"errors"
	"io/fs"
	"path/filepath"
)

// Load reads and validates a config file. Every error is an *Error.
func Load(path string) (*Config, error) {
	text, err := readText(path, maxConfigBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, Section{}.Errorf("%w (name another file with -c, or write one with `indexerd init`)", err)
	} else if err != nil {
		return nil, Section{}.Errorf("%w", err)
	}
	return Parse(path, text)
}

// Parse is Load for the text of a file that need not exist.
// What depends on a source's type is left to that source.
func Parse(path string, text []byte) (*Config, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, Section{}.Errorf("%w", err)
	}
	top, err := readYAML(&file{name: path, path: absolute, variables: variables{}}, text)
	if err != nil {
		return nil, err
	}
	if !top.Present() {
		return nil, top.Errorf("the file is empty; `indexerd init` writes a source and its streams")
	}
	c := new(Config)
	if err := top.Decode(c); err != nil {
		return nil, err
	}
	for _, settle := range []func() error{
		c.settleDatabase, c.settleListen, c.settleSupervisor, c.settleSources, c.settleMemory,
		c.expandUnions, c.settleStreams, c.settleRollups, c.settleProjections, c.checkTables, c.settleLookups, c.checkWebhooks, c.settleSinks,
	} {
		if err := settle(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// each calls do with a pointer to each item, up to the first error.
func each[T any](items []T, do func(*T) error) error {
	for i := range items {
		if err := do(&items[i]); err != nil {
			return err
		}
	}
	return nil
}

type named interface{ entry() Entry }

func (e Entry) entry() Entry { return e }

func namesOf[T named](items []T) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.entry().Name
	}
	return names
}

// find returns the item that the scalar at names.
func find[T named](items []T, at Section, what string) (*T, error) {
	for i := range items {
		if items[i].entry().Name == at.Text() {
			return &items[i], nil
		}
	}
	return nil, at.Errorf("there is no %s %q; %s", what, at.Text(), Suggest(at.Text(), namesOf(items)))
}
