package config

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// A Section is a place in the file and what stands there. The zero Section is absent.
type Section struct {
	node *yaml.Node
	key  string
}

// An Error is a mistake in the configuration.
type Error struct {
	File    string
	Line    int
	Key     string
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s: %s", e.File, e.Line, e.Key, e.Message) }
