package graphql

import (
	"log/slog"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/config"
)

func TestOnAReadReplicaEverySubscriptionRunsEachSecond(t *testing.T) {
	for replica, want := range map[string]time.Duration{"": 10 * time.Second, "host=/nowhere": time.Second} {
		e := newEngine(nil, slog.Default())
		e.config.Store(&setup{Config: &config.Config{GraphQL: config.GraphQL{DatabaseURL: replica}}})
		q := &liveQuery{subscribers: 1, replaced: make(chan struct{})}
		if rest := newHub(e).publish(q, &response{data: []byte("{}")}, triggers{streams: []string{"transfers"}}); rest != want {
			t.Errorf("with the replica %q, a subscription rests for %s", replica, rest)
		}
	}
}
