package config

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Selector returns the stream's `state` if it has one, and otherwise its `events`.
func (s Stream) Selector() Section {
	if s.State.Present() {
		return s.State
	}
	return s.Events
}

// storedNode is a section as JSON. At most one of its fields is set.
type storedNode struct {
	Text    string        `json:"text,omitzero"`
	Items   []*storedNode `json:"items,omitzero"`
	Entries []storedEntry `json:"entries,omitzero"`
}

type storedEntry struct {
	Name  string      `json:"name"`
	Value *storedNode `json:"value"`
}

// JSON returns the section with its variables resolved, in the form that Restore reads.
func (s Section) JSON() jsontext.Value {
	text, _ := json.Marshal(s.stored(), jsontext.AllowInvalidUTF8(true)) // plain text and lists always have a spelling
	return text
}

func (s Section) stored() *storedNode {
	switch s.kind() {
	case scalar:
		return &storedNode{Text: s.Text()}
	case list:
		items := []*storedNode{}
		for _, item := range s.Items() {
			items = append(items, item.stored())
		}
		return &storedNode{Items: items}
	case mapping:
		entries := []storedEntry{}
		for _, e := range s.Entries() {
			entries = append(entries, storedEntry{Name: e.Name, Value: e.At.stored()})
		}
		return &storedNode{Entries: entries}
	}
	return nil
}

// Restore returns what JSON once gave, as if it stood in the place of s. So its paths are relative to today's file.
func (s Section) Restore(text jsontext.Value) (Section, error) {
	var stored *storedNode
	if err := json.Unmarshal(text, &stored); err != nil {
		return Section{}, fmt.Errorf("reading a stored part of the config: %w", err)
	}
	return s.holding(stored), nil
}

func (s Section) holding(stored *storedNode) Section {
	switch {
	case stored == nil:
		s.node = nil
	case stored.Items != nil:
		s.node = &node{kind: list}
		for i, item := range stored.Items {
			s.node.items = append(s.node.items, s.element(i, s.line).holding(item))
		}
	case stored.Entries != nil:
		s.node = &node{kind: mapping}
		for _, e := range stored.Entries {
			s.node.entries = append(s.node.entries, Entry{Name: e.Name, At: s.child(e.Name, s.line).holding(e.Value)})
		}
	default:
		s.node = &node{kind: scalar, text: stored.Text}
	}
	return s
}
