package testkit

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A port that the system picks may be picked again before a child process listens on it. So each test
// binary takes its ports in turn from a block of its own, below those that the system picks from.
const firstBlock, lastBlock, blockSize = 20000, 32000, 500

var (
	// blockClaim listens on the first port of the block, for as long as the process lives.
	blockClaim = sync.OnceValues(func() (claim net.Listener, err error) {
		for first := firstBlock; first <= lastBlock && claim == nil; first += blockSize {
			claim, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", first))
		}
		return claim, err
	})
	portsTaken atomic.Int64
	// lent has the addresses of the tests that are running. A test may not listen on its address yet, or may rely on a refusal there.
	lent sync.Map
)

// FreeAddress returns a loopback host:port that nothing listens on, and that no other test gets until this one ends.
func FreeAddress(t testing.TB) string {
	t.Helper()
	claim, err := blockClaim()
	must(t, err)
	for range blockSize {
		address := fmt.Sprint("127.0.0.1:", claim.Addr().(*net.TCPAddr).Port+1+int(portsTaken.Add(1))%(blockSize-1))
		_, isLent := lent.LoadOrStore(address, true)
		if isLent {
			continue
		}
		t.Cleanup(func() { lent.Delete(address) })
		listener, err := net.Listen("tcp", address)
		if err == nil {
			must(t, listener.Close())
			return address
		}
	}
	t.Fatal("no port is free")
	return ""
}

func freeAddresses(t testing.TB) Addresses {
	t.Helper()
	return Addresses{HTTP: FreeAddress(t), GRPC: FreeAddress(t), GraphQL: FreeAddress(t)}
}
