//go:build !noembedded

package embedded

const builtIn = true
