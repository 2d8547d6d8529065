package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxConfigBytes = 16 << 20
	// maxFileBytes is for the files that a config names, such as a compiler's output.
	maxFileBytes = 64 << 20
)

// A file is what the sections of one config share.
type file struct {
	name      string // as the user gave it
	path      string // absolute
	variables variables

	mu   sync.Mutex // guards read
	read []string
}

// File returns the absolute path of the config file.
func (c *Config) File() string { return c.At.file.path }

// Dir returns the absolute path of the config file's directory.
func (c *Config) Dir() string { return filepath.Dir(c.File()) }

// Files returns the config file, its .env, and each file that its sections have tried to read so far.
func (c *Config) Files() []string {
	f := c.At.file
	f.mu.Lock()
	defer f.mu.Unlock()
	return append([]string{f.path, EnvPath(f.path)}, f.read...)
}

// Path returns the scalar as an absolute path, taking a relative one from the config file's directory.
func (s Section) Path() string {
	if s.Text() == "" {
		return ""
	}
	return s.resolve(s.Text())
}

// Dir returns the absolute path of the config file's directory.
func (s Section) Dir() string { return s.resolve(".") }

func (s Section) resolve(path string) string {
	if s.file == nil || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(s.file.path), path)
}

// ReadFile returns the text of the file that the scalar names.
func (s Section) ReadFile() ([]byte, error) {
	if s.Text() == "" {
		return nil, s.Errorf("must be the path of a file")
	}
	return s.ReadPath(s.Text())
}

// ReadPath returns the text of a file that this section leads to, such as an import.
// A relative path starts at the config file's directory.
func (s Section) ReadPath(path string) ([]byte, error) {
	path = s.resolve(path)
	if f := s.file; f != nil {
		f.mu.Lock()
		if !slices.Contains(f.read, path) {
			f.read = append(f.read, path)
		}
		f.mu.Unlock()
	}
	text, err := ReadText(path)
	if err != nil {
		return nil, s.Errorf("%w", err)
	}
	return text, nil
}

// ReadText returns a UTF-8 or UTF-16 file as UTF-8 without a byte-order mark.
func ReadText(path string) ([]byte, error) { return readText(path, maxFileBytes) }

func readText(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w%s", path, fs.ErrNotExist, similarFile(path))
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	raw, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, limit>>20)
	}
	text, err := toUTF8(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

func similarFile(path string) string {
	entries, _ := os.ReadDir(filepath.Dir(path))
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	if near, ok := nearest(filepath.Base(path), names); ok {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return ""
}

func toUTF8(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file with the UTF-8 encoding", number)
		}
	}
	return text, nil
}
