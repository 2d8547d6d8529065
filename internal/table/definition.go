// Package table turns a stream's config and its feed's shape into a table: its columns, and rows from records.
package table

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/value"
)

// The system columns.
const (
	Height = "_height"
	Index  = "_index"
	Time   = "_time"
	Tx     = "_tx"
	Item   = "_item"
)

// A Definition is everything that decides what a table holds, given its raw records. It is stored as JSON.
type Definition struct {
	Table string `json:"table"`
	// Key is the key column of a state table, and empty for events.
	Key     string `json:"key,omitzero"`
	Start   int64  `json:"start"`
	Decoder string `json:"decoder,omitzero"`
	Each    string `json:"each,omitzero"`
	Where   string `json:"where,omitzero"`
	// Columns are the system columns, then those with a path, then the computed ones, each after any that it uses.
	Columns []Column `json:"columns"`
}

// A Column without Path, SQL or Lookup is a system column.
type Column struct {
	Name string `json:"name"`
	// Type names a value.Kind. It is empty where PostgreSQL infers it from SQL or a lookup.
	Type     string  `json:"type,omitzero"`
	Path     string  `json:"path,omitzero"`
	SQL      string  `json:"sql,omitzero"`
	Lookup   *Lookup `json:"lookup,omitzero"`
	Required bool    `json:"required,omitzero"`
	Default  *string `json:"default,omitzero"`
}

// Kind is None where PostgreSQL infers the type.
func (c Column) Kind() value.Kind {
	kind, _ := value.KindNamed(c.Type)
	return kind
}

// IsState reports whether the table has a row for each key, and not for each event.
func (d Definition) IsState() bool { return d.Key != "" }

// Column finds a column by name.
func (d Definition) Column(name string) (Column, bool) {
	i := slices.IndexFunc(d.Columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		return Column{}, false
	}
	return d.Columns[i], true
}

// Names lists the columns.
func (d Definition) Names() []string {
	names := make([]string, len(d.Columns))
	for i, c := range d.Columns {
		names[i] = c.Name
	}
	return names
}

// Sent returns the columns that a Row holds: all but the computed ones.
func (d Definition) Sent() []Column {
	if i := slices.IndexFunc(d.Columns, Column.IsComputed); i >= 0 {
		return d.Columns[:i]
	}
	return d.Columns
}

// UsesSQL reports whether rows pass through an expression on their way in.
func (d Definition) UsesSQL() bool { return d.Where != "" || len(d.Sent()) < len(d.Columns) }

// PrimaryKey returns the columns that identify a row, in the order in which they sort.
func (d Definition) PrimaryKey() []string {
	key := []string{Height, Index}
	if d.IsState() {
		key = []string{d.Key}
	}
	if d.Each != "" {
		key = append(key, Item)
	}
	return key
}

// Differences names what sets d apart from an earlier definition. The order of columns is no difference.
func (d Definition) Differences(earlier Definition) []string {
	var found []string
	note := func(differs bool, what string) {
		if differs {
			found = append(found, what)
		}
	}
	note(d.Table != earlier.Table, "the table's name changed")
	note(d.Start != earlier.Start, "start changed")
	note(d.Decoder != earlier.Decoder, "the decoding changed")
	note(d.Each != earlier.Each, "each changed")
	note(d.Where != earlier.Where, "where changed")
	for _, c := range d.Columns {
		was, existed := earlier.Column(c.Name)
		note(!existed, "column "+c.Name+" is new")
		note(existed && Digest(c) != Digest(was), c.describeChange(was))
	}
	for _, c := range earlier.Columns {
		_, kept := d.Column(c.Name)
		note(!kept, "column "+c.Name+" is gone")
	}
	return found
}

func (c Column) describeChange(was Column) string {
	if c.Lookup != nil && was.Lookup != nil && c.Lookup.Stream == was.Lookup.Stream && c.Lookup.Origin != was.Lookup.Origin {
		return "column " + c.Name + " looks up other values of " + c.Lookup.Stream
	}
	return "column " + c.Name + " changed"
}

// Digest returns a short fingerprint of the JSON of plain data.
func Digest[T any](data T) string {
	hash := sha256.New()
	if err := json.MarshalWrite(hash, data, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		panic(err)
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}
