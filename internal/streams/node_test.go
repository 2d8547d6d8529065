package streams

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// A resetting node is on another chain whenever it is asked.
type resetting struct {
	source.Source
	asked int
}

func (r *resetting) Identity(context.Context) (string, error) {
	r.asked++
	return fmt.Sprint("chain ", r.asked), nil
}

func (*resetting) Head(context.Context) (source.Head, error) { return source.Head{}, nil }

func TestOnlyTheIdentityFromStartUpIsKeptAndOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{
			Source: &resetting{}, pollInterval: time.Minute,
			heads: shared[source.Head]{turn: make(chan struct{}, 1)}, identities: shared[string]{turn: make(chan struct{}, 1)},
		}
		n.warm(t.Context())
		for i, want := range []string{"chain 1", "chain 2", "chain 3"} {
			time.Sleep(600 * time.Millisecond)
			if got, err := n.identity(t.Context()); got != want || err != nil {
				t.Errorf("attempt %d saw %q, %v; want %q", i, got, err, want)
			}
		}
	})
}
