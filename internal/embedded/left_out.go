//go:build noembedded

package embedded

// A container has no lasting disk, so its build must not keep a database there.
const builtIn = false
