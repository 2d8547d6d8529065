package testkit

import (
	"io"
	"math"
	"os"
	"testing"
)

// An output is what a process has printed. It is a file, since a pipe would have a line only some time
// after the process wrote it, and a test could see the effect of a step before the step's line.
type output struct {
	t    testing.TB
	file *os.File
}

func newOutput(t testing.TB) output {
	t.Helper()
	file, err := os.CreateTemp("", "output")
	must(t, err)
	must(t, os.Remove(file.Name()))
	t.Cleanup(func() { must(t, file.Close()) })
	return output{t, file}
}

func (o output) String() string {
	text, err := io.ReadAll(io.NewSectionReader(o.file, 0, math.MaxInt64))
	must(o.t, err)
	return string(text)
}
