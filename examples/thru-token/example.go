// Package thrutoken holds the example that `indexerd demo` runs.
package thrutoken

import "embed"

// Files are the config and its ABI.
//
//go:embed *.yaml
var Files embed.FS
