package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A Section is a place in the file and what stands there. The zero Section is absent.
// Aliases, merges and variables are already resolved, and a null is absent.
type Section struct {
	file *file
	key  string
	line int
	node *node
}

type kind uint8

const (
	absent kind = iota
	scalar
	list
	mapping
)

func (k kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[k]
}

type node struct {
	kind    kind
	text    string
	items   []Section
	entries []Entry
	// taken are keys that the enclosing struct has read. They are still worth suggesting.
	taken []string
	// line is where a scalar begins. One that keepsLines is a block after |, whose text begins on the next line.
	line       int
	keepsLines bool
}

func (s Section) kind() kind {
	if s.node == nil {
		return absent
	}
	return s.node.kind
}

// Present reports whether the file gives a value here.
func (s Section) Present() bool { return s.node != nil }

// IsMapping reports whether the value has keys.
func (s Section) IsMapping() bool { return s.kind() == mapping }

// IsList reports whether the value is written as a list.
func (s Section) IsList() bool { return s.kind() == list }

// Text returns a scalar as it was written, and "" for anything else.
func (s Section) Text() string {
	if s.node == nil {
		return ""
	}
	return s.node.text
}

// Entries returns a mapping's entries in the file's order.
func (s Section) Entries() []Entry {
	if s.node == nil {
		return nil
	}
	return s.node.entries
}

// Items returns a list's items. Any other value counts as a list of one.
func (s Section) Items() []Section {
	switch s.kind() {
	case absent:
		return nil
	case list:
		return s.node.items
	}
	return []Section{s}
}

// Get returns what stands under a key. If nothing does, errors point at the line of s.
func (s Section) Get(key string) Section {
	for _, e := range s.Entries() {
		if e.Name == key {
			return e.At
		}
	}
	return s.child(key, s.line)
}

// Index returns one of Items. If there is none, errors point at the line of s.
func (s Section) Index(i int) Section {
	if items := s.Items(); i >= 0 && i < len(items) {
		return items[i]
	}
	return s.element(i, s.line)
}

func (s Section) child(key string, line int) Section {
	if s.key != "" {
		key = s.key + "." + key
	}
	return Section{file: s.file, key: key, line: line}
}

func (s Section) element(i, line int) Section {
	return Section{file: s.file, key: fmt.Sprintf("%s[%d]", s.key, i), line: line}
}

// with returns a mapping in which a key has another value. The value keeps its own place in the file.
func (s Section) with(key string, value Section) Section {
	s = s.without(key)
	s.node.entries = append(s.node.entries, Entry{Name: key, At: value})
	return s
}

func (s Section) without(key string) Section {
	entries := slices.DeleteFunc(slices.Clone(s.Entries()), func(e Entry) bool { return e.Name == key })
	s.node = &node{kind: mapping, entries: entries}
	return s
}

// withText returns a scalar that stands in the place of s.
func (s Section) withText(text string) Section {
	s.node = &node{kind: scalar, text: text}
	return s
}

// size counts the values in a section.
func (s Section) size() int {
	if s.node == nil {
		return 0
	}
	size := 1
	for _, item := range s.node.items {
		size += item.size()
	}
	for _, e := range s.node.entries {
		size += e.At.size()
	}
	return size
}

// Digest identifies the value, whatever its key order, quoting and comments.
func (s Section) Digest() string {
	hash := sha256.New()
	s.spell(hash)
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

func (s Section) spell(w io.Writer) {
	fmt.Fprintf(w, "(%d%q", s.kind(), s.Text())
	if s.kind() == list {
		for _, item := range s.Items() {
			item.spell(w)
		}
	}
	byName := func(a, b Entry) int { return strings.Compare(a.Name, b.Name) }
	for _, e := range slices.SortedFunc(slices.Values(s.Entries()), byName) {
		if e.At.Present() {
			fmt.Fprintf(w, "%q", e.Name)
			e.At.spell(w)
		}
	}
	fmt.Fprint(w, ")")
}

// Errorf returns an *Error at this place. Where the message quotes the value of an
// environment variable, which may be a secret, it shows the variable's name.
func (s Section) Errorf(format string, args ...any) error { return s.errorf(format, args...) }

func (s Section) errorf(format string, args ...any) *Error {
	cause := fmt.Errorf(format, args...)
	e := &Error{Line: s.line, Key: s.key, Message: cause.Error(), cause: errors.Unwrap(cause)}
	if s.file != nil {
		e.File, e.Message = s.file.name, s.file.variables.conceal(e.Message)
	}
	return e
}

// An Error is a mistake in the configuration.
type Error struct {
	File    string
	Line    int // 0 for the file as a whole
	Key     string
	Message string
	cause   error
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place = fmt.Sprintf("%s:%d", e.File, e.Line)
	}
	parts := slices.DeleteFunc([]string{place, e.Key, e.Message}, func(part string) bool { return part == "" })
	return strings.Join(parts, ": ")
}

func (e *Error) Unwrap() error { return e.cause }
