// Package scaffold writes the streams that a source proposes into a new or existing config file.
package scaffold

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// A Request says what to add to which file.
type Request struct {
	File   string
	Driver source.Driver
	// URL may be empty if the file has a source of the type. It, Headers and Settings may hold variables.
	URL      string
	Headers  map[string]string
	Settings map[string]string
	// Start takes the place of the start that the source proposes.
	Start string
	// Prefix goes before the name of each new stream.
	Prefix string
	// The files in Hints are relative to the working directory.
	Hints source.Hints
}

// A Result says what was written.
type Result struct {
	Streams []string
	// Files were written beside the config.
	Files []string
	// Warnings tell what the source left out or could not find.
	Warnings []string
}

// Write adds each proposed stream that the file lacks. It changes nothing if the outcome would not be a valid config.
func Write(ctx context.Context, r Request) (Result, error) {
	r.trim()
	d, err := readDocument(r.File)
	if err != nil {
		return Result{}, err
	}
	isNew := d.isBlank()
	original := slices.Clone(d.lines)
	c, node, err := r.chooseSource(d)
	if err != nil {
		return Result{}, err
	}
	transport, err := source.NewTransport(node, nil)
	if err != nil {
		return Result{}, config.Section{}.Errorf("--url: %w", err)
	}
	defer transport.Close()
	chain, err := r.Driver.New(node, transport)
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = chain.Close() }()
	proposed, err := r.ask(ctx, c, chain)
	if err != nil {
		return Result{}, err
	}

	// Only a source that is new gets the settings that its node needs.
	if len(d.lines) == len(original) {
		proposed.Warnings = append(proposed.Warnings, adviseSettings(node, proposed.Settings)...)
	} else if len(proposed.Settings) > 0 {
		maps.Copy(proposed.Settings, r.Settings)
		r.Settings = proposed.Settings
		d.lines = original
		c, node, err = r.chooseSource(d)
		if err != nil {
			return Result{}, err
		}
	}
	w := streamWriter{Request: r, document: d, config: c, source: node.Name, chain: chain}
	streams, err := w.addAll(ctx, proposed.Streams)
	if err != nil || len(streams) == 0 {
		return Result{}, err
	}
	if isNew {
		d.insert(len(d.lines), 2, closingAdvice)
	}
	if _, err := d.parse(); err != nil {
		return Result{}, fmt.Errorf("nothing was written, since the config would be invalid: %w", err)
	}
	files, err := writeFiles(c.Dir(), proposed.Files)
	if err != nil {
		return Result{}, err
	}
	return Result{Streams: streams, Files: files, Warnings: proposed.Warnings}, d.save()
}

// trim removes the spaces that pasted values often bring along.
func (r *Request) trim() {
	for _, flag := range []*string{&r.URL, &r.Start, &r.Prefix, &r.Hints.Start, &r.Hints.Program, &r.Hints.ABI, &r.Hints.ChildABI} {
		*flag = strings.TrimSpace(*flag)
	}
	r.Hints.Addresses = strings.Fields(strings.Join(r.Hints.Addresses, " "))
	r.Hints.Children = strings.Fields(strings.Join(r.Hints.Children, " "))
}

func adviseSettings(node config.Source, settings map[string]string) []string {
	var warnings []string
	for _, line := range pairLines("", settings) {
		warnings = append(warnings, fmt.Sprintf("for this node, the source %s should have `%s`", node.Name, line))
	}
	return warnings
}

// chooseSource returns a source of the file that fits the request, and adds one if there is none.
func (r Request) chooseSource(d *document) (*config.Config, config.Source, error) {
	c := new(config.Config)
	if d.isBlank() {
		d.insert(0, 2, opening)
	} else {
		var err error
		if c, err = d.parse(); err != nil {
			return nil, config.Source{}, err
		}
	}
	existing := slices.DeleteFunc(slices.Clone(c.Sources), func(s config.Source) bool { return s.Type != r.Driver.Type })
	if r.URL == "" {
		if len(existing) != 1 || len(r.Headers)+len(r.Settings) > 0 {
			return nil, config.Source{}, config.Section{}.Errorf("give the node's address with --url")
		}
		return c, existing[0], nil
	}
	before := slices.Clone(d.lines)
	if err := d.add("sources", r.sourceLines(sourceNames(c).unique(r.Driver.Type))); err != nil {
		return nil, config.Source{}, err
	}
	c, err := d.parse()
	if err != nil {
		return nil, config.Source{}, err
	}
	added := c.Sources[len(c.Sources)-1]
	for _, s := range existing {
		if slices.Contains(s.URL, added.URL[0]) && (len(r.Headers)+len(r.Settings) == 0 || s.At.Digest() == added.At.Digest()) {
			d.lines = before
			return c, s, nil
		}
	}
	return c, added, nil
}

func (r Request) ask(ctx context.Context, c *config.Config, chain source.Source) (source.Scaffold, error) {
	scaffolder, ok := chain.(source.Scaffolder)
	if !ok {
		return source.Scaffold{}, fmt.Errorf("a source of type %s cannot propose streams; write them by hand", r.Driver.Type)
	}
	hints := r.Hints
	hints.Dir, hints.ABI = c.Dir(), relativeTo(c.Dir(), hints.ABI)
	hints.ChildABI = relativeTo(c.Dir(), hints.ChildABI)
	return scaffolder.Scaffold(ctx, hints)
}

// relativeTo respells a relative path so that it starts at dir.
func relativeTo(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	// Both can fail only without a working directory, which loading the config has needed already.
	absolute, _ := filepath.Abs(path)
	relative, _ := filepath.Rel(dir, absolute)
	return relative
}

// writeFiles never replaces a file, since its content may be the user's own.
func writeFiles(dir string, files map[string][]byte) ([]string, error) {
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !filepath.IsLocal(name) {
			return nil, fmt.Errorf("the source proposes a file outside the config's directory: %q", name)
		}
		switch have, err := os.ReadFile(filepath.Join(dir, name)); {
		case errors.Is(err, fs.ErrNotExist):
			missing = append(missing, name)
		case err != nil:
			return nil, err
		case !bytes.Equal(have, files[name]):
			return nil, fmt.Errorf("%q exists with other content; move it away, or use it with --abi", name)
		}
	}
	for _, name := range missing {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, files[name], 0o644)); err != nil {
			return nil, err
		}
	}
	return missing, os.MkdirAll(dir, 0o755)
}
