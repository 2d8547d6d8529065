package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/indexerd/indexerd/internal/daemon"
)

// probeSinks tries each sink's destination. A failure is only a warning, since a config is often checked far from where it runs.
func (c *checker) probeSinks(ctx context.Context, out io.Writer) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	sinks := c.deployment.Config.Sinks
	failures := make([]error, len(sinks))
	var probes sync.WaitGroup
	for i, sink := range sinks {
		probes.Go(func() { failures[i] = daemon.ProbeSink(ctx, sink) })
	}
	probes.Wait()
	for i, sink := range sinks {
		if failures[i] != nil {
			fmt.Fprintf(os.Stderr, "warning: sink %s: %s\n", sink.Name, printable(failures[i].Error()))
		} else {
			fmt.Fprintf(out, "sink %s: its destination answers\n", sink.Name)
		}
	}
}
