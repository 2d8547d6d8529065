package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/indexerd/indexerd/internal/config"
)

const byteOrderMark = "\ufeff"

// A document is a config file's text. Lines are only ever added to it.
type document struct {
	path    string
	lines   []string // each with its line ending
	newline string
	marked  bool
}

func readDocument(path string) (*document, error) {
	text, err := config.ReadText(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	raw, _ := os.ReadFile(path)
	d := &document{path: path, lines: slices.Collect(strings.Lines(string(text))), newline: "\n", marked: !bytes.Equal(raw, text)}
	if bytes.Contains(text, []byte("\r\n")) {
		d.newline = "\r\n"
	}
	if last := len(d.lines) - 1; last >= 0 && !strings.HasSuffix(d.lines[last], "\n") {
		d.lines[last] += d.newline
	}
	return d, nil
}

func (d *document) text() []byte { return []byte(strings.Join(d.lines, "")) }

// filler matches a line that belongs to what follows it, or to nothing.
var filler = regexp.MustCompile(`^(\s*$|#|---|\.\.\.)`)

func (d *document) isBlank() bool {
	return !slices.ContainsFunc(d.lines, func(line string) bool { return !filler.MatchString(strings.TrimSpace(line)) })
}

func (d *document) parse() (*config.Config, error) { return config.Parse(d.path, d.text()) }

// add puts lines at the end of a top-level mapping. A tab in them stands for one level of indentation.
func (d *document) add(section string, lines []string) error {
	var root yaml.Node
	if err := yaml.Unmarshal(d.text(), &root); err != nil {
		return err
	}
	var pairs []*yaml.Node
	if len(root.Content) > 0 {
		pairs = root.Content[0].Content
	}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i].Column > 1 || pairs[i].Value == section && !isOpen(pairs[i+1]) {
			return fmt.Errorf("%s:%d: init adds only to a `%s:` that starts a line and has its entries indented below it", d.path, pairs[i].Line, section)
		}
		if pairs[i].Value != section {
			continue
		}
		end, indent := len(d.lines), 2
		if i+2 < len(pairs) {
			end = pairs[i+2].Line - 1
		}
		if entries := pairs[i+1].Content; len(entries) > 0 {
			indent, lines = entries[0].Column-1, slices.Insert(lines, 0, "")
		}
		d.insert(d.beforeFiller(end), indent, lines)
		return nil
	}
	end := len(d.lines)
	if len(pairs) > 0 {
		end = d.beforeFiller(end)
	}
	d.insert(end, 2, slices.Insert(lines, 0, "", section+":"))
	return nil
}

// isOpen reports whether lines below a value would continue it as a mapping.
func isOpen(value *yaml.Node) bool {
	return value.Kind == yaml.MappingNode && value.Style&yaml.FlowStyle == 0 || value.Tag == "!!null" && value.Value == ""
}

func (d *document) beforeFiller(end int) int {
	for filler.MatchString(d.lines[end-1]) {
		end--
	}
	return end
}

func (d *document) insert(at, indent int, lines []string) {
	added := make([]string, len(lines))
	for i, line := range lines {
		added[i] = strings.ReplaceAll(line, "\t", strings.Repeat(" ", indent)) + d.newline
	}
	d.lines = slices.Insert(d.lines, at, added...)
}

// save replaces the file in one step, so that neither a crash nor a watching daemon meets half of it.
func (d *document) save() error {
	path, mode := d.path, fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode()
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	text := d.text()
	if d.marked {
		text = append([]byte(byteOrderMark), text...)
	}
	draft := path + ".new" + strconv.Itoa(os.Getpid())
	if err := os.WriteFile(draft, text, mode); err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	return os.Rename(draft, path)
}

var plain = regexp.MustCompile(`^[\w./]([\w./:-]*[\w/])?$`)

// quote spells a value for YAML. A variable in it will be expanded.
func quote(text string) string {
	if plain.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}

// literal is quote for text that must come back as it is.
func literal(text string) string { return quote(strings.ReplaceAll(text, "${", "$${")) }
