package config

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/compose-spec/compose-go/v2/dotenv"
)

const maxEnvFileBytes = 1 << 20

// An EnvFile puts the variables of the .env beside a config into the environment of the process,
// where PostgreSQL's client and plugins find them too. The zero value is ready for use.
type EnvFile struct {
	// applied holds the variables that came from the file, which the next reading may change or remove.
	applied map[string]bool
}

// EnvPath returns the path of the .env beside a config file.
func EnvPath(configPath string) string { return filepath.Join(filepath.Dir(configPath), ".env") }

// Apply reads the file, if there is one. A variable of the real environment wins, unless it is empty.
func (e *EnvFile) Apply(configPath string) error {
	values, err := e.read(EnvPath(configPath))
	if err != nil {
		return err
	}
	for name := range e.applied {
		if _, kept := values[name]; !kept {
			_ = os.Unsetenv(name) // the name was good enough to set
			delete(e.applied, name)
		}
	}
	if e.applied == nil {
		e.applied = map[string]bool{}
	}
	for name, value := range values {
		if _, found := e.lookUpReal(name); found {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return Section{}.Errorf("%s: setting %q: %w", EnvPath(configPath), name, err)
		}
		e.applied[name] = true
	}
	return nil
}

func (e *EnvFile) lookUpReal(name string) (value string, found bool) {
	if e.applied[name] {
		return "", false
	}
	value = getenv(name)
	return value, value != ""
}

func (e *EnvFile) read(path string) (map[string]string, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() { // Python's virtual environments have the same name
		return nil, nil
	}
	text, err := readText(path, maxEnvFileBytes)
	if err != nil {
		return nil, Section{}.Errorf("%w", err)
	}
	text = lineEnd.ReplaceAll(text, []byte("\n"))
	values, err := dotenv.ParseWithLookup(bytes.NewReader(text), e.lookUpReal)
	if err != nil {
		return nil, envSyntaxError(path, err)
	}
	return values, nil
}

var (
	lineEnd      = regexp.MustCompile(`\r\n?`)
	envErrorLine = regexp.MustCompile(`^line (\d+):`)
)

// envSyntaxError takes only the line from the parser's error, which quotes the file and so its secrets.
func envSyntaxError(path string, err error) error {
	m := envErrorLine.FindStringSubmatch(err.Error())
	if m == nil {
		return Section{}.Errorf("%s: a ${…} is broken or names a required variable that is not set; put single quotes around a value that holds a plain $", path)
	}
	line, _ := strconv.Atoi(m[1])
	return Section{file: &file{name: path}, line: line}.Errorf("write each line as NAME=value or # comment, and close every quote")
}
