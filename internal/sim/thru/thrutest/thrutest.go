// Package thrutest runs simulated Thru nodes for tests.
package thrutest

import (
	"net"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/thru"
)

// A Node is a simulated node that is listening.
type Node struct {
	*thru.Node
	URL string
}

// Serve serves a chain on a free port until the test ends.
func Serve(t testing.TB, chain *thru.Chain, switches thru.Switches) Node {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	node, done := thru.NewNode(chain, switches), make(chan error, 1)
	go func() { done <- node.Serve(t.Context(), listener) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return Node{node, "http://" + listener.Addr().String()}
}

// Token generates a token's chain.
func Token(t testing.TB, slots, events, accounts int) *thru.Token {
	t.Helper()
	token, err := thru.NewToken(thru.Options{Slots: slots, Events: events, Accounts: accounts})
	if err != nil {
		t.Fatal(err)
	}
	return token
}
