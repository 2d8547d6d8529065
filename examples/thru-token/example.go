// Package thrutoken holds the token example, whose ABI the simulated Thru node publishes.
package thrutoken

import "embed"

// Files are the config and its ABI.
//
//go:embed *.yaml
var Files embed.FS
