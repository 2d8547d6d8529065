//go:build !linux

package embedded

import "syscall"

// endWithParent has no means here, so a killed daemon's server runs until the next start stops it.
func endWithParent(*syscall.SysProcAttr) {}
