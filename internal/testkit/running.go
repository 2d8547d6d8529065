package testkit

import (
	"os/exec"
	"strconv"
	"strings"
)

// Running reports whether a process exists. One that has ended and only waits to be reaped does not count.
func Running(pid int) bool {
	state, err := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output()
	return err == nil && !strings.HasPrefix(strings.TrimSpace(string(state)), "Z")
}
