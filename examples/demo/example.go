// Package demo holds the example that `indexerd demo` runs.
package demo

import _ "embed"

// Config is the text of the example's indexerd.yaml.
//
//go:embed indexerd.yaml
var Config string
