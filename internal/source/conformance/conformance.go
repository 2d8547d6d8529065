// Package conformance checks from outside that a source keeps the contract of package source.
// It reads a sample of the node's final heights in several ways, and changes nothing.
package conformance

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// A Result is the outcome of one check.
type Result struct {
	Check string
	// Skipped says that the feed has nothing that the check is about.
	Skipped bool
	Err     error
}

var errSkipped = errors.New("does not apply")

type check struct {
	name string
	run  func(*trial, context.Context) error
	// vital says that the later checks build on this one.
	vital bool
}

var checks = []check{
	{"identity", (*trial).checkIdentity, true},
	{"head", (*trial).checkHead, true},
	{"open", (*trial).checkOpen, true},
	{"fetch", (*trial).checkFetch, true},
	{"mirror", (*trial).checkMirror, true},
	{"complete", (*trial).checkComplete, true},
	{"splits", (*trial).checkSplits, false},
	{"concurrency", (*trial).checkConcurrency, false},
	{"seals", (*trial).checkSeals, false},
	{"past the head", (*trial).checkPastHead, false},
	{"reconcile", (*trial).checkReconcile, false},
	{"keys", (*trial).checkKeys, false},
	{"decode", (*trial).checkDecode, false},
	{"offline", (*trial).checkOffline, false},
	{"garbage", (*trial).checkGarbage, false},
	{"cancel", (*trial).checkCancel, false},
}

// patience is how many of the source's timeouts one check may last.
const patience = 10

// Run checks one stream of a config. The sample runs from the stream's start to its end or, if it
// has none, over at most SampleHeights. It must hold a record that the stream selects.
func Run(ctx context.Context, driver source.Driver, cfg *config.Config, stream config.Stream) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		t := newTrial(driver, cfg, stream)
		defer t.close()
		for _, c := range checks {
			err := within(ctx, patience*t.cfg.Timeout, func(ctx context.Context) error { return c.run(t, ctx) })
			result := Result{Check: c.name, Skipped: errors.Is(err, errSkipped)}
			if !result.Skipped {
				result.Err = err
			}
			// A check that hangs still holds the trial.
			if !yield(result) || result.Err != nil && (c.vital || errors.Is(err, errHung) || ctx.Err() != nil) {
				return
			}
		}
	}
}

var errHung = errors.New("a call did not return when its context ended")

// within runs work with a deadline, and returns even if work panics or ignores it.
func within(ctx context.Context, limit time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- source.Guard(func() error { return work(ctx) }) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(limit / patience):
		return errHung
	}
}

// T is the part of *testing.T that Test needs.
type T interface {
	Helper()
	Context() context.Context
	Errorf(format string, args ...any)
}

// Test runs the suite on every stream of a config, whose sources are all of the driver's type.
// File paths in the config are relative to the working directory.
func Test(t T, driver source.Driver, configText string) {
	t.Helper()
	cfg, err := config.Parse("indexerd.yaml", []byte(configText))
	if err != nil {
		t.Errorf("%v", err)
		return
	}
	if len(cfg.Streams) == 0 {
		t.Errorf("the config has no stream to check")
	}
	for _, stream := range cfg.Streams {
		for result := range Run(t.Context(), driver, cfg, stream) {
			if result.Err != nil {
				t.Errorf("%s: %s: %v", stream.Name, result.Check, result.Err)
			}
		}
	}
}
